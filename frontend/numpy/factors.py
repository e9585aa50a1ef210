"""Products whose partial products may leave the float range, where the result does not.

Powers of two are taken out of the factors so that every running product is near 1, and put back
at the end. That rounds nothing, and runs only where the factors are extreme.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from edgewise.frontend.numpy.common import parts_of, unless_extreme
from edgewise.frontend.numpy.elementwise.floats import times_power_of_two
from edgewise.frontend.numpy.slopes import sloped_reduction
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.keys import to_bits
from edgewise.ir.ops.rules import Axes, normalized, other_axes, pick, replaced, without

_FRACTION = 20
"""Logarithms are added in fixed point, with this many bits after the point."""


def _sizes(x: Value) -> Value:
    """1 for a factor that has no finite logarithm."""
    size = ops.abs_(ops.stop_gradient(x))
    return ops.select((size > 0) & (size < np.inf), size, 1)


def _binary_logs(x: Value) -> Value:
    return ops.log(_sizes(x)) * (1 / math.log(2))


def _outer_logs(x: Value) -> Value:
    """No nearer to 0 than `_binary_logs`, and far cheaper: a float's bits are nearly its log."""
    size = _sizes(x)
    bits, one = (to_bits(y) for y in (size, ops.splat(1, size.type)))
    return ops.cast(bits - one, size.dtype) * (2.0 ** -dtypes.finfo(size.dtype).nmant / math.log(2))


def _reach(x: Value) -> int:
    """The largest exponent that leaves room for a cotangent."""
    return int(dtypes.finfo(x.dtype).maxexp) - 28


def shifted(x: Value, exponent: Value) -> Value:
    parts = [times_power_of_two(part, exponent) for part in parts_of(x)]
    return ops.complex_(*parts) if x.dtype in dtypes.COMPLEX else parts[0]


def running_exponents(x: Value, axis: int) -> tuple[Value, Value]:
    """Those of the running product before each factor, and after it."""
    logs = ops.cast(_binary_logs(x) * 2.0**_FRACTION, dtypes.i64)
    totals = ops.cumsum(logs, axis=axis)
    return (totals - logs) >> _FRACTION, totals >> _FRACTION


def _product_before(x: Value) -> Value:
    one = ops.splat(1, x.type.with_shape(replaced(x.shape, 0, 1)))
    running = ops.running(ops.concat(one, x, axis=0), axis=0, combine="mul")
    return ops.slice_axis(running, 0, 0, x.shape[0])


def _guarded(
    x: Value, axes: Axes, plain: Callable[[Value], Value], balanced: Callable[[], Value]
) -> Value:
    if x.dtype not in dtypes.INEXACT or dims.at_least(2, dims.product(pick(x.shape, axes))):
        return plain(x)
    logs = _outer_logs(x)
    net, travel = ops.sum_(logs, axes=axes), ops.sum_(ops.abs_(logs), axes=axes)
    # If no factor is above 1, no partial product is smaller than the result.
    is_moderate = (travel < _reach(x)) | (travel + net < 1)
    return unless_extreme(is_moderate, lambda: [plain(x)], lambda: [balanced()])[0]


def product(x: Value, axes: Axes, plain: Callable[[Value], Value]) -> Value:
    """What `plain` gives, which multiplies along `axes`."""
    axes = normalized(axes, x.rank)

    def balanced() -> Value:
        rows = ops.transposed(x, axes + other_axes(axes, x.rank))
        rows = ops.reshaped(rows, (dims.product(pick(x.shape, axes)), *without(x.shape, axes)))
        before, after = running_exponents(rows, 0)
        exponent, factors = ops.sum_(after - before, axes=(0,)), shifted(rows, before - after)
        later = ops.reverse(_product_before(ops.reverse(factors, axes=(0,))), axes=(0,))
        others = _product_before(factors) * later
        slopes = shifted(others, ops.unreduce(exponent, rows.shape, (0,)) + before - after)
        (whole,) = ops.fold([factors], [1], lambda a, b: [a * b], (0,))
        return sloped_reduction(shifted(whole, exponent), (0,), (rows, slopes))

    return _guarded(x, axes, plain, balanced)


def running_product(x: Value, axis: int) -> Value:
    def plain(x: Value) -> Value:
        return ops.running(x, axis=axis, combine="min" if x.dtype == dtypes.bool_ else "mul")

    def balanced() -> Value:
        before, after = running_exponents(x, axis)
        # A zero takes up what would overflow after it, since inf * 0 would spoil the gradient.
        (top,) = ops.fold([after], [0], lambda a, b: [ops.maximum(a, b)], (axis,))
        excess = ops.unreduce(ops.maximum(top - _reach(x), 0), x.shape, (axis,))
        is_zero = ops.cast(ops.eq(x, 0), dtypes.i64)
        zeros = ops.cumsum(is_zero, axis=axis)
        before = ops.select(zeros > is_zero, before - excess, before)
        after = ops.select(zeros > 0, after - excess, after)
        return shifted(plain(shifted(x, before - after)), after)

    return _guarded(x, (axis,), plain, balanced)
