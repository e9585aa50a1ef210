"""The Euclidean norm and unit vectors, without overflow or underflow on the way."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike, Known
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import as_axes, floating, reduced, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import safe_sqrt
from edgewise.frontend.numpy.scaling import euclidean_norm, scaled_squares
from edgewise.frontend.numpy.slopes import sloped_reduction, with_derivatives_of
from edgewise.frontend.numpy.training.optimizer import hyperparameter
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.rules import Axes, normalized, without
from edgewise.math._reductions import reduction


def _as_reals(x: Value, axis: Any) -> tuple[Value, Axes]:
    """x in the type to compute in, and the vectors' axes. Complex parts get a last axis."""
    axes = normalized(as_axes(x, axis), x.rank)
    x = ops.cast(x, dtypes.widened(floating(x.dtype)))
    if x.dtype not in dtypes.COMPLEX:
        return x, axes
    parts = (ops.reshaped(part(x), (*x.shape, 1)) for part in (ops.real, ops.imag))
    return ops.concat(*parts, axis=x.rank), (*axes, x.rank)


def _length(x: Value, axes: Axes) -> tuple[Value, Value]:
    """The norm times a power of two, and that power, which is 1 unless the norm overflows."""
    total, scale = (ops.reshaped(v, without(x.shape, axes)) for v in scaled_squares(x, axes))
    root = safe_sqrt(total)
    shrink = ops.select(root / scale < np.inf, 1, ops.splat(2.0**-32, root.type))
    length = root / (scale / shrink)
    each = functools.partial(ops.unreduce, shape=x.shape, axes=axes)
    slope = x / each(ops.select(ops.eq(length, 0), np.inf, length)) * each(shrink * shrink)
    return sloped_reduction(length, axes, (x, slope)), shrink


def _euclidean_norm(x: Array, axis: Any, keepdims: bool) -> Array:
    v = value(x)
    axes = as_axes(v, axis)
    length = euclidean_norm(ops.cast(v, dtypes.widened(floating(v.dtype))), axes)
    length = ops.reshaped(ops.cast(length, x.dtype), without(v.shape, axes))
    return reduced(length, v, axes, keepdims)


reduce_euclidean_norm = reduction(
    "reduce_euclidean_norm", _euclidean_norm, "sqrt(sum(|x|**2)), without overflow."
)


def _unit(x: Value, axes: Axes, least: Value) -> Value:
    each = functools.partial(ops.unreduce, shape=x.shape, axes=axes)
    length, shrink = _length(x, axes)
    least = ops.spread(ops.cast(least, x.dtype), length.shape) * shrink
    unit = x / each(ops.maximum(length, least)) * each(shrink)
    # The derivative of an element near 1 would cancel, so it is taken from the others.
    dominates = (ops.abs_(unit) > 0.875) & each(length > least)
    left = 1 - ops.sum_(ops.select(dominates, 0, unit * unit), axes=axes)
    size = ops.sqrt(ops.select(left > 0.5, left, 1))
    return with_derivatives_of(unit, ops.select(dominates, ops.sign(x) * each(size), unit))


@traceable
def l2_normalize(
    x: ArrayLike,
    axis: Known = None,
    epsilon: ArrayLike = 1e-12,
    name: str | None = None,
    dim: Known = None,
) -> Array:
    """`x / sqrt(max(sum(|x|**2), epsilon))`, without overflow. `dim` is an old name of `axis`."""
    v, least = value(x), ops.sqrt(hyperparameter(epsilon, "epsilon"))
    unit = _unit(*_as_reals(v, dim if axis is None else axis), least)
    if v.dtype in dtypes.COMPLEX:
        parts = (ops.reshaped(ops.slice_axis(unit, v.rank, i, 1), v.shape) for i in range(2))
        unit = ops.complex_(*parts)
    return Tracer(ops.cast(unit, floating(v.dtype)))
