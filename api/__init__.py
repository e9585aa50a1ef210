"""A small tensor compiler: NumPy programs to StableHLO, with one answer on every backend."""

import importlib
from types import FunctionType
from typing import Any

import lazy_loader

from edgewise.frontend.core.table import table as _table

__version__ = "0.1.0"

_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__:
        importlib.import_module("edgewise.driver")  # It runs array functions outside a trace.
    found = _import(name)
    if isinstance(found, FunctionType) and found.__qualname__ == name:
        found.__module__ = __name__  # Pickles hold this name, so it is the public one.
    return found


def _from_scipy(function: Any) -> Any:
    """The special functions load only for a program that calls them."""
    return importlib.import_module("edgewise.math._scipy").traced_form(function)


_table.from_scipy = _from_scipy
