"""Pooling, on [batch, positions..., channels].

It combines strided slices, one axis after the other. That needs no op of its own, and works with
named sizes, which IREE's reduce_window does not.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.layout import tap
from edgewise.nn._parameters import floats, widened
from edgewise.nn._windows import LAYOUT, Padding, Sizes, padding_pairs, per_axis, place


def _pool(
    x: Value,
    window: Sizes,
    stride: Sizes | None,
    padding: Padding,
    filler: float,
    combine: Callable[[Value, Value], Value],
) -> Value:
    window = per_axis(window, "window", x.rank - 2)
    stride = window if stride is None else per_axis(stride, "stride", x.rank - 2)
    for size, pair in zip(window, padding_pairs(padding, (0,) * len(window)), strict=True):
        if max(pair) >= size:
            raise ShapeError(
                f"{caller()} with padding {padding} has windows of {window} that hold no element",
                "pad by less than the window",
            )
    before, counts = place(x.type, window, stride, padding)
    outside = ops.splat(filler, x.type.with_shape(()))
    for a in reversed(range(x.rank - 2)):
        taps = [
            tap(x, a + 1, k - before[a], stride[a], counts[a], outside) for k in range(window[a])
        ]
        x = functools.reduce(combine, taps)
    return x


@traceable
def max_pool(
    x: ArrayLike, window: Sizes, *, stride: Sizes | None = None, padding: Padding = 0
) -> Array:
    """The element that argmax would pick in each window: the first NaN, else the first largest.

    That element gets the gradient. `stride` is by default the window.
    """

    def first_largest(a: Value, b: Value) -> Value:
        return ops.select((a >= b) | ops.is_nan(a), a, b)

    return Tracer(_pool(value(floats(x, LAYOUT)), window, stride, padding, -np.inf, first_largest))


@traceable
def avg_pool(
    x: ArrayLike, window: Sizes, *, stride: Sizes | None = None, padding: Padding = 0
) -> Array:
    """The mean of each window's elements. Padding does not count among them."""
    x = floats(x, LAYOUT)
    v = value(widened(x))
    ones = ops.splat(1, v.type.with_shape((1, *v.shape[1:-1], 1)))
    total, elements = (Tracer(_pool(y, window, stride, padding, 0, ops.add)) for y in (v, ones))
    return (total / elements).astype(x.dtype)
