"""Joins the lowering of kernels to the runtime that loads them. LLVM loads at first need."""

from __future__ import annotations

import functools
import logging
import threading
from typing import TYPE_CHECKING

from edgewise.ir.errors import EdgewiseError
from edgewise.ir.imports import uninterrupted
from edgewise.runtime import forks

if TYPE_CHECKING:
    from edgewise.lowering.native.launch import Loadable

_lock = threading.Lock()
_tasks: dict[str, int] = {}


@functools.cache
def _imports() -> dict[str, int] | None:
    """The addresses of what kernels call, or None if there can be no kernels."""
    try:
        from edgewise.lowering.native import dispatcher, integer_sort
        from edgewise.runtime.native import compiler, loader, numpy_sorts

        loader.check_platform(host := compiler.host())
        sorts = {
            name: numpy_sorts.sort_address(dtype)
            for dtype, name in integer_sort.NUMPY_SORTS.items()
        }
        found = loader.load(host, dispatcher.llvm_ir(host.architecture), {}, dispatcher.DISPATCH)
        loader.register(dispatcher.DISPATCH, found[dispatcher.DISPATCH])  # XLA may refuse it.
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        if isinstance(error, EdgewiseError):
            raise
        message = "the native target compiles as the cpu target does, without kernels: %s"
        logging.getLogger("edgewise").warning(message, error)
        return None
    return sorts | found


def are_usable() -> bool:
    if forks.lost_locks:
        raise forks.refusal()
    with _lock, uninterrupted():
        return _imports() is not None


def load(kernel: Loadable) -> int:
    """Makes the kernel known to XLA, and returns the address of its task."""
    from edgewise.runtime.native import compiler, loader

    with _lock, uninterrupted():
        if (name := kernel.name) not in _tasks:
            imports = _imports()
            assert imports, "kernels are formed only if they are usable"
            found = loader.load(compiler.host(), kernel.llvm_ir(), imports, name, f"{name}_task")
            loader.register(name, found[name])
            _tasks[name] = found[f"{name}_task"]
        return _tasks[name]
