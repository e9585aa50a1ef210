"""Seeing inside a compiled function."""

import functools
import sys
from typing import Any

import edgewise.driver  # noqa: F401  (it runs array functions outside a trace)
from edgewise.frontend.capture.watch import current_watch
from edgewise.frontend.core.observer import listening
from edgewise.ir.errors import DTypeError

__all__ = ["print"]


def print(format: str, *args: Any, **kwargs: Any) -> None:
    """Prints `format.format(*args, **kwargs)` when the call ends, with the values that it had.

    Unlike Python's `print`, it does not make the function run its Python at each call.
    """
    if not isinstance(format, str):
        raise DTypeError("debug.print needs a format first", 'write debug.print("{}", x)')
    fill = functools.partial(format.format, *args, **kwargs)
    if (watch := current_watch()) is None:
        sys.stdout.write(f"{fill()}\n")
        return
    watch.read([args, kwargs])
    text = watch.formatted(fill)
    watch.refuse_if_traced_once("prints")
    with listening(False):
        watch.printer.write(sys.stdout, f"{text}\n", later=True)
