"""What the incomplete gamma and beta functions share: each is a tail of a distribution.

Near the origin, a tail is a power series. Elsewhere it is an integral in the logarithm of the
variable (for beta, its logit), in which the density is log-concave. So one rule of quadrature,
scaled to the width of the tail, serves for parameters of every size, and at one cost. Continued
fractions would take more steps as the parameters grow. All of this is in float64.
"""

from __future__ import annotations

import functools
import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.math._approximation import Formula, power_series

SERIES_UP_TO = 2
"""The largest exponent of x for which the series is used."""

TINY, HUGE = float(np.finfo(float).tiny), float(np.finfo(float).max)

_NODES = 40
_DEPTH = 40
"""An integral ends where its integrand is down to exp(-_DEPTH)."""


class Tails(NamedTuple):
    """The probabilities below x and above it, each to its own last digits."""

    lower: Value
    upper: Value
    density: Value

    @classmethod
    def of_one(cls, is_upper: Value, tail: Value, density: Value) -> Tails:
        rest = 1 - tail
        return cls(ops.select(is_upper, rest, tail), ops.select(is_upper, tail, rest), density)

    def where(self, pred: Value, other: Tails) -> Tails:
        return Tails(*(ops.select(pred, x, y) for x, y in zip(self, other, strict=True)))

    def or_limit(self, is_inside: Value, is_valid: Value, is_all_below: Value) -> Tails:
        """Where `is_inside` fails, all of the mass is on one side of x, or the answer is NaN."""
        zero = ops.select(is_valid, ops.zeros_like(self.lower), np.nan)
        return self.where(is_inside, Tails.of_one(is_all_below, zero, zero))


def series(a: Value, ratio: Formula, count: int) -> tuple[Value, Value]:
    """The sums of t(n) / (a + n) and of t(n) n / (a + n)**2, where t(n) = ratio(n) t(n - 1)."""

    def step(term: Value, total: Value, other: Value, n: Value) -> list[Value]:
        n = ops.spread(n, a.shape, [])
        term, inverse = term * ratio(n), 1 / (a + n)
        return [term, total + term * inverse, other + term * inverse * (n * inverse)]

    start = [ops.splat(number, a.type) for number in (1, 0, 0)]
    _, total, other = ops.build_scan(step, start, [ops.literal(np.arange(1.0, count + 1))], count)
    return total, other


def log_ratio(m: Value, a: Value, gap: Value) -> Value:
    """log(m / a), where gap is m - a. A ratio that is out of range counts as the nearest one."""
    is_near = ops.abs_(gap) < a * 0.5
    far = ops.log(ops.clip(ops.select(is_near, a, m) / a, TINY, HUGE))
    return ops.select(is_near, ops.log1p(ops.select(is_near, gap, 0) / a), far)


def deviance(m: Value, a: Value, gap: Value) -> Value:
    """gap - a log(m / a): how far the logarithm of m**a exp(-m) is below its peak at a."""
    v = gap * 0.5 / (a * 0.5 + m * 0.5)  # log(m / a) is 2 atanh(v).
    rest = power_series(v * v, lambda k: 2 / (2 * k + 3), 0.25) * v * v
    return ops.select(ops.abs_(v) < 0.5, v * (gap - a * rest), gap - a * log_ratio(m, a, gap))


def exp_bend(u: Value) -> Value:
    """(exp(u) - 1 - u) / u**2."""
    is_near = ops.abs_(u) < 1
    far = ops.select(is_near, 1, u)
    near = power_series(u, lambda k: 1 / math.factorial(k + 2), 1)
    return ops.select(is_near, near, (ops.exp(far) - 1 - far) / (far * far))


@functools.cache
def _gauss_legendre() -> np.ndarray:
    """Nodes and weights from 0 to 1. NumPy's lack the last digits, which Newton's method adds."""
    rule = []
    for x in map(Decimal, np.polynomial.legendre.leggauss(_NODES)[0].tolist()):
        for _ in range(2):
            before, last = Decimal(1), x
            for k in range(1, _NODES):
                before, last = last, ((2 * k + 1) * x * last - k * before) / (k + 1)
            slope = _NODES * (before - x * last) / (1 - x * x)
            x -= last / slope
        rule.append([(1 + x) / 2, 1 / ((1 - x * x) * slope * slope)])
    return np.array(rule, float).T


def _reach(fall: Formula, rate: Value, curvature: Value) -> Value:
    """Where `fall` has just passed `_DEPTH`, by bisection around what its first terms suggest."""

    def halve(high: Value, factor: Value) -> list[Value]:
        middle = high * ops.spread(factor, high.shape, [])
        return [ops.select(fall(middle) < _DEPTH, high, middle)]

    guess = 1 / ops.maximum(rate / _DEPTH, ops.sqrt(curvature / (2 * _DEPTH)))
    factors = 32.0 ** -(0.5 ** np.arange(1, 7))
    (found,) = ops.build_scan(halve, [guess * 8], [ops.literal(factors)], len(factors))
    return ops.stop_gradient(found)


def integral(rate: Value, curvature: Value, bend: Formula) -> tuple[Value, Value]:
    """That of exp(-rate s - curvature s**2 bend(s)) over s > 0, and the mean of s under it."""

    def fall(s: Value) -> Value:
        return (rate + curvature * s * bend(s)) * s

    def add(total: Value, moment: Value, *row: Value) -> list[Value]:
        node, weight = (ops.spread(x, rate.shape, []) for x in row)
        term = weight * ops.exp(-fall(node * reach))
        return [total + term, moment + term * node]

    reach, zero = _reach(fall, rate, curvature), ops.zeros_like(rate)
    rule = [ops.literal(row.copy()) for row in _gauss_legendre()]
    total, moment = ops.build_scan(add, [zero, zero], rule, _NODES)
    return total * reach, moment / total * reach
