"""Starts JAX's platforms, and says why a kind of device is missing."""

import functools
import importlib.metadata
import logging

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
    import jax.extend.backend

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
        jax.extend.backend.backends()
    except RuntimeError as error:
        causes.append(str(error).removesuffix(")").rpartition(" (")[0] or str(error))
    except AssertionError:  # It has skipped every platform that it was allowed.
        pass
    finally:
        log.removeFilter(keeps)
    return " ".join(causes[0].split()) if causes else ""


@functools.cache
def warn_of_idle_gpu() -> None:
    """For a call that falls back to the CPU on a machine that is set up for its GPU."""
    if start() and _has_card():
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
        return BackendError(
            f"{none}: JAX_PLATFORMS is {allowed!r}, which leaves it out", "unset JAX_PLATFORMS"
        )
    if kind == "cpu":
        return BackendError(f"JAX failed to start: {start()}", _USE_THE_CPU)
    if not cuda_plugins():
        install = 'on Linux with an NVIDIA driver, install the extra: pip install ".[cuda]"'
        return BackendError(f"{none}: JAX's CUDA plugin is not installed", _or_the_cpu(install))
    if not _has_card():
        check = "see that `nvidia-smi` lists the card; a container needs --gpus"
        return BackendError(f"{none}: no NVIDIA driver shows a card", _or_the_cpu(check))
    cause = start() or "JAX reported why when it was first used"
    return BackendError(f"the GPU failed to start: {cause}", f"{_way_out(cause)}; {_USE_THE_CPU}")


def _or_the_cpu(hint: str) -> str:
    return f'{hint}; or use device="cpu"'


def _way_out(cause: str) -> str:
    if "OUT_OF_MEMORY" in cause or "RESOURCE_EXHAUSTED" in cause or "no supported devices" in cause:
        return "`nvidia-smi` shows whether another process holds the card's memory"
    if "NO_DEVICE" in cause or "No visible GPU" in cause:
        return "see that CUDA_VISIBLE_DEVICES names a card"
    return (
        'CUDA 13 needs driver 580 or later, and the libraries of pip install ".[cuda]", '
        "with no others before them in LD_LIBRARY_PATH"
    )
