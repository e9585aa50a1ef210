"""The logarithm of the beta function of any number of elements, however their sizes differ.

It is the sum of lgamma over the elements, less lgamma of their total, but those terms cancel. So
each is measured against the *peak*, the element of the largest magnitude.
"""

from __future__ import annotations

import math

from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.elementwise.floats import is_finite
from edgewise.frontend.numpy.slopes import sloped_reduction
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.rules import check_axes
from edgewise.math._define import of_real
from edgewise.math._gamma import (
    STIRLING_FROM,
    digamma_rise,
    fraction,
    log_gamma,
    mirrored,
    stirling_error,
)

_LARGE = STIRLING_FROM
"""From this magnitude on, lgamma(x) is taken as (x - 1/2) log|x| - x + `_remainder`."""


def _remainder(x: Value, part: Value) -> Value:
    """For a negative x it holds the sine of the reflection formula, of x's fraction `part`."""
    error = stirling_error(ops.abs_(x))
    reflected = -error - ops.log(2 * ops.abs_(ops.sin(part * math.pi)))
    return ops.select(x < 0, reflected, error) + math.log(2 * math.pi) / 2


def _rise(a: Value, b: Value, gap: Value, b_part: Value, gap_part: Value) -> Value:
    """digamma(b) - digamma(a), for any signs. The parts are fractions of b and of gap = b - a."""
    low, high = mirrored(a), mirrored(b)
    gap = ops.select(ops.ne(a < 0, b < 0), high - low, ops.select(a < 0, -gap, gap))
    falls = gap < 0
    low, high = ops.select(falls, high, low), ops.select(falls, low, high)
    rise = digamma_rise(low, high, ops.select(falls, -gap, gap))
    # The cotangents of the reflection formula are 0 at a fraction of 1/2.
    first, second = ops.select(a < 0, fraction(a), 0.5), ops.select(b < 0, b_part, 0.5)
    is_close = (a < 0) & (b < 0) & (ops.abs_(gap_part) < 0.25) & (ops.abs_(second - first) < 0.5)
    apart = ops.select(is_close, gap_part, second - first)
    cotangents = ops.sin(apart * math.pi) / ops.sin(first * math.pi) / ops.sin(second * math.pi)
    return ops.select(falls, -rise, rise) + cotangents * math.pi


class _Rows:
    """Vectors along the last axis, each as its peak and its other elements."""

    def __init__(self, x: Value) -> None:
        self._x, self._axes = x, check_axes("lbeta", x.type, [-1])
        sizes = ops.abs_(ops.stop_gradient(x))
        largest = self._each(value(reductions.max(Tracer(sizes), -1, initial=0)))
        places = ops.iota(axis=x.rank - 1, shape=x.shape, dtype=dtypes.i64)
        candidates = ops.select(ops.eq(sizes, largest), places, -1)
        place = value(reductions.max(Tracer(candidates), -1, initial=-1))
        self._is_peak = ops.eq(places, self._each(place))
        self._peak = ops.sum_(ops.select(self._is_peak, x, 0), axes=self._axes)
        self._rest = self._sum_of_others(x)
        self._total = self._peak + self._rest
        self._rest_part = fraction(self._sum_of_others(fraction(x)))
        self._total_part = fraction(fraction(self._peak) + self._rest_part)

    def _each(self, of_row: Value) -> Value:
        return ops.unreduce(of_row, self._x.shape, self._axes)

    def _sum_of_others(self, terms: Value) -> Value:
        return ops.sum_(ops.select(self._is_peak, 0, terms), axes=self._axes)

    def lbeta(self) -> Value:
        """With x * `tilt` taken from each lgamma(x), which leaves the whole as it is."""
        x, peak, rest, total = self._x, self._peak, self._rest, self._total
        size, sizes = ops.abs_(peak), ops.abs_(x)
        tilt = ops.select(size < _LARGE, 0, ops.log(size) - 1)
        large = _remainder(x, fraction(x)) - ops.log(sizes) * 0.5
        large = large - x * ops.log(self._each(size) / sizes)
        terms = ops.select(sizes < _LARGE, log_gamma(x) - x * self._each(tilt), large)
        own = ops.sum_(ops.select(self._is_peak, terms, 0), axes=self._axes)
        apart = own - (log_gamma(total) - total * tilt)

        ratio = rest / peak
        growth = ops.select(ratio < -0.5, ops.log(ops.abs_(total) / size), ops.log1p(ratio))
        is_slight = ops.abs_(ratio) < float(dtypes.finfo(x.dtype).eps)  # It may have underflowed.
        paired = _remainder(peak, fraction(peak)) - _remainder(total, self._total_part)
        paired = paired - ops.select(is_slight, rest, (peak - 0.5) * growth) - rest * growth
        found = ops.select((size < _LARGE) | (ops.abs_(total) < _LARGE), apart, paired)
        return self._sum_of_others(terms) + found

    def gradient(self) -> Value:
        """digamma(x) - digamma(total), in two steps that meet at the peak."""
        x, peak, total = self._x, self._each(self._peak), self._total
        part = fraction(peak)
        to_peak = _rise(x, peak, peak - x, part, part - fraction(x))
        # Between the smallest numbers the gap is subnormal, and digamma is -1/x.
        to_peak = ops.select(ops.abs_(peak) < 2.0**-60, 1 / x - 1 / peak, to_peak)
        # Only the gap matters where the total overflows.
        total = ops.select(is_finite(total), total, float(dtypes.finfo(x.dtype).max))
        beyond = _rise(self._peak, total, self._rest, self._total_part, self._rest_part)
        return -(ops.select(self._is_peak, 0, to_peak) + self._each(beyond))


def _lbeta(x: Value) -> Value:
    rows = _Rows(x)
    return sloped_reduction(rows.lbeta(), (x.rank - 1,), (x, rows.gradient()))


lbeta = of_real("lbeta", _lbeta, "log |beta(x)|, of the vectors along the last axis.")
