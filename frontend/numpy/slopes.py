"""Derivatives that a library function states, where those of its formula would lose digits."""

from __future__ import annotations

import numpy as np

from edgewise.frontend.core.operands import broadcast_value
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.ir.ops.rules import Axes


def with_derivatives_of(y: Value, proxy: Value) -> Value:
    """y, differentiated as `proxy` is. Only what its derivatives read of `proxy` is computed."""
    return ops.sloped(y, (proxy, ops.splat(1, y.type)))


def sloped_reduction(y: Value, axes: Axes, *slopes: tuple[Value, Value]) -> Value:
    """`ops.sloped` for a y that reduces each x along `axes`. A slope has the shape of its x."""
    terms = ops.sloped(ops.zeros_like(slopes[0][0]), *slopes)
    return with_derivatives_of(y, ops.reshaped(ops.sum_(terms, axes=axes), y.shape))


def direction(part: Value, length: Value) -> Value:
    """part / length, which is a length's slope. It is 0 where the length is 0 or infinite."""
    is_flat = ops.eq(length, 0) | ops.eq(length, np.inf)
    divisor = broadcast_value(ops.select(is_flat, 1, length), part.shape)
    return ops.select(broadcast_value(is_flat, part.shape), 0, part) / divisor


def logistic(x: Value) -> tuple[Value, Value]:
    """1 / (1 + exp(-x)), and 1 less that. Neither cancels."""
    is_left = x < 0
    small = ops.exp(ops.select(is_left, x, -x))  # abs would lose the gradient at 0.
    up, down = (ops.select(is_left, *pair) / (1 + small) for pair in ((small, 1), (1, small)))
    slope = small / ((1 + small) * (1 + small))
    return ops.sloped(up, (x, slope)), ops.sloped(down, (x, -slope))
