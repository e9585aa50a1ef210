"""Starts JAX's platforms, and says why a kind of device is missing."""

import functools
import importlib.metadata
import logging
import os

from edgewise.ir.errors import BackendError
from edgewise.ir.location import user_location, warn_at

_USE_THE_CPU = "to use the CPU alone, set JAX_PLATFORMS=cpu"


def cuda_plugins() -> list[importlib.metadata.EntryPoint]:
    return [x for x in importlib.metadata.entry_points(group="jax_plugins") if "cuda" in x.name]


def _has_card() -> bool:
    from edgewise.runtime.jaxlib_private import has_nvidia_driver  # It loads jaxlib.

    return has_nvidia_driver()


@functools.cache
def start() -> str:
    """What went wrong, if anything. JAX tells that only once, and of a plugin only in its log."""
    from jax.extend.backend import backends

    causes: list[str] = []

    def keeps(record: logging.LogRecord) -> bool:
        is_cuda = bool(record.exc_info) and "cuda" in record.getMessage()
        if is_cuda and record.exc_info:
            causes.append(str(record.exc_info[1]))
        # After a failed plugin, JAX goes on to say that there is none.
        return not is_cuda and not (causes and "NVIDIA GPU" in record.getMessage())

    log = logging.getLogger("jax._src.xla_bridge")
    log.addFilter(keeps)
    try:
        backends()
    except RuntimeError as error:
        causes.append(str(error).removesuffix(")").rpartition(" (")[0] or str(error))
    except AssertionError:  # It has skipped every platform that it was allowed.
        pass
    finally:
        log.removeFilter(keeps)
    return " ".join(causes[0].split()) if causes else ""


@functools.cache
def warn_of_idle_gpu() -> None:
    """For a call that falls back to the CPU, unless the card is hidden on purpose."""
    if start() and _has_card() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        error = missing("gpu")
        warn_at(
            user_location(), f"edgewise runs on the CPU, since {error.message}\nhint: {error.hint}"
        )


def missing(kind: str) -> BackendError:
    """The error for a kind of device of which JAX has none."""
    import jax

    allowed = jax.config.jax_platforms or ""
    names = {"cpu"} if kind == "cpu" else {"gpu", "cuda", "rocm"}
    none = f"there is no {kind.upper()} that jaxlib can use"
    if allowed and names.isdisjoint(allowed.split(",")):
        message = f"{none}: JAX_PLATFORMS is {allowed!r}, which leaves it out"
        return BackendError(message, "unset JAX_PLATFORMS, or have it name cpu or cuda")
    if kind == "cpu":
        return BackendError(f"JAX failed to start: {start()}", _USE_THE_CPU)
    if not cuda_plugins():
        message = f"{none}: JAX's CUDA plugin is not installed"
        hint = 'on Linux with an NVIDIA driver, install the extra: pip install ".[cuda]"'
    elif not _has_card():
        message = f"{none}: no NVIDIA driver shows a card"
        hint = "see that `nvidia-smi` lists it, and start a container with --gpus"
    else:
        cause = start() or "JAX reported why when it was first used"
        message, hint = f"the GPU failed to start: {cause}", _way_out(cause)
    instead = "unset JAX_PLATFORMS to use the CPU" if allowed else 'use device="cpu"'
    return BackendError(message, f"{hint}; or {instead}")


def _way_out(cause: str) -> str:
    if "OUT_OF_MEMORY" in cause or "RESOURCE_EXHAUSTED" in cause or "no supported devices" in cause:
        return (
            "`nvidia-smi` shows who holds the card's memory. A JAX process takes 75% of it, "
            "unless XLA_PYTHON_CLIENT_PREALLOCATE=false"
        )
    if "NO_DEVICE" in cause or "No visible GPU" in cause:
        return "see that CUDA_VISIBLE_DEVICES names a card"
    return (
        'CUDA 13 needs driver 580 or later, and the libraries of pip install ".[cuda]", '
        "with no others before them in LD_LIBRARY_PATH"
    )
