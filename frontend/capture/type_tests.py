"""Questions about a traced value's class. Each gets the answer of what the value stands for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.capture.facts import NUMBERS
from edgewise.frontend.capture.flow.lists import TracedList
from edgewise.frontend.capture.watch import current_watch
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.origins import library_of
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir import ops
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import TraceError

_NUMBERS = NUMBERS - {bool, bytes, type(None), type(...)}
_CHOOSING = (ops.cond, ops.scan, ops.while_)


def _real_class(x: Any) -> type | None:
    if isinstance(x, MutableTracer):
        if x._unsure and x._unsure.is_none:
            raise TraceError(f"cannot tell the type of {x._unsure.name}", "ask whether it is None")
        return x._stands_for
    if type(x) is TracedList:
        return list
    if type(x) is Symbolic:
        return np.int64 if x.is_numpys else int
    return None


def _type(x: Any = None, *rest: Any) -> Any:
    return (not rest and _real_class(x)) or NotImplemented


def _isinstance(x: Any = None, *kinds: Any) -> Any:
    if (real := _real_class(x)) is None:
        return NotImplemented
    return issubclass(real, *kinds) or _is_among_ours(type(x), *kinds)


def _is_among_ours(kind: type, kinds: Any) -> bool:
    """A tracer is an `edgewise.Array` too, which code that takes both sorts may ask for."""
    if isinstance(kinds, type):
        return library_of(kinds) == "edgewise" and issubclass(kind, kinds)
    return any(_is_among_ours(kind, x) for x in getattr(kinds, "__args__", kinds))


def _hasattr(x: Any = None, *name: Any) -> Any:
    return NotImplemented if (real := _real_class(x)) is None else _has(real, *name)


def _has(real: type, name: str) -> bool:
    return any(name in vars(base) for base in real.__mro__)


def _getattr(x: Any = None, *rest: Any) -> Any:
    if len(rest) != 2 or (real := _real_class(x)) is None:
        return NotImplemented
    return getattr(x, rest[0]) if _has(real, rest[0]) else rest[1]


def having(x: Any, name: str) -> Any:
    """x, or a real number if x stands for one, and numbers lack this attribute."""
    real = None if type(x) is MutableTracer and x._unsure else _real_class(x)
    return real() if real in (bool, int, float, complex) and not _has(real, name) else x


def is_none(a: Any, b: Any) -> MutableTracer | None:
    """`a is b`, if one is None, and a traced branch decides whether the other is."""
    x = b if a is None else a if b is None else None
    if not (type(x) is MutableTracer and x._unsure and x._unsure.is_none):
        return None
    with on_behalf_of("is"):
        return MutableTracer(~x._unsure.is_set, weak=True)


def _undecided() -> TraceError:
    message = "only the data can tell whether these are the same object"
    return TraceError(message, "compare them with ==, or keep a bool that says so")


def is_same(a: Any, b: Any) -> Any:
    """`a is b`. An argument may be any array of its type that the caller has."""
    if (found := is_none(a, b)) is not None:
        return found
    frozen = watch.conversion.frozen if (watch := current_watch()) else {}
    if a is not b and type(a) is type(b) and (id(a) in frozen or id(b) in frozen):
        raise _undecided()
    for x, y in ((a, b), (b, a)) if a is not b else ():
        if not issubclass(type(x), MutableTracer):
            continue
        if x._weak and x._stands_for is bool and bool in (type(y), _real_class(y)):
            return x == y
        is_chosen = x._is_scalar and (x._weak or x._held.op is None or x._held.op.kind in _CHOOSING)
        is_number = is_chosen and (type(y) in _NUMBERS or _real_class(y) in _NUMBERS)
        if (
            is_number
            or any(y is z for z in x._sharers)
            or (x._unsure and getattr(y, "_unsure", None))
        ):
            raise _undecided()
        is_argument = x._callers and not x._is_scalar
        is_callers = type(y) is np.ndarray or (isinstance(y, MutableTracer) and y._callers)
        if is_argument and is_callers and (x.shape, x.dtype) == (y.shape, y.dtype):
            raise TraceError(
                f"cannot tell whether {x._callers} is this very array",
                "pass None or a bool to say so",
            )
    if a is not b and Symbolic in (type(a), type(b)) and {type(a), type(b)} <= {Symbolic, int}:
        return int(a) is int(b)
    return a is b


def is_iterable(x: Any) -> bool:
    return not isinstance(x, Symbolic) and getattr(x, "ndim", 1) > 0


TRACED_FORMS: dict[Any, Callable[..., Any]] = {
    type: _type,
    isinstance: _isinstance,
    hasattr: _hasattr,
    getattr: _getattr,
}
