"""Norms of vectors and matrices. Half precision is computed in float32."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import numpy_function
from edgewise.frontend.core.operands import Axis, as_axes, caller, floating, reduced, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array, safe_sqrt, squared_magnitude
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.ir import dtypes, ops
from edgewise.ir.errors import ShapeError, TraceError


def _length(x: Array, axis: Axis, order: Any) -> Array:
    """A vector norm, with the axes kept."""
    if order == 2:
        squares = Tracer(squared_magnitude(value(x)))
        return Tracer(safe_sqrt(value(reductions.sum(squares, axis, keepdims=True))))
    size = abs(x)
    if order == np.inf:
        return reductions.max(size, axis, keepdims=True, initial=0)
    if order == -np.inf:
        return reductions.min(size, axis, keepdims=True)
    if order in (0, 1):
        return reductions.sum(size if order else size != 0, axis, keepdims=True)
    total = reductions.sum(size**order, axis, keepdims=True)
    if order < 0:
        return total ** (1 / order)
    return where(total == 0, 0, where(total == 0, 1, total) ** (1 / order))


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
