"""The regularized incomplete beta function (DLMF 8.17). By its symmetry, x is at most 1/2."""

from __future__ import annotations

import functools

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.numpy.elementwise.floats import bits_of, negated_where
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.math._approximation import log1p_over
from edgewise.math._define import in_double, without_derivative
from edgewise.math._gamma import log_factorial, log_gamma_bend, peak
from edgewise.math._tails import SERIES_UP_TO, Tails, deviance, exp_bend, integral, series

_TERMS = 52
_SHIFT = 10


def _by_series(a: Value, b: Value, x: Value) -> Tails:
    """For a small b x. Its first term is x**a / (a B(a, b)), whose logarithm vanishes with a."""
    shifted, excess = b + _SHIFT, ops.zeros_like(a)
    for k in range(1, _SHIFT):  # The product of 1 + a / (b + k), less 1.
        excess = excess + a / (b + k) * (1 + excess)
    scale = log_gamma_bend(shifted, a) - ops.log1p(excess) - log_factorial(a)
    base, factor = x * shifted, b / (a + b) * ops.exp(scale)
    first = factor * ops.pow_(base, a)
    rest = first * a * series(a, lambda n: (n - b) * x / n, _TERMS)[0]
    upper = -ops.expm1(a * ops.log(base) + scale - ops.log1p(a / b)) - rest
    density = factor * (a * shifted * ops.pow_(base, a - 1)) * ops.exp((b - 1) * ops.log1p(-x))
    return Tails(first + rest, upper, density)


def _halves(x: Value) -> tuple[Value, Value]:
    head = ops.bitcast(bits_of(x) & -(2**27), dtype=x.dtype)
    return head, x - head


def _beyond_mean(a: Value, b: Value, x: Value) -> Value:
    """(a + b) x - a, with what the sum and the product lose in rounding put back."""
    total = a + b
    product = total * x
    # The scale keeps the low half of a tiny x from underflowing.
    (high, low), (x_high, x_low) = _halves(total * 2.0**-64), _halves(x * 2.0**64)
    lost = high * x_high - product + high * x_low + low * x_high + low * x_low
    lost = lost + (ops.maximum(a, b) - total + ops.minimum(a, b)) * x
    return product - a + ops.stop_gradient(lost)


def _by_quadrature(a: Value, b: Value, x: Value) -> Tails:
    """Integrates away from the mean, over the logit."""
    # Where the sum overflows, the distribution is a step, and only their ratio matters.
    a, b = (ops.select(a + b < np.inf, y, y * 0.5) for y in (a, b))
    total, y, gap = a + b, 1 - x, _beyond_mean(a, b, x)
    is_lower = gap < 0

    def bend(s: Value) -> Value:
        t = negated_where(is_lower, s)
        mixed = x * exp_bend(-x * t) + y * exp_bend(y * t)
        return mixed * log1p_over(x * y * mixed * t * t)

    area, _ = integral(ops.abs_(gap), total * x * y, bend)
    half = ops.exp((deviance(total * x, a, gap) + deviance(total * y, b, -gap)) * -0.5)
    top = peak(a) * (peak(b) / peak(total))
    return Tails.of_one(~is_lower, top * area * half * half, top * half * (half / (x * y)))


def _beta_tails(a: Value, b: Value, x: Value) -> Tails:
    is_left, is_right = ops.eq(a, 0) | ops.eq(b, np.inf), ops.eq(b, 0) | ops.eq(a, np.inf)
    is_valid = (a >= 0) & (b >= 0) & (x >= 0) & ~(is_left & is_right)
    is_proper = is_valid & ~is_left & ~is_right
    is_near = is_proper & (a <= SERIES_UP_TO) & ((b * x <= 1) | (b * x < a * (1 - x)))
    is_far = is_proper & ~is_near & (x > 0)

    def only(pred: Value) -> list[Value]:
        return [ops.select(pred, y, 0.5 if y is x else 2) for y in (a, b, x)]

    far = _by_quadrature(*only(is_far)).or_limit(is_far, is_valid, is_left & (x > 0))
    return _by_series(*only(is_near)).where(is_near, far)


def beta_tail(a: Value, b: Value, x: Value, is_upper: bool) -> Value:
    is_mirrored = x > 0.5
    mirror = [ops.select(is_mirrored, *pair) for pair in ((b, a), (a, b), (1 - x, x))]
    lower, upper, density = _beta_tails(*mirror)
    if is_upper:
        lower, upper, density = upper, lower, -density
    found = ops.sloped(ops.select(is_mirrored, upper, lower), (x, density))
    return without_derivative(found, a=a, b=b)


@traceable
def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike, name: str | None = None) -> Array:
    """The regularized incomplete beta function. It has a derivative only by x."""
    return in_double(functools.partial(beta_tail, is_upper=False), a, b, x)
