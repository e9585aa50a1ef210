"""The error function, its complement, and their inverses."""

from __future__ import annotations

import functools
import math
from decimal import Decimal
from statistics import NormalDist

import numpy as np

from edgewise.frontend.numpy.elementwise.elementary import split_at
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.math._approximation import at_most, fitted, magnitude, polynomial
from edgewise.math._define import of_real

_ROOT_PI = math.sqrt(math.pi)

# After Shepherd and Laframboise (1981): (1 + 2x) exp(x^2) erfc(x) is nearly flat in x / (x + 3.75).
_BEND = 3.75
_ERF_IS_ONE, _ERFC_IS_ZERO = 6, 28.0


def _flattened_erfc(t: float) -> float:
    x = _BEND * t / (1 - t)
    if x < 20:
        return (1 + 2 * x) * math.erfc(x) * float((Decimal(x) ** 2).exp())
    terms = (math.prod(range(1, 2 * k, 2)) / (-2 * x * x) ** k for k in range(12))
    return (1 + 2 * x) * math.fsum(terms) / (x * _ROOT_PI)


_erfc_factor = fitted(_flattened_erfc, 0, _ERFC_IS_ZERO / (_ERFC_IS_ZERO + _BEND))


def _upper_tail(x: Value) -> Value:
    """erfc(x) from 0 on."""
    x = at_most(x, _ERFC_IS_ZERO)
    head = ops.floor(x * 64) * (1 / 64)  # Its square is exact, where exp would magnify x*x's error.
    factor = _erfc_factor(x / (x + _BEND)) / (1 + x + x)
    return ops.exp(-head * head) * (ops.exp((head - x) * (head + x)) * factor)


def _erf_series(terms: int) -> list[float]:
    """The Taylor series of erf(x) / x, in x squared."""
    scale = 2 / _ROOT_PI
    return [scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(terms)]


@functools.cache
def _erf_tail(degree: int) -> list[float]:
    """erfc(x) * exp(x * x) from 1 to 6, as a polynomial in t = 1.2 - 2.4 / x."""

    def scaled(t: np.ndarray) -> np.ndarray:
        return np.array([math.erfc(x) * math.exp(x * x) for x in 2.4 / (1.2 - t)])

    # The fit starts before x = 1, as its slope is least accurate at the ends.
    fit = np.polynomial.Chebyshev.interpolate(scaled, degree, domain=(-1.8, 0.8))
    return [float(c) for c in fit.convert(kind=np.polynomial.Polynomial).coef]


def _erf(x: Value) -> Value:
    """Without `_upper_tail`, whose relative accuracy it has no use for and `gelu` would pay for."""
    terms, degree = (19, 26) if x.dtype == dtypes.f64 else (11, 10)
    # Each side sees only numbers that it can take, so that neither spoils the gradient.
    is_large = ops.abs_(x) >= 1
    small = ops.select(is_large, 0, x)
    large = ops.clip(ops.select(is_large, ops.abs_(x), 1), 1, 30)
    t = 1.2 - 2.4 / ops.clip(large, 1, _ERF_IS_ONE)
    far = 1 - ops.exp(-large * large) * polynomial(t, _erf_tail(degree))
    near = small * polynomial(small * small, _erf_series(terms))
    return ops.select(is_large, ops.select(x < 0, -far, far), near)


def _erfc(x: Value) -> Value:
    tail = _upper_tail(magnitude(x))
    return ops.select(x < 0, 2 - tail, tail)


# After Giles (2011): erfinv(y) / y is smooth in w = -log(1 - y^2).
_CENTRE, _FARTHEST = 6.25, 708.0


def _inverse_over_y(w: float) -> float:
    y = math.sqrt(-math.expm1(-w))
    x = -NormalDist().inv_cdf(math.exp(-w) / (1 + y) / 2) / math.sqrt(2)
    if y < 0.5:  # A step of Newton's method restores the digits that 1 - y has lost.
        x -= (math.erf(x) - y) * math.exp(x * x) * _ROOT_PI / 2
    return x / y


_central = fitted(_inverse_over_y, 0, _CENTRE)
_outer = fitted(
    lambda s: _inverse_over_y(math.exp(s)) / math.exp(s / 2), math.log(_CENTRE), math.log(_FARTHEST)
)


def _inverse(y: Value, w: Value) -> Value:
    def outer(w: Value) -> Value:
        return ops.sqrt(w) * _outer(ops.log(at_most(w, _FARTHEST)))

    return y * split_at(w, _CENTRE, _central, outer)


def _erfcinv(q: Value) -> Value:
    return _inverse(1 - q, -ops.log(q * (2 - q)))


erf = of_real("erf", _erf, "The error function.")
erfc = of_real("erfc", _erfc, "1 - erf(x), without cancellation.")
erfinv = of_real(
    "erfinv", lambda y: _inverse(y, -ops.log((1 - y) * (1 + y))), "The inverse of erf."
)
erfcinv = of_real("erfcinv", _erfcinv, "The inverse of erfc.")
ndtri = of_real(
    "ndtri",
    lambda p: 0 - _erfcinv(p + p) * math.sqrt(2),
    "The quantile function of the standard normal distribution.",
)
