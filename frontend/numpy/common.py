"""Small steps that the library's functions share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike, Known
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.operands import caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim
from edgewise.ir.dtypes import as_dtype
from edgewise.ir.errors import ShapeError, TraceError


def array(x: ArrayLike, dtype: Any = None) -> Array:
    """`x` as a traced array, of its own type unless one is given. It is never weak."""
    return Tracer(value(x, None if dtype is None else as_dtype(dtype)))


def positions(count: Dim) -> Array:
    return Tracer(ops.iota(axis=0, shape=(count,), dtype=dtypes.i64))


def with_rank(x: ArrayLike, name: str, *ranks: int) -> Array:
    result = array(x)
    if result.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ShapeError(
            f"{caller()} needs {name} to have rank {wanted}, but it is {result._type}",
            "reshape it",
        )
    return result


def constant(x: ArrayLike) -> np.ndarray | None:
    """What x holds, if that is known when tracing."""
    if not isinstance(x, Tracer):
        try:
            return host_array(x)
        except TraceError:
            return None
    found = ops.constant_value(x._value) if x._type.is_static else None
    watching.observer.read(found)
    return None if found is None else np.broadcast_to(found, x.shape)


def concrete_if_known(x: ArrayLike) -> Any:
    """For `require`: computing with this needs no check at the call, where x is known."""
    found = constant(x)
    return array(x) if found is None else found


def known(x: Known, name: str, hint: str = "pass Python numbers or a NumPy array") -> np.ndarray:
    found = constant(x)
    if found is None:
        raise TraceError(
            f"{caller()} with traced {name} gives a shape that depends on the data", hint
        )
    return found


def require(ok: ArrayLike, error: str, message: str, hint: str) -> None:
    """Raises unless all of `ok` holds: now if that is known, and else at the call."""
    details = {"error": error, "message": message, "hint": hint}
    if isinstance(ok, Tracer):
        ops.check.many(ok._value, **details)
    else:
        ops.check.reference_rule(np.asarray(ok), **details)


def safe_sqrt(x: Value) -> Value:
    """A square root whose gradient at 0 is 0, as befits the length of a zero vector."""
    is_zero = ops.eq(x, 0)
    return ops.select(is_zero, 0, ops.sqrt(ops.select(is_zero, 1, x)))


def unless_extreme(
    is_moderate: Value, usual: Callable[[], Sequence[Value]], extreme: Callable[[], Sequence[Value]]
) -> Sequence[Value]:
    """A branch for rare input. Without the barrier, XLA would compute both sides and select."""
    is_usual = ops.shortcut(ops.all_(is_moderate))
    return ops.build_cond(is_usual, usual, lambda: ops.barrier.many(*extreme()))


def parts_of(x: Value) -> list[Value]:
    return [ops.real(x), ops.imag(x)] if x.dtype in dtypes.COMPLEX else [x]


def squared_magnitude(x: Value) -> Value:
    if x.dtype not in dtypes.COMPLEX:
        return x * x
    return ops.real(x) * ops.real(x) + ops.imag(x) * ops.imag(x)
