"""The logarithms of the gamma and beta functions, and digamma (DLMF, chapter 5)."""

from __future__ import annotations

import functools
import math

import numpy as np

from edgewise.frontend.numpy.elementwise.elementary import split_at
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.ir.ops.rules import check_axes
from edgewise.math._approximation import BERNOULLI, fitted, magnitude, polynomial
from edgewise.math._define import of_real

_LARGE = 10
"""From here on, the asymptotic series reach double precision."""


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
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]
    small = 1 / x
    rest = small * polynomial(small * small, terms) + (math.log(2 * math.pi) - 1) / 2
    return (x - 0.5) * (ops.log(x) - 1) + rest


def _angle(x: Value) -> Value:
    """pi times x's distance from the nearest integer. Where x is not negative, a harmless angle."""
    return ops.select(x < 0, x - ops.round_(x), 0.5) * math.pi


def _lgamma(x: Value) -> Value:
    size = magnitude(x)
    plain = split_at(size, _LARGE, _by_recurrence, _stirling)
    sine = ops.abs_(ops.sin(_angle(x))) * (1 / math.pi)
    reflected = -ops.log(sine) - ops.log(ops.select(x < 0, size, 1)) - plain
    return ops.select((x < 0) & (x > -np.inf), reflected, plain)


def _digamma(x: Value) -> Value:
    positive = ops.select(x < 0, 1 - x, x)
    large = positive + _LARGE
    small = 1 / large
    square = small * small
    terms = [b / (2 * k) for k, b in enumerate(BERNOULLI, 1)]
    steps = small * 0.5 + square * polynomial(square, terms)
    for k in reversed(range(_LARGE)):
        steps = steps + 1 / (positive + k if k else positive)
    result, angle = ops.log(large) - steps, _angle(x)
    reflected = result - math.pi * ops.cos(angle) / ops.sin(angle)
    return ops.select(x < 0, ops.select(ops.eq(angle, 0), np.nan, reflected), result)


def _lbeta(x: Value) -> Value:
    last = check_axes("lbeta", x.type, [-1])
    return ops.sum_(_lgamma(x), axes=last) - _lgamma(ops.sum_(x, axes=last))


lgamma = of_real("lgamma", _lgamma, "log |gamma(x)|.")
digamma = of_real("digamma", _digamma, "The derivative of lgamma. It is NaN at negative integers.")
lbeta = of_real("lbeta", _lbeta, "log |beta(x)|, of the vectors along the last axis.")
