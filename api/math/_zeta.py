"""The Hurwitz zeta function, and polygamma, which is a multiple of it (DLMF 25.11)."""

from __future__ import annotations

import math

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.numpy.elementwise.floats import negated_where
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.math._approximation import BERNOULLI, Formula, at_most
from edgewise.math._define import in_double, without_derivative
from edgewise.math._gamma import peak, psi

_TERMS = 10


def _relative_sum(s: Value, q: Value) -> Value:
    """zeta(s, q) q**s / max(q, 1), by the Euler-Maclaurin formula. It is always in range."""
    s = at_most(s, 1e300)
    *terms, last = (ops.exp(-s * ops.log1p(k / q)) for k in range(1, _TERMS + 1))
    end, scale = q + _TERMS, ops.select(q > 1, q, 1)
    # Where s is far above `end`, the corrections would overflow, and `last` is 0.
    ratio, step, corrections = at_most(s / end, 100), 1 / end, ops.zeros_like(q)
    for k, number in reversed(list(enumerate(BERNOULLI, 1))):
        growth = (ratio + (2 * k - 1) * step) * (ratio + 2 * k * step)
        corrections = corrections * growth + number / math.factorial(2 * k)
    total = last * (0.5 + ratio * corrections)
    for term in reversed(terms):
        total = total + term
    return (1 + total) / scale + last * (end / scale) / (s - 1)


def _continued(s: Value, q: Value, multiple: Formula) -> Value:
    """A `multiple` of zeta(s, q), which is given for positive q, for any q.

    The terms of a negative q are those from its distance to the integer above, up to -q.
    """
    is_pole, is_negative = (q <= 0) & ops.eq(q, ops.floor(q)), q < 0
    is_reflected = is_negative & ~is_pole
    left = ops.select(is_reflected, q, -0.5)
    own = multiple(ops.select(is_reflected, left - ops.floor(left), ops.select(is_pole, 1, q)))
    distance, is_odd = ops.ceil(left) - left, ops.eq(ops.rem(s, 2), 1)
    near, far = (negated_where(is_odd, multiple(y)) for y in (distance, 1 - left))
    # Where the parts overflow, the nearest pole decides. Halfway between two, they may cancel.
    nearest = ops.select(
        distance < 0.5, near, ops.select(is_odd & ops.eq(distance, 0.5), -far, own)
    )
    reflected = ops.select(ops.is_nan(total := own + near - far), nearest, total)
    reflected = ops.select(ops.eq(s, ops.floor(s)), reflected, np.nan)
    return ops.select(is_pole, np.inf, ops.select(is_reflected, reflected, own))


def _zeta(s: Value, q: Value, factor: Value | float = 1) -> Value:
    """Times a positive `factor`, which comes in before anything can underflow."""

    def positive(q: Value) -> Value:
        half = ops.pow_(q, ops.select(q > 1, 1 - s, -s) * 0.5)
        found = half * _relative_sum(s, q) * factor * half
        return ops.select(ops.eq(q, np.inf), 0, found)

    found = ops.select(s > 1, _continued(s, q, positive), np.nan)
    return ops.select(ops.eq(s, 1), np.inf, found)


def _polygamma(n: Value, x: Value) -> Value:
    """For an order of 1 or more."""
    factor = n / peak(n)  # n! is this times (n / e)**n.

    def positive(x: Value) -> Value:
        half = ops.pow_(n / math.e / x, n * 0.5)
        found = half * factor * _relative_sum(n + 1, x) * half / ops.select(x > 1, 1, x)
        return ops.select(ops.eq(x, np.inf), 0, found)

    found = negated_where(ops.eq(ops.rem(n, 2), 0), _continued(n + 1, x, positive))
    return ops.select((n >= 1) & ops.eq(n, ops.floor(n)), found, np.nan)


def _with_zeta_slope(x: Value, q: Value) -> Value:
    slope = ops.select(x >= 1, -_zeta(x + 1, q, at_most(x, 1e300)), np.nan)
    return without_derivative(ops.sloped(_zeta(x, q), (q, slope)), x=x)


def _with_polygamma_slope(a: Value, x: Value) -> Value:
    found = ops.select(ops.eq(a, 0), psi(x), _polygamma(a, x))
    return without_derivative(ops.sloped(found, (x, _polygamma(a + 1, x))), a=a)


@traceable
def zeta(x: ArrayLike, q: ArrayLike, name: str | None = None) -> Array:
    """The sum of (q + k)**-x over k from 0, for x above 1. It has a derivative only by q."""
    return in_double(_with_zeta_slope, x, q)


@traceable
def polygamma(a: ArrayLike, x: ArrayLike, name: str | None = None) -> Array:
    """Derivative number `a` of digamma. It has a derivative only by x."""
    return in_double(_with_polygamma_slope, a, x)
