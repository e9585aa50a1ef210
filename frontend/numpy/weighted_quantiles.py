"""Quantiles of weighted samples, by the inverse of their distribution function."""

from __future__ import annotations

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.operands import Axis, as_axes, caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array, concrete_if_known, require
from edgewise.frontend.numpy.cumulative import cumsum
from edgewise.frontend.numpy.elementwise.clipping import clip
from edgewise.frontend.numpy.elementwise.logic import isfinite, isnan, where
from edgewise.frontend.numpy.indexing.reading import take_along_axis
from edgewise.frontend.numpy.ordering import argsort
from edgewise.frontend.numpy.searching import searchsorted
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.errors import DTypeError, ShapeError
from edgewise.ir.ops.rules import check_dtype, check_not_empty, inverse, other_axes, pick


def _spread(weights: Value, x: Value, axis: Axis, axes: tuple[int, ...]) -> Value:
    """A weight for each element."""
    hint = "give the weights the shape of the array, or of the axes that are reduced"
    check_dtype(caller(), weights.type, dtypes.ORDERED)
    if axis is None and weights.rank != x.rank:
        raise DTypeError(f"{caller()} needs an axis to weigh {x.type} by {weights.type}", hint)
    is_whole = weights.rank == x.rank and (len(axes) < x.rank or weights.shape == x.shape)
    along = range(x.rank) if is_whole else axes
    require_same_shape(
        weights.shape,
        pick(x.shape, along),
        lambda: ShapeError(f"{caller()} cannot weigh {x.type} by {weights.type}", hint),
    )
    return ops.spread(ops.transposed(weights, inverse(along)), x.shape, sorted(along))


def _running_total(weights: Array) -> Array:
    """Floats are added in turn, since the rounding decides a q on a step, such as 5 * 0.1."""
    w = value(weights, dtypes.f64)
    if weights.dtype not in dtypes.FLOAT:
        return cumsum(Tracer(w), 0)
    zero = value(0.0, dtypes.f64, w.shape[1:])
    return Tracer(ops.build_scan(lambda total, x: [total + x] * 2, [zero], [w], w.shape[0])[1])


def _first_reaching(cdf: Array, q: Array) -> Array:
    """For each of a vector of q, and each column."""
    if cdf.ndim == 1:
        return searchsorted(cdf, q)
    return reductions.sum(cdf < q[(..., *[None] * cdf.ndim)], 1)


def weighted_quantile(
    a: ArrayLike, q: Array, axis: Axis, weights: ArrayLike, keepdims: bool, skips_nan: bool
) -> Array:
    """For q from 0 to 1."""
    v = value(a)
    axes = tuple(each % v.rank for each in as_axes(v, axis))
    others, size = other_axes(axes, v.rank), dims.product(pick(v.shape, axes))
    check_dtype(caller(), v.type, dtypes.ORDERED)
    spread = _spread(value(weights), v, axis, axes)
    hint = "use finite weights from 0 up, of which some are positive"
    require(~(concrete_if_known(weights) < 0), "NumericsError", "a weight is negative", hint)
    rest = pick(v.shape, others)
    kept_shape = tuple(1 if i in axes else n for i, n in enumerate(v.shape))
    shape = (*q.shape, *(kept_shape if keepdims else rest))
    if size == 0 and skips_nan and v.dtype in dtypes.FLOAT:
        return Tracer(value(np.nan, v.dtype, shape))
    check_not_empty(caller(), v.type, axes, "middle")

    x, w = (
        Tracer(ops.reshaped(ops.transposed(y, (*sorted(axes), *others)), (size, *rest)))
        for y in (v, spread)
    )
    order = argsort(x, 0)
    ranked, ranked_weights = (take_along_axis(y, order, 0) for y in (x, w))
    if skips_nan and v.dtype in dtypes.FLOAT:
        ranked_weights = where(isnan(ranked), 0, ranked_weights)
    running = _running_total(ranked_weights)
    is_usable = isfinite(running[-1]) & (running[-1] > 0)
    is_usable = is_usable | isnan(ranked[0]) if skips_nan else is_usable
    require(is_usable, "NumericsError", "the weights hold NaN or an infinity, or are all 0", hint)
    cdf = array(running / running[-1], q.dtype)
    # q = 0 is the least element that has weight.
    places = _first_reaching(where(cdf == 0, -1, cdf), q.reshape(-1))
    found = take_along_axis(ranked, clip(places, 0, size - 1), 0)
    if v.dtype in dtypes.FLOAT and not skips_nan:
        found = where(isnan(ranked[-1]), np.nan, found)
    return found.reshape(shape)
