"""The methods of NumPy's binary ufuncs: `reduce`, `accumulate`, `reduceat` and `outer`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import array_function, named
from edgewise.frontend.core.operands import Axis, as_axes, as_axis, caller, reduced, value
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array, concrete_if_known, require, with_rank
from edgewise.frontend.numpy.cumulative import cumprod, cumsum, diff
from edgewise.frontend.numpy.elementwise import logic
from edgewise.frontend.numpy.elementwise.floats import widening
from edgewise.frontend.numpy.indexing.reading import take
from edgewise.frontend.numpy.layout import concat, moveaxis
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import DTypeError, ShapeError
from edgewise.ir.ops.indexing import neutral
from edgewise.ir.ops.rules import check_not_empty
from edgewise.ir.segments import by_segments

_REDUCTIONS: dict[str, Any] = {
    "add": reductions.sum,
    "multiply": reductions.prod,
    "maximum": reductions.max,
    "minimum": reductions.min,
}

_RUNNING = {"maximum": "max", "logical_or": "max", "minimum": "min", "logical_and": "min"}

_UNSIGNING = ("hypot", "gcd")
"""Their identity is not neutral, for it drops the sign."""


def _identity(name: str, dtype: DType) -> Any:
    """The neutral element, if the order of combining is free. Otherwise None."""
    if name in ("maximum", "minimum", "fmax", "fmin"):
        if name.startswith("f") and dtype in dtypes.FLOAT:
            return np.nan
        return dtypes.limits(dtype)["min" in name] if dtype in dtypes.ORDERED else 0
    identity = None if name == "gcd" else getattr(np, name).identity  # A loop is no combiner.
    return np.array(identity).astype(dtype)[()] if identity is not None else None


def _prepared(name: str, x: ArrayLike, dtype: Any) -> tuple[Value, Callable[[Value, Value], Value]]:
    """The operand in the type of the result, and the function on such values."""

    def combine(a: Value, b: Value) -> Value:
        return value(table.functions[getattr(np, name)](Tracer(a), Tracer(b)))

    v = value(array(x, dtype))
    if name in ("add", "multiply"):
        return value(x, reductions.accumulator_dtype(v.dtype, dtype)), combine
    one = ops.splat(1, v.type.with_shape(()))
    result = combine(one, one).dtype
    if result == dtypes.bool_ != v.dtype and not name.startswith("logical"):
        raise DTypeError(f"{caller()} cannot feed its bools back into {v.type}", "use outer")
    return value(Tracer(v), result), combine


def _in_order(x: Value, axis: int, combine: Callable[[Value, Value], Value]) -> Array:
    """The running results along the first axis, one element after another."""
    rows = moveaxis(Tracer(x), axis, 0)
    first, rest = value(take(rows, 0, 0, mode="fill")), value(rows[1:])  # There may be no row.
    steps = ops.build_scan(lambda a, b: [combine(a, b)] * 2, [first], [rest], rest.shape[0])
    return concat([rows[:1], Tracer(steps[1])])


def _methods(name: str) -> list[Callable[..., Array]]:
    def reduce(
        x: ArrayLike,
        /,
        axis: Axis = 0,
        dtype: Any = None,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = None,
    ) -> Array:
        v, combine = _prepared(name, x, dtype)
        if name in _REDUCTIONS:
            found = _REDUCTIONS[name](
                Tracer(v), axis, keepdims=keepdims, initial=initial, where=where
            )
            return array(found, v.dtype)
        axes, identity = as_axes(v, axis), _identity(name, v.dtype)
        v = ops.abs_(v) if name in _UNSIGNING else v
        if identity is None:
            if len(axes) != 1 or where is not None or initial is not None:
                raise ShapeError(
                    f"{caller()} depends on the order of the elements",
                    "give it one axis, and neither where= nor initial=",
                )
            check_not_empty(caller(), v.type, axes, "first")
            return reduced(value(_in_order(v, axes[0], combine)[-1]), v, axes, keepdims)
        if initial is None and getattr(np, name).identity is None:
            check_not_empty(caller(), v.type, axes, "first")
        total = reductions.combined(reductions.masked(v, where, identity), axes, combine, identity)
        if initial is not None:
            total = combine(total, value(initial, v.dtype, total.shape))
        return reduced(total, v, axes, keepdims)

    def accumulate(x: ArrayLike, /, axis: int = 0, dtype: Any = None) -> Array:
        v, combine = _prepared(name, x, dtype)
        axis, identity = as_axis(v, axis), _identity(name, v.dtype)
        if name in ("add", "multiply"):
            return (cumsum if name == "add" else cumprod)(x, axis, dtype)
        if name in _RUNNING and v.dtype in dtypes.ORDERED:
            return Tracer(ops.running(v, axis=axis, combine=_RUNNING[name]))
        if identity is None or name in _UNSIGNING:
            return moveaxis(_in_order(v, axis, combine), 0, axis)
        return Tracer(widening(lambda wide: ops.prefixes(wide, axis, combine, identity))(v))

    def outer(a: ArrayLike, b: ArrayLike, /) -> Array:
        return table.functions[getattr(np, name)](
            array(a)[(...,) + (None,) * value(b).rank], array(b)
        )

    def reduceat(x: ArrayLike, indices: ArrayLike, /, axis: int = 0, dtype: Any = None) -> Array:
        rows = moveaxis(Tracer(_prepared(name, x, dtype)[0]), axis, 0)
        starts, held = with_rank(indices, "indices", 1), concrete_if_known(indices)
        in_order = (held[1:] >= held[:-1]).all() & (held >= 0).all()
        require(in_order, "BoundsError", f"{caller()} has falling or negative indices", "sort them")
        firsts, starts = take(rows, starts, 0), array(starts, dtypes.i64)
        how = "max" if name == "add" and rows.dtype == dtypes.bool_ else name[:3]
        joined = Tracer(by_segments(value(rows), value(starts), how))
        is_empty = diff(starts, append=rows.shape[0]) == 0  # NumPy gives the element there.
        is_first = is_empty[(...,) + (None,) * (rows.ndim - 1)]
        if how != "add":  # The infinity that it starts from would share the gradient.
            is_first = is_first | (joined == neutral(how, rows.dtype))
        return moveaxis(logic.where(is_first, firsts, joined), 0, axis)

    if name == "ldexp":  # Its operands are of two kinds, so nothing can be fed back.
        return [outer]
    return [outer, reduce, accumulate, *[reduceat] * (name in ("add", "maximum", "minimum"))]


def register() -> None:
    """Gives the methods to every binary ufunc that has an array function."""
    for ufunc in list(table.functions):
        if isinstance(ufunc, np.ufunc) and (ufunc.nin, ufunc.nout, ufunc.signature) == (2, 1, None):
            for method in _methods(ufunc.__name__):
                array_function(named(method, f"{ufunc.__name__}.{method.__name__}"))
