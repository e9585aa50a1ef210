"""Clipping by the Euclidean norm, which neither overflows nor underflows on finite input."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import Axis, as_axes, broadcast_value, caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.training.optimizer import hyperparameter
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices, as_rows, sum_repeated
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.rules import Axes, check_dtype, normalized
from edgewise.ir.types import TensorType

# A sum of squares that overflows, or is under the first number, is taken again with the elements
# divided or multiplied by the second. That brings every square that matters into the normal range.
_RESCALING = {dtypes.f32: (2.0**-60, 2.0**80), dtypes.f64: (2.0**-500, 2.0**600)}


def _scale_for(total: Value) -> Value:
    tiny, factor = _RESCALING[total.dtype]
    upward = ops.select(total < tiny, factor, ops.splat(1, total.type))
    return ops.select(total < np.inf, upward, 1 / factor)


def _squares(x: Value, axes: Axes | None = None) -> Value:
    return ops.sum_(x * x, axes=tuple(range(x.rank)) if axes is None else axes)


def scaled_squares(x: Value, axes: Axes) -> tuple[Value, Value]:
    """The sum of the squares of `x * scale`, and that power of two. `axes` stay, with size 1."""
    axes = normalized(axes, x.rank)
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    scale = ops.reshaped(_scale_for(_squares(x, axes)), kept)
    return ops.reshaped(_squares(x * broadcast_value(scale, x.shape), axes), kept), scale


def _limiter(total: Value, scale: Value, limit: Value) -> tuple[Callable[[Value], Value], Value]:
    """What clips an array whose scaled squares are part of `total`, and the true norm."""
    is_zero = ops.eq(total, 0)
    root = ops.select(total < np.inf, ops.sqrt(ops.select(is_zero, 1, total)), np.nan)
    norm = ops.select(is_zero, 0, root / scale)
    is_under = norm <= limit
    # An infinite limit must not meet the zero cotangent of the side that is not taken.
    factors = scale, 1 / root, ops.select(is_under, 1, ops.select(limit < 0, np.nan, limit))

    def clipped(x: Value) -> Value:
        shrunk = ops.cast(x, total.dtype)
        for factor in factors:
            shrunk = shrunk * broadcast_value(factor, x.shape)
        return ops.select(broadcast_value(is_under, x.shape), x, ops.cast(shrunk, x.dtype))

    return clipped, norm


def global_limiter(arrays: Sequence[Value], limit: Value) -> tuple[Callable[[Value], Value], Value]:
    """`_limiter` for the norm of all the arrays together. Most input is read once for the norm."""
    wide = dtypes.f64 if any(x.dtype == dtypes.f64 for x in arrays) else dtypes.f32

    def squares(adjust: Callable[[Value], Value]) -> Value:
        sums = (_squares(adjust(ops.cast(x, wide))) for x in arrays)
        return functools.reduce(operator.add, sums, ops.splat(0, TensorType((), wide)))

    plain = squares(lambda x: x)
    scale = _scale_for(plain)
    (total,) = ops.build_cond(
        ops.eq(scale, 1),
        lambda: [plain],
        lambda: [squares(lambda x: x * ops.spread(scale, x.shape))],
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

    def scaled(leaf: Any) -> Any:
        if isinstance(leaf, IndexedSlices):
            return leaf._replace(values=scaled(leaf.values))
        return Tracer(clipped(value(leaf)))

    return trees.unflatten(structure, map(scaled, leaves)), Tracer(norm)
