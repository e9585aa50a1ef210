"""The logarithm of the gamma function, and its derivatives (DLMF, chapter 5)."""

from __future__ import annotations

import functools
import math
from decimal import Decimal

import numpy as np

from edgewise.frontend.numpy.elementwise.elementary import split_at
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.math._approximation import (
    BERNOULLI,
    distance_from,
    fitted,
    log1p_over,
    magnitude,
    polynomial,
)
from edgewise.math._define import of_real

_LARGE = 10
"""From here on, the asymptotic series reach double precision."""

STIRLING_FROM = 2.5
_STIRLING = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]

_DIGAMMA_ROOT = Decimal("1.4616321449683623412626595423257213")


@functools.cache
def _zeta_minus_one(s: int) -> float:
    """By the Euler-Maclaurin formula."""
    n = 20.0
    corrections = (
        b / math.factorial(2 * k) * math.prod(range(s, s + 2 * k - 1)) * n ** (1 - s - 2 * k)
        for k, b in enumerate(BERNOULLI, 1)
    )
    head = (float(k) ** -s for k in range(2, int(n)))
    return math.fsum([*head, n ** (1 - s) / (s - 1), n**-s / 2, *corrections])


def _lgamma_near_two(t: float) -> float:
    """lgamma(2 + t) / t, by its Taylor series."""
    terms = (-_zeta_minus_one(k) / k * (-t) ** (k - 1) for k in range(2, 32))
    return math.fsum([1, -np.euler_gamma, *terms])


_near_two = fitted(_lgamma_near_two, -0.5, 0.5)


def _by_recurrence(x: Value) -> Value:
    """Steps from x to near 2, which keeps the relative error small at the zeros 1 and 2."""
    n = ops.round_(x)
    t = x - n
    factors = ops.select(n < 1, t, 1) * ops.select(n < 2, t + 1, 1)
    for k in range(2, _LARGE):
        factors = factors * ops.select(n > k, t + k, 1)
    logs = ops.log(factors)
    return t * _near_two(t) + ops.select(n < 2, -logs, logs)


def _stirling(x: Value) -> Value:
    small = 1 / x
    rest = small * polynomial(small * small, _STIRLING) + (math.log(2 * math.pi) - 1) / 2
    return (x - 0.5) * (ops.log(x) - 1) + rest


def fraction(x: Value) -> Value:
    """x less the nearest integer."""
    return x - ops.round_(x)


def _angle(x: Value) -> Value:
    """pi times x's fraction. Where x is not negative, a harmless angle."""
    return ops.select(x < 0, fraction(x), 0.5) * math.pi


def log_gamma(x: Value) -> Value:
    size = magnitude(x)
    plain = split_at(size, _LARGE, _by_recurrence, _stirling)
    sine = ops.abs_(ops.sin(_angle(x)))
    reflected = math.log(math.pi) - ops.log(sine) - ops.log(ops.select(x < 0, size, 1)) - plain
    return ops.select((x < 0) & (x > -np.inf), reflected, plain)


def log_factorial(x: Value) -> Value:
    """lgamma(1 + x) from 0 to 2.5, without rounding that sum."""
    n = ops.round_(x)
    t = x - n
    step = ops.log1p(ops.select(n < 1, t, ops.select(n > 1, t + 1, 0)))
    return t * _near_two(t) + ops.select(n < 1, -step, step)


def _stirling_error(r: float) -> float:
    """That of Stirling's formula at 1/r, by its recurrence and then its asymptotic series."""
    x, count = 1 / r, 20
    steps = (
        (2 * (x + n) + 1) ** (-2 * k) / (2 * k + 1) for n in range(count) for k in range(1, 14)
    )
    tail = (term * (x + count) ** (1 - 2 * k) for k, term in enumerate(_STIRLING, 1))
    return math.fsum([*steps, *tail])


_fitted_error = fitted(_stirling_error, 0, 1 / STIRLING_FROM)


def stirling_error(x: Value) -> Value:
    """lgamma(x) less (x - 1/2) log(x) - x + log(2 pi) / 2, from `STIRLING_FROM` on."""
    return _fitted_error(1 / x)


def peak(x: Value) -> Value:
    """x**x exp(-x) / gamma(x), which is in range for each positive x, as its factors are not."""
    return split_at(
        x,
        STIRLING_FROM,
        lambda x: x * ops.exp(x * ops.log(x) - x - log_factorial(x)),
        lambda x: ops.sqrt(x * (0.5 / math.pi)) * ops.exp(-stirling_error(x)),
    )


def log_gamma_bend(x: Value, gap: Value) -> Value:
    """lgamma(x + gap) - lgamma(x) - gap * log(x), for an x of 10 or more.

    Stirling's series is subtracted term by term, so the error is small beside the gap.
    """
    u, v = 1 / x, 1 / (x + gap)
    total, divided = ops.zeros_like(x), ops.zeros_like(x)
    for term in reversed(_STIRLING):  # Horner's rule, for a difference.
        divided = divided * (v * v) + total
        total = total * (u * u) + term
    ratio = gap * u
    shrink = log1p_over(ratio)
    series = u * v * (total + v * (u + v) * divided)
    return gap * (shrink - 1 - series) + (gap - 0.5) * ratio * shrink


def _shift(x: Value) -> int:
    """The steps of the recurrence after which digamma's asymptotic series has x's precision."""
    return _LARGE if x.dtype == dtypes.f64 else 4


def digamma_rise(a: Value, b: Value, gap: Value) -> Value:
    """digamma(b) - digamma(a) for positive numbers, where gap = b - a is not far below 0.

    The recurrence and the asymptotic series are subtracted term by term, so nothing cancels.
    """
    shift = _shift(a)
    scale = ops.stop_gradient(ops.maximum(b, 1))  # Keeps the terms in range.
    start, step = b / scale, 1 / scale
    u, v = 1 / (a + shift), 1 / (b + shift)
    total, divided = ops.zeros_like(a), ops.zeros_like(a)
    for k, number in reversed(list(enumerate(BERNOULLI, 1))):  # Horner's rule, for a difference.
        total = total * (u * u) + number / (2 * k)
        divided = divided * (v * v) + total
    terms = (0.5 + (u + v) * divided) * u / (start + step * shift)
    for k in range(shift - 1, 0, -1):
        terms = terms + 1 / ((a + k) * (start + step * k))
    return gap / b / a + gap / scale * terms + ops.log1p(gap / (a + shift))


def mirrored(x: Value) -> Value:
    """Where the reflection formula takes a negative x."""
    return ops.select(x < 0, 1 - x, x)


def psi(x: Value) -> Value:
    positive, angle = mirrored(x), _angle(x)
    root = ops.splat(float(_DIGAMMA_ROOT), x.type)
    result = digamma_rise(root, positive, distance_from(positive, _DIGAMMA_ROOT))
    reflected = result - math.pi * ops.cos(angle) / ops.sin(angle)
    reflected = ops.select(ops.eq(angle, 0), np.nan, reflected)
    return ops.select(x < 0, reflected, ops.select(x < np.inf, result, x))


def log_less_digamma(x: Value) -> Value:
    """log(x) - digamma(x) for a positive x, also where those cancel."""

    def far(x: Value) -> Value:
        small, terms = 1 / x, [b / (2 * k) for k, b in enumerate(BERNOULLI, 1)]
        return small * (0.5 + small * polynomial(small * small, terms))

    return split_at(x, _LARGE, lambda x: ops.log(x) - psi(x), far)


def _trigamma(x: Value) -> Value:
    positive, shift = mirrored(x), _shift(x)
    small = 1 / (positive + shift)
    total = small * (1 + small * (0.5 + small * polynomial(small * small, BERNOULLI)))
    for k in reversed(range(shift)):
        small = 1 / (positive + k)
        total = total + small * small
    cosecant = math.pi / ops.sin(_angle(x))
    return ops.select(x < 0, cosecant * cosecant - total, total)


lgamma = of_real("lgamma", log_gamma, "log |gamma(x)|.", psi)
digamma = of_real(
    "digamma", psi, "The derivative of lgamma. It is NaN at negative integers.", _trigamma
)
