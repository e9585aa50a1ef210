"""Tells the user's code from that of the libraries whose insides are taken on trust."""

import functools
import sys
from collections.abc import Mapping
from types import FrameType, FunctionType
from typing import Any

from edgewise.ir.location import Location, in_standard_library, line_of

BUILT_ON_JAX = ("chex", "einops", "equinox", "flax", "haiku", "jaxtyping", "optax")
"""They count and cache as they trace, which no result shows, but would pass for an effect."""
_TRUSTED = {"edgewise", "lazy_loader", "numpy", "ml_dtypes", "scipy", "pandas", "jax", "jaxlib"}
_TRUSTED |= {"pytest", "_pytest", "opt_einsum", "wadler_lindig", *BUILT_ON_JAX}


@functools.lru_cache(maxsize=4096)
def _library(module: str, file: Any) -> str:
    package = module.partition(".")[0]
    is_standard = (
        package in sys.stdlib_module_names if file is None else in_standard_library(str(file))
    )
    return package if is_standard or package in _TRUSTED else ""


def library_in(names: Mapping[str, Any]) -> str:
    """The package of the module with these globals, or "" if that is the user's."""
    return _library(names.get("__name__") or "", names.get("__file__"))


def library_of(thing: Any) -> str:
    """The same for a function or a class. A wrapper may have taken another's `__module__`."""
    if type(thing) is FunctionType:
        return library_in(thing.__globals__)
    module = str(getattr(thing, "__module__", ""))
    return _library(module, getattr(sys.modules.get(module), "__dict__", {}).get("__file__"))


def library_at(frame: FrameType) -> str:
    return library_in(frame.f_globals)


def line_in_users_code() -> Location | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and library_at(frame):
        frame = frame.f_back
    return frame and line_of(frame.f_code.co_filename, frame.f_lineno)
