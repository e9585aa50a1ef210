"""Builds approximations of smooth functions.

There are no tables of coefficients. Each polynomial is interpolated, when it is first used, from a
slow Python function that follows the definition.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from edgewise.frontend.numpy.elementwise.elementary import split_at
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value

Formula = Callable[[Value], Value]

BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
"""B2, B4, B6 and so on."""

_NODES = 96


def fitted(function: Callable[[float], float], low: float, high: float) -> Formula:
    """The Chebyshev series of `function` on an interval, cut off at each type's precision."""

    @functools.cache
    def series() -> list[float]:
        odd = 2 * np.arange(_NODES) + 1
        # Reducing the angles as integers keeps their cosines exact to the last digit.
        turns = np.outer(np.arange(_NODES), odd) % (4 * _NODES)
        cosines = np.sin((np.abs(turns - 2 * _NODES) - _NODES) * (math.pi / 2 / _NODES))
        samples = [function(float(low + (high - low) * (1 + t) / 2)) for t in cosines[1]]
        return [
            math.fsum(row * samples) * (2 if k else 1) / _NODES for k, row in enumerate(cosines)
        ]

    def formula(x: Value) -> Value:
        terms = series()
        floor = float(dtypes.finfo(x.dtype).eps) / 4 * max(map(abs, terms))
        count = next(k for k in range(2, _NODES) if max(map(abs, terms[k : k + 3])) < floor)
        t = x * (2 / (high - low)) - (high + low) / (high - low)
        twice, last, before = t + t, ops.splat(terms[count - 1], x.type), ops.zeros_like(x)
        for term in terms[count - 2 : 0 : -1]:  # Clenshaw's recurrence.
            last, before = ops.multiply_add(twice, last, term - before), last
        return ops.multiply_add(t, last, -before) + terms[0]

    return formula


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The coefficients start with the constant one."""
    total = ops.splat(coefficients[-1], x.type)
    for coefficient in coefficients[-2::-1]:
        total = ops.multiply_add(total, x, coefficient)
    return total


def power_series(x: Value, coefficient: Callable[[int], float], reach: float) -> Value:
    """The terms that matter in x's type for |x| up to `reach`."""
    sizes = [abs(coefficient(k)) * reach**k for k in range(40)]
    floor = float(dtypes.finfo(x.dtype).eps) / 16 * next(size for size in sizes if size)
    count = max(k for k, size in enumerate(sizes) if size > floor) + 1
    return polynomial(x, [coefficient(k) for k in range(count)])


def distance_from(x: Value, root: Decimal) -> Value:
    """x - root, to every digit even where x is the float nearest to it."""
    head = float(x.dtype.type(root))
    return x - head - float(root - Decimal(head))


def times_exp(factor: Value, x: Value) -> Value:
    """factor * exp(x), also where exp(x) alone is out of range."""
    half = ops.exp(x * 0.5)
    return factor * half * half


def log1p_over(x: Value) -> Value:
    """log1p(x) / x for an x that is not negative, and may have underflowed."""
    return split_at(x, 2.0**-30, lambda x: 1 - x * 0.5, lambda x: ops.log1p(x) / x)


def at_most(x: Value, limit: float) -> Value:
    return ops.select(x > limit, limit, x)


def magnitude(x: Value) -> Value:
    """|x| with a slope at 0, so that an even function keeps its second derivative there."""
    return ops.select(x < 0, -x, x)
