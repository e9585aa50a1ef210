"""The regularized incomplete gamma functions P and Q (DLMF, chapter 8)."""

from __future__ import annotations

import functools

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.numpy.elementwise.floats import negated_where
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.math._define import in_double
from edgewise.math._gamma import log_factorial, log_less_digamma, peak, psi
from edgewise.math._tails import (
    SERIES_UP_TO,
    TINY,
    Tails,
    deviance,
    exp_bend,
    integral,
    log_ratio,
    series,
)

_TERMS = 24


def _by_series(a: Value, x: Value) -> tuple[Tails, Value]:
    """For a small x. Like `_by_quadrature`, it also gives the derivative of P by a."""
    log_x, scale = ops.log(ops.select(x > 0, x, 1)), log_factorial(a)
    inverse = ops.exp(-scale)
    first = ops.pow_(x, a) * inverse
    total, total_slope = series(a, lambda n: -x / n, _TERMS)
    rest = first * a * total
    lower = first + rest
    upper = ops.select(x > 0, -ops.expm1(a * log_x - scale) - rest, 1)
    density = a * inverse * ops.pow_(x, a - 1) * ops.exp(-x)
    return Tails(lower, upper, density), lower * (log_x - psi(1 + a)) + first * total_slope


def _by_quadrature(a: Value, x: Value) -> tuple[Tails, Value]:
    """Integrates away from the mean, over t = x exp(s) or x exp(-s)."""
    is_zero, a = ops.eq(a, 0), ops.select(a < 2 * TINY, 2 * TINY, a)
    gap = x - a
    is_lower = gap < 0
    area, mean = integral(
        negated_where(is_lower, gap), x, lambda s: exp_bend(negated_where(is_lower, s))
    )
    # The exponential comes in two halves, as it may underflow where the product does not.
    half, top = ops.exp(deviance(x, a, gap) * -0.5), peak(a)
    tail, density = top * area * half * half, top * half * (half / x)
    score = log_ratio(x, a, gap) + negated_where(is_lower, mean) + log_less_digamma(a)
    slope = top * score * area * half * half
    tails = Tails.of_one(~is_lower, *(ops.select(is_zero, 0, y) for y in (tail, density)))
    return tails, negated_where(~is_lower, slope)


def gamma_tails(a: Value, x: Value) -> tuple[Tails, Value]:
    """P, Q and the density, and the derivative of P by a."""
    is_valid = (a >= 0) & (x >= 0) & ((a > 0) | (x > 0)) & ((a < np.inf) | (x < np.inf))
    is_near = is_valid & (a <= SERIES_UP_TO) & ((x <= 1) | (x < a))
    is_far = is_valid & ~is_near & (x > 0) & (x < np.inf) & (a < np.inf)
    near, near_slope = _by_series(*(ops.select(is_near, y, 1) for y in (a, x)))
    far, far_slope = _by_quadrature(*(ops.select(is_far, y, 3) for y in (a, x)))
    tails = near.where(is_near, far.or_limit(is_far, is_valid, x > a))
    # At a limit, the slope is what the density is: 0, or NaN.
    return tails, ops.select(is_near, near_slope, ops.select(is_far, far_slope, tails.density))


def _tail(a: Value, x: Value, is_upper: bool) -> Value:
    (lower, upper, density), by_a = gamma_tails(a, x)
    if is_upper:
        return ops.sloped(upper, (a, -by_a), (x, -density))
    return ops.sloped(lower, (a, by_a), (x, density))


@traceable
def igamma(a: ArrayLike, x: ArrayLike, name: str | None = None) -> Array:
    """The regularized lower incomplete gamma function P(a, x)."""
    return in_double(functools.partial(_tail, is_upper=False), a, x)


@traceable
def igammac(a: ArrayLike, x: ArrayLike, name: str | None = None) -> Array:
    """1 - igamma(a, x), without cancellation."""
    return in_double(functools.partial(_tail, is_upper=True), a, x)
