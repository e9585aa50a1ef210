"""Sums of squares that neither overflow nor underflow. Powers of two scale without rounding."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from edgewise.frontend.core.operands import broadcast_value, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import parts_of, safe_sqrt, squared_magnitude, unless_extreme
from edgewise.frontend.numpy.slopes import direction, sloped_reduction, with_derivatives_of
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.rules import Axes, normalized, pick

_SHORT = 64
"""Up to this many terms, XLA takes three sums in one pass faster than one alone."""


def summed(x: Value, axes: Axes) -> Value:
    """Here, the axes of a reduction stay, with size 1."""
    return value(reductions.sum(Tracer(x), axes, keepdims=True))


def largest_part(x: Value, axes: Axes) -> Value:
    """The largest magnitude of a real or imaginary part. It has no gradient."""
    sizes = functools.reduce(ops.maximum, map(ops.abs_, parts_of(ops.stop_gradient(x))))
    return value(reductions.max(Tracer(sizes), axes, keepdims=True, initial=0))


def unit_scale(size: Value, room: int = 26) -> Value:
    """A power of two that brings `size` near 1. It can be multiplied or divided by 2**room."""
    info = dtypes.finfo(size.dtype)
    bias, reach = info.maxexp - 1, info.maxexp - 2 - room
    exponent = (
        ops.bitcast(ops.abs_(size), dtype=dtypes.signed_like(size.dtype)) >> info.nmant
    ) - bias
    return ops.bitcast((bias - ops.clip(exponent, -reach, reach)) << info.nmant, dtype=size.dtype)


def scaled(x: Value, scale: Value) -> Value:
    parts = [part * broadcast_value(scale, x.shape) for part in parts_of(x)]
    return ops.complex_(*parts) if x.dtype in dtypes.COMPLEX else parts[0]


def _is_moderate(total: Value) -> Value:
    """No square that matters was lost, and a gradient can be divided by the sum."""
    limit = 2.0 ** (dtypes.finfo(total.dtype).maxexp // 2 - 4)
    return (total > 1 / limit) & (total < limit)


def rescaled_if_extreme(
    plain: Value, largest: Callable[[], Value], squares: Callable[[Value], Value]
) -> tuple[Value, Value]:
    """Sums of squares and their scales. `squares(scale)` runs only if the `plain` ones fail."""

    def again() -> Sequence[Value]:
        scale = unit_scale(largest())
        return ops.stop_gradient(squares(scale)), scale

    plain = ops.stop_gradient(plain)
    total, scale = unless_extreme(
        _is_moderate(plain), lambda: (plain, ops.splat(1, plain.type)), again
    )
    return with_derivatives_of(total, squares(scale)), scale


def _at_three_scales(x: Value, axes: Axes) -> tuple[Value, Value]:
    """After Blue (1978): of the sums at three fixed scales, one is in range."""
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    one = ops.splat(1, x.type.with_dtype(dtypes.real_part(x.dtype)).with_shape(kept))
    step = 2.0 ** (dtypes.finfo(one.dtype).maxexp * 5 // 8)
    terms = [squared_magnitude(y) for y in (x, scaled(x, one * step), scaled(x, one * (1 / step)))]
    sums = ops.fold(terms, [0] * 3, lambda *xs: map(ops.add, xs[:3], xs[3:]), axes)
    plain, raised, lowered = (ops.reshaped(total, kept) for total in sums)

    def chosen(usual: Value, if_small: Value | float, if_large: Value | float) -> Value:
        is_small = (plain < 1) & ~_is_moderate(plain)
        return ops.select(is_small, if_small, ops.select(plain < np.inf, usual, if_large))

    total, coarse = chosen(plain, raised, lowered), chosen(one, step, 1 / step)
    scale = unit_scale(ops.sqrt(total) / coarse)
    return total * (scale / coarse) * (scale / coarse), scale


def scaled_squares(x: Value, axes: Axes) -> tuple[Value, Value]:
    """The sum of the squares of `x * scale`, and that power of two."""

    def squares(x: Value) -> Value:
        return summed(squared_magnitude(x), axes)

    axes = normalized(axes, x.rank)
    count = dims.product(pick(x.shape, axes))
    if isinstance(count, int) and 0 < count <= _SHORT and axes:
        total, scale = _at_three_scales(ops.stop_gradient(x), axes)
        return with_derivatives_of(total, squares(scaled(x, scale))), scale
    return rescaled_if_extreme(
        squares(x), lambda: largest_part(x, axes), lambda scale: squares(scaled(x, scale))
    )


def euclidean_norm(x: Value, axes: Axes) -> Value:
    total, scale = scaled_squares(x, axes)
    root = safe_sqrt(total)
    slopes = (direction(part, root) for part in parts_of(scaled(x, scale)))
    return sloped_reduction(root / scale, axes, *zip(parts_of(x), slopes, strict=True))
