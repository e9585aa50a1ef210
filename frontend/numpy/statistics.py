"""Spreads, weighted means and covariances, and the reductions that skip NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import array_function, named
from edgewise.frontend.core.operands import (
    Axis,
    as_axes,
    broadcast_value,
    caller,
    floating,
    promote_types,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import (
    array,
    parts_of,
    require,
    safe_sqrt,
    squared_magnitude,
    with_rank,
)
from edgewise.frontend.numpy.elementwise import logic
from edgewise.frontend.numpy.elementwise.arithmetic import conj, maximum, sqrt
from edgewise.frontend.numpy.elementwise.clipping import clip
from edgewise.frontend.numpy.layout import broadcast_to, concat, squeeze
from edgewise.frontend.numpy.linalg.matrices import diagonal
from edgewise.frontend.numpy.reductions import count_of, mean, sum
from edgewise.frontend.numpy.scaling import (
    largest_part,
    rescaled_if_extreme,
    scaled,
    summed,
    unit_scale,
)
from edgewise.frontend.numpy.slopes import direction, sloped_reduction
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_at_least, require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.dtypes import as_dtype
from edgewise.ir.errors import ShapeError, TraceError
from edgewise.ir.ops.rules import Axes, inverse, pick


def _variance(
    x: Value, axes: Axes, mask: ArrayLike, free: Value, *, is_centred: bool, root: bool
) -> Value:
    """The variance or its root, with the axes kept. x is 0 outside the mask."""

    def centred(x: Value) -> Value:
        if is_centred:
            return x
        centre = mean(Tracer(x), axes, keepdims=True, where=mask)
        return reductions.masked(value(Tracer(x) - centre), mask, 0)

    def squares(x: Value) -> Value:
        return summed(squared_magnitude(centred(x)), axes)

    total, scale = rescaled_if_extreme(
        squares(x), lambda: largest_part(x, axes), lambda scale: squares(scaled(x, scale))
    )
    free = broadcast_value(ops.cast(free, total.dtype), total.shape)
    spread = safe_sqrt(total / free) if root else total / free / scale
    is_flat = value(reductions.any(logic.isinf(Tracer(x)), axes, keepdims=True)) | ~(free > 0)
    x_or_zero = ops.select(broadcast_value(is_flat, x.shape), 0, x)
    divisor = ops.select(is_flat, 0, spread * free if root else free * scale * 0.5)
    # Centring twice takes out the rounding error of the mean.
    deviations = parts_of(centred(centred(scaled(x_or_zero, scale))))
    slopes = zip(parts_of(x), (direction(part, divisor) for part in deviations), strict=True)
    return sloped_reduction(spread / scale, axes, *slopes)


def _spread(name: str, doc: str, *, root: bool = False, skips_nan: bool = False) -> Any:
    def function(
        x: ArrayLike,
        /,
        axis: Axis = None,
        *,
        correction: float = 0.0,
        keepdims: bool = False,
        ddof: float = 0,
        dtype: Any = None,
        where: ArrayLike = None,
        mean: ArrayLike = None,
    ) -> Array:
        if ddof and correction:
            raise TraceError(f"{name} is given ddof and correction", "they are one; pass either")
        result = floating(value(x).dtype if dtype is None else as_dtype(dtype))
        may_skip = skips_nan and value(x).dtype in dtypes.INEXACT
        x = array(x, dtypes.widened(promote_types(result, value(x).dtype)))
        mask = _numbers(x, where) if may_skip else where
        free = array(count_of(x, axis, True, mask), x.real.dtype) - (ddof or correction)
        free = logic.where(free > 0, free, np.nan) if may_skip else maximum(free, 0)
        v = reductions.masked(value(x if mean is None else x - mean), mask, 0)
        axes = as_axes(v, axis)
        found = _variance(v, axes, mask, value(free), is_centred=mean is not None, root=root)
        spread = Tracer(found) if keepdims else squeeze(Tracer(found), axes)
        return array(spread, dtypes.real_part(result) if dtype is None else dtype)

    return array_function(named(function, name, doc))


var = _spread("var", "The variance: squared deviations over n - correction, in two passes.")
std = _spread("std", "The standard deviation. Where it is 0, so is its gradient.", root=True)
_spread("nanvar", "`var` that skips NaN.", skips_nan=True)
_spread("nanstd", "`std` that skips NaN.", root=True, skips_nan=True)


def _numbers(x: ArrayLike, where: ArrayLike) -> Array:
    is_number = ~logic.isnan(x)
    return is_number if where is None else logic.logical_and(is_number, where)


def _total_of_numbers(total: Any) -> None:
    def function(
        a: ArrayLike,
        axis: Axis = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = None,
    ) -> Array:
        mask = _numbers(a, where)
        return total(a, axis, dtype=dtype, keepdims=keepdims, initial=initial, where=mask)

    array_function(named(function, f"nan{total.__name__}", f"`{total.__name__}` that skips NaN."))


def _extreme_of_numbers(extreme: Any) -> None:
    def function(
        a: ArrayLike,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = None,
    ) -> Array:
        a = array(a)
        if a.dtype not in dtypes.FLOAT:
            return extreme(a, axis, keepdims=keepdims, initial=initial, where=where)
        filled = logic.where(logic.isnan(a), dtypes.limits(a.dtype)[extreme is reductions.min], a)
        found = extreme(filled, axis, keepdims=keepdims, initial=initial, where=where)
        if initial is not None:
            return found
        return logic.where(reductions.all(logic.isnan(a), axis, keepdims=keepdims), np.nan, found)

    array_function(
        named(
            function,
            f"nan{extreme.__name__}",
            f"`{extreme.__name__}` that skips NaN, unless a slice holds nothing else.",
        )
    )


_total_of_numbers(reductions.sum)
_total_of_numbers(reductions.prod)
_extreme_of_numbers(reductions.max)
_extreme_of_numbers(reductions.min)


@array_function
def nanmean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = None,
) -> Array:
    """`mean` that skips NaN."""
    return mean(a, axis, dtype=dtype, keepdims=keepdims, where=_numbers(a, where))


@array_function
def ptp(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The largest element less the smallest."""
    return reductions.max(a, axis, keepdims=keepdims) - reductions.min(a, axis, keepdims=keepdims)


def _weighted_mean(x: Value, weights: Value, axes: Axes) -> Value:
    """With the axes kept."""

    def repeated(y: Value) -> Value:
        return broadcast_value(y, x.shape)

    total = summed(weights, axes)
    scale = unit_scale(largest_part(total, ()), room=0)  # No product with a weight may overflow.
    found = summed(x * (scaled(weights, scale) * 0.25), axes) / (scaled(total, scale) * 0.25)
    shares = weights / repeated(total)
    # An element with most of the weight may be closer to the mean than the mean's rounding error.
    leads = ops.abs_(shares) > 0.5
    has_leader = ops.eq(summed(ops.cast(leads, dtypes.f32), axes), 1)
    origin = ops.select(has_leader, summed(ops.select(leads, x, 0), axes), found)
    deviations = x - repeated(ops.stop_gradient(origin))
    deviations = deviations - repeated(summed(deviations * shares, axes))
    is_infinite = repeated(value(reductions.any(logic.isinf(Tracer(x)), axes, keepdims=True)))
    by_weight = ops.select(is_infinite, 0, deviations) / repeated(total)
    return sloped_reduction(found, axes, (x, shares), (weights, by_weight))


@array_function
def average(
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean and, if `returned`, the sum of the weights, which may not be 0."""
    v = value(a)
    if weights is None:
        result, total = mean(a, axis, keepdims=keepdims), count_of(a, axis, keepdims, None)
    else:
        w, axes = value(weights), [each % v.rank for each in as_axes(v, axis)]
        along = range(v.rank) if w.rank == v.rank else axes
        require_same_shape(
            w.shape,
            pick(v.shape, along),
            lambda: ShapeError(
                f"average cannot weigh {v.type} by {w.type} along axis {axis}",
                "give the weights the shape of the array, or of the axes that are averaged",
            ),
        )
        w = ops.spread(ops.transposed(w, inverse(along)), v.shape, sorted(along))
        dtype = promote_types(floating(v.dtype), w.dtype)
        wide = array(Tracer(w), dtypes.widened(dtype))
        total = sum(wide, axis, keepdims=keepdims)
        require(total != 0, "NumericsError", "average's weights sum to 0", "use other weights")
        found = _weighted_mean(ops.cast(v, wide.dtype), value(wide), tuple(axes))
        result = array(Tracer(found) if keepdims else squeeze(Tracer(found), tuple(axes)), dtype)
    return (result, broadcast_to(array(total, result.dtype), result.shape)) if returned else result


def _variables(m: ArrayLike, y: ArrayLike, rowvar: bool, dtype: Any) -> Array:
    """One to a row."""

    def rows(x: ArrayLike) -> Array:
        x = with_rank(x, "the observations", 1, 2)
        return x[None] if x.ndim == 1 else x if rowvar else x.T

    data = concat([rows(x) for x in (m, y) if x is not None])
    return array(data, promote_types(data.dtype, dtypes.f64) if dtype is None else dtype)


@array_function
def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
    *,
    dtype: Any = None,
) -> Array:
    """The covariances of variables that are rows, or columns without `rowvar`."""
    data = _variables(m, y, rowvar, dtype)
    ddof = int(not bias) if ddof is None else ddof
    given = [array(w, dtypes.f64) for w in (fweights, aweights) if w is not None]
    for w in given:
        require(w >= 0, "NumericsError", f"{caller()} has a negative weight", "use 0 or more")
    weights = (given[0] if len(given) == 1 else given[0] * given[1]) if given else None
    deviations = data - average(data, 1, weights, keepdims=True)
    count = array(data.shape[1] if weights is None else sum(weights), deviations.real.dtype)
    lost = ddof if aweights is None else ddof * sum(weights * given[-1]) / count
    products = deviations @ conj(deviations if weights is None else deviations * weights).T
    if not isinstance(rows := products.shape[0], int):  # A program has one rank for all sizes.
        alone = f"{caller()} of one variable is a scalar", "give the variables' axis the size 1"
        require_at_least((rows - 1) ** 2, 1, lambda: ShapeError(*alone))
    single = (0, 1) if products.shape[0] == 1 else ()
    return array(squeeze(products / maximum(count - lost, 0), single), data.dtype)


@array_function
def corrcoef(x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    """Pearson's correlation coefficients. See `cov`."""
    data = value(_variables(x, y, rowvar, dtype))
    if data.dtype in dtypes.INEXACT:  # A variable's unit cancels, so its squares need not overflow.
        wide = ops.cast(data, dtypes.widened(data.dtype))
        data = ops.cast(scaled(wide, unit_scale(largest_part(wide, (1,)), room=0)), data.dtype)
    c = cov(Tracer(data), dtype=data.dtype)
    if c.ndim == 0:
        return c / c
    deviation = sqrt(diagonal(c).real)
    c = c / deviation[:, None] / deviation
    if c.dtype in dtypes.COMPLEX:
        return Tracer(ops.complex_(*(value(clip(part, -1, 1)) for part in (c.real, c.imag))))
    return clip(c, -1, 1)
