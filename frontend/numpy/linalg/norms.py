"""Norms of vectors and matrices. Half precision is computed in float32."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import numpy_function
from edgewise.frontend.core.operands import (
    Axis,
    as_axes,
    broadcast_value,
    caller,
    floating,
    reduced,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array
from edgewise.frontend.numpy.scaling import euclidean_norm, summed
from edgewise.frontend.numpy.slopes import sloped_reduction
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError, TraceError
from edgewise.ir.ops.rules import Axes


def _power_of_ratio(a: Value, b: Value, exponent: float) -> Value:
    """The ratio can underflow where a root of it does not."""
    if abs(exponent) < 1:
        return ops.pow_(a, exponent) / broadcast_value(ops.pow_(b, exponent), a.shape)
    return ops.pow_(a / broadcast_value(b, a.shape), exponent)


def _p_norm(size: Value, axes: Axes, order: float) -> Value:
    """The sizes are taken relative to the one with the largest power, so that none overflows."""
    extreme, start = (reductions.max, 0) if order > 0 else (reductions.min, np.inf)
    unit = value(extreme(Tracer(ops.stop_gradient(size)), axes, keepdims=True, initial=start))
    is_flat = ops.eq(unit, 0) | ops.eq(unit, np.inf)
    flat = broadcast_value(is_flat, size.shape)
    sizes, divisor = ops.select(flat, 1, size), ops.select(is_flat, 1, unit)
    root = ops.pow_(summed(_power_of_ratio(sizes, divisor, order), axes), 1 / order)
    flat = flat | ops.eq(size, 0) if order < 1 else flat  # The slope of abs is 0 there.
    slope = _power_of_ratio(ops.select(flat, 1, sizes), divisor, order - 1)
    slope = ops.select(flat, 0, slope * broadcast_value(ops.pow_(root, 1 - order), size.shape))
    return sloped_reduction(ops.select(is_flat, unit, root * unit), axes, (size, slope))


def _length(x: Array, axis: Axis, order: Any) -> Array:
    """A vector norm, with the axes kept."""
    if order == 2:
        return Tracer(euclidean_norm(value(x), as_axes(value(x), axis)))
    size = abs(x)
    if order == np.inf:
        return reductions.max(size, axis, keepdims=True, initial=0)
    if order == -np.inf:
        return reductions.min(size, axis, keepdims=True)
    if order in (0, 1):
        return reductions.sum(size if order else size != 0, axis, keepdims=True)
    return Tracer(_p_norm(value(size), as_axes(value(x), axis), order))


def _norm(x: ArrayLike, axis: Axis, keepdims: bool, measure: Any) -> Array:
    v = value(x)
    dtype, axes = floating(v.dtype), as_axes(v, axis)
    found = measure(array(Tracer(v), dtypes.widened(dtype)), axes).squeeze(axes)
    return reduced(ops.cast(value(found), dtypes.real_part(dtype)), v, axes, keepdims)


@numpy_function("linalg.vector_norm")
def vector_norm(
    x: ArrayLike, /, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2
) -> Array:
    """The p-norm along some axes, or all. The gradient at the zero vector is 0."""
    if not isinstance(ord, int | float | np.integer | np.floating):
        raise ShapeError(f"{caller()} has no vector norm {ord!r}", "use a Python number for ord")
    order = float(ord)
    return _norm(x, axis, keepdims, lambda wide, axes: _length(wide, axes, order))


def _matrix_norm(x: ArrayLike, axis: Axis, keepdims: bool, order: Any) -> Array:
    def measure(wide: Array, axes: tuple[int, ...]) -> Array:
        if order in ("fro", "f"):
            return _length(wide, axes, 2)
        summed, compared = axes if order in (1, -1) else axes[::-1]
        return _length(_length(wide, summed, 1), compared, order * np.inf)

    if order not in ("fro", "f", 1, -1, np.inf, -np.inf):
        raise TraceError(
            f"{caller()} has no matrix norm {order!r}",
            'use "fro", 1, -1, inf or -inf; norms of singular values cannot be traced',
        )
    return _norm(x, axis, keepdims, measure)


@numpy_function("linalg.matrix_norm")
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """A norm of the last two axes: Frobenius', or an extreme sum of columns or rows."""
    return _matrix_norm(x, (-2, -1), keepdims, ord)


@numpy_function("linalg.norm")
def norm(x: ArrayLike, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    """A vector norm along one axis, or a matrix norm along two. By default, the length."""
    axes = as_axes(value(x), axis)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ShapeError(f"norm cannot use ord on {len(axes)} axes", "name one axis, or two")
    return _matrix_norm(x, axes, keepdims, ord)
