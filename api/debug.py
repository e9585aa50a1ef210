"""Seeing inside a compiled function."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import edgewise.driver  # noqa: F401  (it runs array functions outside a trace)
from edgewise.frontend.capture.text_calls import formatted, untraced
from edgewise.frontend.capture.watch import Watch, current_watch
from edgewise.frontend.core.array import ArrayLike
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.observer import listening
from edgewise.frontend.core.operands import value
from edgewise.ir import dtypes, ops
from edgewise.ir.context import context
from edgewise.ir.errors import CheckError, DTypeError, EdgewiseError, TraceError

__all__ = ["check", "disable_jit", "print"]


def print(format: str, /, *args: Any, **kwargs: Any) -> None:
    """Prints `format.format(*args, **kwargs)` when the call ends, with the values that it had.

    Unlike Python's `print`, it does not make the function run its Python at each call. A loop
    without a bound keeps its first 1,000 lines, and says how many it dropped.
    """
    if not isinstance(format, str):
        raise DTypeError("debug.print needs a format first", 'write debug.print("{}", x)')
    if (watch := current_watch()) is None:
        sys.stdout.write(f"{_filled_in(str.format, format, args, kwargs)}\n")
        return
    text = _with_markers(watch, format, args, kwargs)
    with listening(False):
        watch.printer.write_later(f"{text}\n", droppable=True)


def check(ok: ArrayLike, format: str, /, *args: Any, **kwargs: Any) -> None:
    """Raises CheckError with `format.format(*args, **kwargs)`, unless all of `ok` is true."""
    if not isinstance(format, str):
        raise DTypeError("debug.check needs a format second", 'write debug.check(x > 0, "{}", x)')
    if (watch := current_watch()) is None:
        if not np.all(_as_condition(host_array(ok, "ok"))):
            raise CheckError(_filled_in(str.format, format, args, kwargs))
        return
    if watch.conversion.tries:
        raise TraceError(
            "this check fails only at the call, so no handler in the function can catch it",
            "test the condition with if, or move the try or with outside the compiled function",
        )
    text = _with_markers(watch, format, args, kwargs)
    with on_behalf_of("check"):
        holds = _as_condition(value(ok))
        message, values = watch.printer.template(text)
        holds = ops.all_(holds) if holds.rank else holds
        ops.check.many(holds, *values, error="CheckError", message=message, formatted=True)


@contextlib.contextmanager
def disable_jit(disable: bool = True) -> Iterator[None]:
    """In this block and thread, Python runs jitted functions, loops, branches and `vmap` itself.

    So a debugger sees values. A function that is differentiated is still traced.
    """
    outer, context.is_jit_disabled = context.is_jit_disabled, bool(disable)
    try:
        yield
    finally:
        context.is_jit_disabled = outer


def _as_condition(ok: Any) -> Any:
    if ok.dtype != dtypes.bool_:
        raise DTypeError(f"debug.check needs a condition, but has {ok.dtype}", "write x != 0")
    return ok


def _filled_in(fill: Callable[..., str], format: str, args: Any, kwargs: Any) -> str:
    try:
        return fill(format, *args, **kwargs)
    except EdgewiseError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        message = f"cannot fill in {format!r:.80}: {error!r}"
        hint = "give each field a value that suits its format, and write {{ for a brace"
        raise DTypeError(message, hint) from None


def _with_markers(watch: Watch, format: str, args: Any, kwargs: Any) -> str:
    watch.read(untraced([*args, *kwargs.values()]))
    return _filled_in(functools.partial(formatted, watch), format, args, kwargs)
