"""A small tensor compiler: NumPy programs to StableHLO, with one answer on every backend."""

import importlib
from types import FunctionType
from typing import Any

import lazy_loader

__version__ = "0.1.0"

_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__:
        importlib.import_module("edgewise._tracing")
    found = _import(name)
    if isinstance(found, FunctionType) and found.__qualname__ == name:
        found.__module__ = __name__  # Pickles hold this name, so it is the public one.
    return found
