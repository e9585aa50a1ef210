"""Running sums and products, and the differences that undo them."""

from __future__ import annotations

import math
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import view_if
from edgewise.frontend.core.dispatch import array_function
from edgewise.frontend.core.operands import (
    Axis,
    along_or_flat,
    as_axes,
    as_axis,
    as_int,
    caller,
    floating,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, with_rank
from edgewise.frontend.numpy.elementwise import logic
from edgewise.frontend.numpy.elementwise.floats import widening
from edgewise.frontend.numpy.factors import running_product
from edgewise.frontend.numpy.layout import concat, moveaxis, ravel
from edgewise.frontend.numpy.reductions import accumulator_dtype, sum
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import replaced


def _summands(x: ArrayLike, axis: int | None, dtype: Any) -> tuple[Any, int]:
    return along_or_flat(x, axis, accumulator_dtype(value(x).dtype, dtype))


@array_function
def cumsum(x: ArrayLike, /, axis: int | None = None, dtype: Any = None) -> Array:
    """The running sum along an axis, or of the flattened array."""
    v, axis = _summands(x, axis, dtype)
    if v.dtype == dtypes.bool_:
        return Tracer(ops.running(v, axis=axis, combine="max"))
    return Tracer(ops.cumsum(v, axis=axis))


@array_function
def cumprod(x: ArrayLike, /, axis: int | None = None, dtype: Any = None) -> Array:
    """The running product along an axis, or of the flattened array."""
    v, axis = _summands(x, axis, dtype)
    return Tracer(widening(lambda wide: running_product(wide, axis))(v))


@array_function
def nancumsum(a: ArrayLike, axis: int | None = None, dtype: Any = None) -> Array:
    """`cumsum` that takes NaN for 0."""
    return cumsum(logic.where(logic.isnan(a), False, a), axis, dtype)


@array_function
def nancumprod(a: ArrayLike, axis: int | None = None, dtype: Any = None) -> Array:
    """`cumprod` that takes NaN for 1."""
    return cumprod(logic.where(logic.isnan(a), True, a), axis, dtype)


def _running(run: Any, x: ArrayLike, axis: int | None, dtype: Any, initial: int | None) -> Array:
    v = value(x)
    if axis is None and v.rank > 1:
        raise ShapeError(f"{caller()} needs an axis for {v.type}", "pass axis=")
    totals = value(run(Tracer(v), axis if v.rank else None, dtype))
    if initial is None:
        return Tracer(totals)
    axis = as_axis(totals, axis or 0)
    first = ops.splat(initial, totals.type.with_shape(replaced(totals.shape, axis, 1)))
    return Tracer(ops.concat(first, totals, axis=axis))


@array_function
def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running sum, after a 0 if `include_initial`. Only a vector may go without `axis`."""
    return _running(cumsum, x, axis, dtype, 0 if include_initial else None)


@array_function
def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running product, after a 1 if `include_initial`. See `cumulative_sum`."""
    return _running(cumprod, x, axis, dtype, 1 if include_initial else None)


def _neighbours(x: Array, axis: int) -> tuple[Array, Array]:
    """x without its last element, and without its first."""
    v, skipped = value(x), dims.minimum(x.shape[axis], 1)
    count = x.shape[axis] - skipped
    return Tracer(ops.slice_axis(v, axis, 0, count)), Tracer(
        ops.slice_axis(v, axis, skipped, count)
    )


@array_function
@view_if(lambda result: result.arguments["n"] == 0)
def diff(
    x: ArrayLike, /, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Array:
    """The differences of neighbours, taken `n` times. For bools, whether they differ."""
    result, n = array(x), as_int(n, "n")
    axis = as_axis(value(result), axis)
    if n < 0:
        raise ShapeError(f"diff cannot take {n} differences", "use an n of 0 or more")
    if n and (prepend is not None or append is not None):
        edge = replaced(result.shape, axis, 1)
        parts = [value(part) for part in (prepend, result, append) if part is not None]
        result = concat([Tracer(v if v.rank else ops.spread(v, edge)) for v in parts], axis)
    for _ in range(n):
        before, after = _neighbours(result, axis)
        result = after != before if result.dtype == dtypes.bool_ else after - before
    return result


@array_function
def ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Array:
    """The differences of the flattened array, between the given ends."""
    inner = diff(ravel(ary))
    parts = [part for part in (to_begin, inner, to_end) if part is not None]
    return concat([ravel(array(part, inner.dtype)) for part in parts])


@array_function
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    """The integral by the trapezoidal rule."""
    y = array(y)
    axis = as_axis(value(y), axis)
    if x is not None and array(x).ndim == 1:
        dx = diff(x).reshape(replaced((1,) * y.ndim, axis, -1))
    elif x is not None:
        dx = diff(x, axis=axis - y.ndim)
    before, after = _neighbours(y, axis)
    return sum(dx * (after + before) / 2.0, axis - y.ndim)


def _slope(f: Array, spacing: Any, order: int) -> Array:
    """Along the last axis: central differences inside, and one-sided ones at the ends."""
    require_at_least(
        f.shape[-1],
        order + 1,
        lambda: ShapeError(f"gradient needs {order + 1} samples on each axis", "pass more"),
    )
    uniform = array(spacing).ndim == 0
    steps = spacing if uniform else diff(with_rank(spacing, "the coordinates", 1) * 1.0)
    slopes = diff(f) / steps
    (left, right), first, last = _neighbours(slopes, f.ndim - 1), slopes[..., :1], slopes[..., -1:]
    if uniform:
        inner, near, far = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing), 0.5, 0.5
    else:
        before, after = _neighbours(steps, 0)
        share = before / (before + after)
        inner, near, far = left + share * (right - left), share[:1], 1 - share[-1:]
    if order == 2:
        first = first - near * (slopes[..., 1:2] - first)
        last = last + far * (last - slopes[..., -2:-1])
    return concat([first, inner, last], -1, dtype=f.dtype)


@array_function
def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axis = None, edge_order: int = 1) -> Any:
    """The slope of samples along each axis, from their spacings or coordinates."""
    f = array(f, floating(value(f).dtype))
    axes = as_axes(value(f), axis)
    spacings = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ShapeError(
            f"gradient is given {len(varargs)} spacings for {len(axes)} axes, "
            f"and edge_order {edge_order}",
            "give one spacing or one for each axis, and an edge_order of 1 or 2",
        )
    slopes = tuple(
        moveaxis(_slope(moveaxis(f, a, -1), spacing, edge_order), -1, a)
        for a, spacing in zip(axes, spacings, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


@array_function
def unwrap(
    p: ArrayLike, discont: ArrayLike = None, axis: int = -1, *, period: ArrayLike = math.tau
) -> Array:
    """Removes the jumps of whole periods from a phase."""
    p = moveaxis(p, axis, -1)
    steps = diff(p)
    half = period / 2 if (steps * period).dtype in dtypes.INEXACT else period // 2
    wrapped = (steps + half) % period - half
    wrapped = logic.where((wrapped == -half) & (steps > 0) & (half * 2 == period), half, wrapped)
    is_smooth = abs(steps) < (period / 2 if discont is None else discont)
    corrections = logic.where(is_smooth, 0, wrapped - steps)
    totals = cumulative_sum(corrections, axis=-1, dtype=corrections.dtype, include_initial=True)
    return moveaxis(p + totals[..., : p.shape[-1]], -1, axis)
