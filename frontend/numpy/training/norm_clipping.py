"""Clipping by the Euclidean norm, which neither overflows nor underflows on finite input."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import Axis, as_axes, broadcast_value, caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.scaling import (
    largest_part,
    rescaled_if_extreme,
    scaled,
    scaled_squares,
)
from edgewise.frontend.numpy.slopes import with_derivatives_of
from edgewise.frontend.numpy.training.optimizer import hyperparameter
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices, as_rows, sum_repeated
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.cumulative import Combine
from edgewise.ir.ops.rules import Axes, check_dtype
from edgewise.ir.types import TensorType


def _limiter(total: Value, scale: Value, limit: Value) -> tuple[Callable[[Value], Value], Value]:
    """What clips an array whose scaled squares are part of `total`, and the true norm."""
    is_zero = ops.eq(total, 0)
    root = ops.select(total < np.inf, ops.sqrt(ops.select(is_zero, 1, total)), np.nan)
    norm = ops.select(is_zero, 0, root / scale)
    is_under = norm <= limit
    # An infinite limit must not meet the zero cotangent of the side that is not taken.
    factor = ops.select(is_under, 1, ops.select(limit < 0, np.nan, limit)) / root
    # Scaling first could flush a small element. Where the ratio is normal, it goes in one step.
    is_normal = factor * scale >= float(dtypes.finfo(total.dtype).tiny)
    steps = ops.select(is_normal, factor * scale, scale), ops.select(is_normal, 1, factor)

    def clipped(x: Value) -> Value:
        wide = ops.cast(x, total.dtype)
        shrunk = with_derivatives_of(
            functools.reduce(scaled, steps, wide), scaled(scaled(wide, scale), factor)
        )
        return ops.select(broadcast_value(is_under, x.shape), x, ops.cast(shrunk, x.dtype))

    return clipped, norm


def global_limiter(arrays: Sequence[Value], limit: Value) -> tuple[Callable[[Value], Value], Value]:
    """`_limiter` for the norm of all the arrays together. Most input is read once for the norm."""
    wide = dtypes.f64 if any(x.dtype == dtypes.f64 for x in arrays) else dtypes.f32

    def joint(measure: Callable[[Value, Axes], Value], combine: Combine) -> Value:
        found = (measure(ops.cast(x, wide), tuple(range(x.rank))) for x in arrays)
        scalars = (ops.reshaped(y, ()) for y in found)
        return functools.reduce(combine, scalars, ops.splat(0, TensorType((), wide)))

    def squares(x: Value, axes: Axes) -> Value:
        return ops.sum_(x * x, axes=axes)

    total, scale = rescaled_if_extreme(
        joint(squares, ops.add),
        lambda: joint(largest_part, ops.maximum),
        lambda scale: joint(lambda x, axes: squares(scaled(x, scale), axes), ops.add),
    )
    return _limiter(total, scale, ops.cast(limit, wide))


@traceable
def clip_by_norm(x: ArrayLike, c: ArrayLike, axis: Axis = None) -> Array:
    """x scaled down so that its Euclidean norm along `axis` is at most `c`.

    Input under the limit comes back bit for bit. Non-finite input, or a negative `c`, gives NaN.
    """
    v, limit = value(x), value(c)
    check_dtype(caller(), v.type, dtypes.FLOAT)
    check_dtype(f"{caller()}'s limit", limit.type, dtypes.ORDERED)
    total, scale = scaled_squares(ops.cast(v, dtypes.widened(v.dtype)), as_axes(v, axis))
    clipped, _ = _limiter(total, scale, value(Tracer(limit), total.dtype, total.shape))
    return Tracer(clipped(v))


@traceable
def clip_by_global_norm(tree: Any, c: ArrayLike) -> tuple[Any, Array]:
    """The arrays scaled by one factor so that their joint norm is at most `c`, and that norm.

    The norm is the one before clipping, in float32 or wider, and may be inf. Of `IndexedSlices`,
    rows with equal indices count as their sum. Otherwise it is like `clip_by_norm`.
    """
    leaves, structure = trees.flatten(tree, is_leaf=lambda x: isinstance(x, IndexedSlices))
    counted = []
    for leaf, name in zip(leaves, trees.leaf_names(structure, "tree"), strict=True):
        is_sparse = isinstance(leaf, IndexedSlices)
        counted.append(sum_repeated(*as_rows(leaf, name))[0] if is_sparse else value(leaf))
        check_dtype(f"{caller()}'s {name}", counted[-1].type, dtypes.FLOAT)
    clipped, norm = global_limiter(counted, hyperparameter(c, "c"))

    def shrunk(leaf: Any) -> Any:
        if isinstance(leaf, IndexedSlices):
            return leaf._replace(values=shrunk(leaf.values))
        return Tracer(clipped(value(leaf)))

    return trees.unflatten(structure, map(shrunk, leaves)), Tracer(norm)
