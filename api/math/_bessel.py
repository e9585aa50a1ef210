"""Bessel functions of orders 0 and 1 (DLMF, chapter 10)."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.frontend.numpy.elementwise.elementary import odd, split_at
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.math._approximation import (
    Formula,
    at_most,
    fitted,
    magnitude,
    power_series,
    times_exp,
)
from edgewise.math._define import of_real

# Where each kind changes from its form for small x to that for large x.
_I_SPLIT, _J_SPLIT, _K_SPLIT = 8, 4, 1
_I_IS_INFINITE = 720.0


def _scaled_i(order: int, x: float, *, slope: bool = False) -> float:
    """exp(-x) I(x) or its slope, by the trapezoid rule on Poisson's integral over half a turn."""
    count = max(32, math.ceil(4 * math.pi * math.sqrt(x)))
    angles = (np.arange(min(count, 64)) + 0.5) * (math.pi / count)  # Later ones add nothing.
    rates = 2 * np.sin(angles / 2) ** 2
    heights = np.exp(-x * rates) * np.sin(angles) ** (2 * order)
    return math.fsum(heights * (order - rates * x**order if slope else x**order)) / count


def decaying_integral(power: int, integrand: Callable[[float], complex]) -> complex:
    """The mean of `integrand(u*u)` under the weight `u**power * exp(-u*u)`, for an even power."""
    squares = [((k + 0.5) / 8) ** 2 for k in range(56)]
    weights = [math.exp(-t) * t ** (power // 2) for t in squares]
    terms = [w * complex(integrand(t)) for w, t in zip(weights, squares, strict=True)]
    total = complex(math.fsum(x.real for x in terms), math.fsum(x.imag for x in terms))
    return total / math.fsum(weights)


def _envelope(order: int, reciprocal: complex) -> complex:
    """sqrt(2z / pi) exp(z) K(z), of 1/z. At z = -ix, it is Hankel's P(x) + i Q(x)."""
    return decaying_integral(
        2 * order, lambda t: cmath.sqrt(1 + t * reciprocal / 2) ** (2 * order - 1)
    )


def _envelope_slope(order: int, reciprocal: float) -> float:
    """-x**1.5 sqrt(2 / pi) times the slope of exp(x) K(x), of 1/x."""

    def integrand(t: float) -> float:
        s = t * reciprocal / 2
        return (0.5 + order * s) * math.pow(1 + s, order - 1.5)

    return decaying_integral(2 * order, integrand).real


def _harmonic(k: int) -> float:
    return math.fsum(1 / n for n in range(1, k + 1))


def _grown(scaled: Formula, x: Value) -> Value:
    x = at_most(x, _I_IS_INFINITE)
    return times_exp(scaled(x), x)


class _Order:
    def __init__(self, order: int) -> None:
        self._order = order
        scaled, slope = partial(_scaled_i, order), partial(_scaled_i, order, slope=True)
        # A fit's error is absolute, so powers of 1 + x flatten what is fitted.
        self._i_near = fitted(lambda x: scaled(x) * (1 + x) * (1 + 1 / x) ** order, 0, _I_SPLIT)
        self._i_far = fitted(lambda r: scaled(1 / r) / r**0.5, 0, 1 / _I_SPLIT)
        self._i_slope_near = fitted(lambda x: slope(x) * (1 + x) ** 2, 0, _I_SPLIT)
        self._i_slope_far = fitted(lambda r: slope(1 / r) / r**1.5, 0, 1 / _I_SPLIT)
        self._k_slope_far = fitted(partial(_envelope_slope, order), 0, 1 / _K_SPLIT)
        self._k_far = fitted(lambda r: _envelope(order, r).real, 0, 1 / _K_SPLIT)
        self._p = fitted(lambda r: _envelope(order, 1j * r).real, 0, 1 / _J_SPLIT)
        self._q = fitted(lambda r: _envelope(order, 1j * r).imag / r, 0, 1 / _J_SPLIT)

    def _symmetric(self, formula: Formula, x: Value) -> Value:
        return odd(formula)(x) if self._order else formula(magnitude(x))

    def _series(self, x: Value, sign: int, weight: Callable[[int], float] = lambda k: 1) -> Value:
        """The series of I, or for sign -1 of J, with a weight on each term."""
        total = self._even_series(x, sign, weight)
        return total * x * 0.5 if self._order else total

    def _even_series(self, x: Value, sign: int, weight: Callable[[int], float]) -> Value:
        def coefficient(k: int) -> float:
            return weight(k) / (math.factorial(k) * math.factorial(k + self._order))

        reach = (_K_SPLIT if sign > 0 else _J_SPLIT) ** 2 / 4
        return power_series(x * x * (sign / 4), coefficient, reach)

    def _logarithmic(self, x: Value, sign: int) -> Value:
        """What the series of K and Y share: K is this up to its sign, and Y is 2/pi times it."""
        rest = self._series(x, sign, lambda k: (_harmonic(k) + _harmonic(k + self._order)) / 2)
        logs = ops.log(ops.select(ops.eq(x, 0), 1, x) if self._order else x)
        total = (logs + (np.euler_gamma - math.log(2))) * self._series(x, sign) - rest
        return total + sign / ops.abs_(x) if self._order else total

    def _scaled_i(self, x: Value) -> Value:
        def near(x: Value) -> Value:
            total = self._i_near(x) / (1 + x)
            return total * (x / (1 + x)) if self._order else total

        return split_at(x, _I_SPLIT, near, lambda x: self._i_far(1 / x) / ops.sqrt(x))

    def ie(self, x: Value) -> Value:
        return self._symmetric(self._scaled_i, x)

    def _scaled_i_slope(self, x: Value) -> Value:
        return split_at(
            x,
            _I_SPLIT,
            lambda x: self._i_slope_near(x) / ((1 + x) * (1 + x)),
            lambda x: self._i_slope_far(1 / x) / ops.sqrt(x) / x,
        )

    def ie_slope(self, x: Value) -> Value:
        slope = self._scaled_i_slope(magnitude(x))
        return slope if self._order else slope * ops.sign(x)  # At the kink it is 0, as for abs.

    def i(self, x: Value) -> Value:
        return self._symmetric(partial(_grown, self._scaled_i), x)

    def i_slope(self, x: Value) -> Value:
        if not self._order:
            return _ORDERS[1].i(x)
        return _grown(lambda x: self._scaled_i(x) + self._scaled_i_slope(x), magnitude(x))

    def _k_near(self, x: Value) -> Value:
        return self._logarithmic(x, 1) * (1 if self._order else -1)

    def _scaled_k_far(self, x: Value) -> Value:
        return self._k_far(1 / x) * math.sqrt(math.pi / 2) / ops.sqrt(x)

    def k(self, x: Value) -> Value:
        return split_at(x, _K_SPLIT, self._k_near, lambda x: self._scaled_k_far(x) * ops.exp(-x))

    def ke(self, x: Value) -> Value:
        return split_at(x, _K_SPLIT, lambda x: self._k_near(x) * ops.exp(x), self._scaled_k_far)

    def _k_slope_near(self, x: Value) -> Value:
        first = _ORDERS[1]._k_near(x)
        return -_ORDERS[0]._k_near(x) - first / x if self._order else -first

    def _scaled_k_slope_far(self, x: Value) -> Value:
        return self._k_slope_far(1 / x) * -math.sqrt(math.pi / 2) / ops.sqrt(x) / x

    def k_slope(self, x: Value) -> Value:
        def far(x: Value) -> Value:
            return (self._scaled_k_slope_far(x) - self._scaled_k_far(x)) * ops.exp(-x)

        return split_at(x, _K_SPLIT, self._k_slope_near, far)

    def ke_slope(self, x: Value) -> Value:
        def near(x: Value) -> Value:
            return (self._k_slope_near(x) + self._k_near(x)) * ops.exp(x)

        return split_at(x, _K_SPLIT, near, self._scaled_k_slope_far)

    def _wave(self, x: Value, quarters: int) -> Value:
        """J for large x, delayed by quarter turns. The phase is never added to x, and rounded."""
        finite = ops.select(x < np.inf, x, 0)
        sine, cosine = ops.sin(finite), ops.cos(finite)
        along, across = cosine + sine, sine - cosine
        for _ in range(self._order + quarters):
            along, across = across, -along
        r = 1 / x
        return (self._p(r) * along - self._q(r) * r * across) * math.pi**-0.5 / ops.sqrt(x)

    def j(self, x: Value) -> Value:
        near, far = partial(self._series, sign=-1), partial(self._wave, quarters=0)
        return self._symmetric(lambda x: split_at(x, _J_SPLIT, near, far), x)

    def j_slope(self, x: Value) -> Value:
        if not self._order:
            return -_ORDERS[1].j(x)
        return split_at(
            magnitude(x),
            _J_SPLIT,
            lambda x: self._even_series(x, -1, lambda k: k + 0.5),
            lambda x: _ORDERS[0]._wave(x, 0) - self._wave(x, 0) / x,
        )

    def y(self, x: Value) -> Value:
        far = partial(self._wave, quarters=1)
        return split_at(x, _J_SPLIT, lambda x: self._logarithmic(x, -1) * (2 / math.pi), far)

    def y_slope(self, x: Value) -> Value:
        first = _ORDERS[1].y(x)
        return _ORDERS[0].y(x) - first / x if self._order else -first


_ORDERS = _Order(0), _Order(1)


def _both_orders(kind: str, doc: str) -> list[Callable[..., Array]]:
    return [
        of_real(
            f"bessel_{kind[0]}{n}{kind[1:]}",
            getattr(order, kind),
            doc.format(n=n),
            getattr(order, f"{kind}_slope"),
        )
        for n, order in enumerate(_ORDERS)
    ]


bessel_i0, bessel_i1 = _both_orders("i", "The modified Bessel function I of order {n}.")
bessel_i0e, bessel_i1e = _both_orders("ie", "exp(-|x|) * bessel_i{n}(x).")
bessel_k0, bessel_k1 = _both_orders("k", "The modified Bessel function K of order {n}.")
bessel_k0e, bessel_k1e = _both_orders("ke", "exp(x) * bessel_k{n}(x).")
bessel_j0, bessel_j1 = _both_orders("j", "The Bessel function J of order {n}.")
bessel_y0, bessel_y1 = _both_orders("y", "The Bessel function Y of order {n}.")
