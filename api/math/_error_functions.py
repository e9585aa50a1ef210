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
from edgewise.math._approximation import Formula, at_most, fitted, magnitude, polynomial, times_exp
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


def _scaled_erfc(x: Value) -> Value:
    """exp(x^2) erfc(x), from 0 up to where erfc is 0."""
    return _erfc_factor(x / (x + _BEND)) / (1 + x + x)


def _damped(x: Value, factor: Formula) -> Value:
    """exp(-x^2) factor(|x|)."""
    x = at_most(magnitude(x), _ERFC_IS_ZERO)
    head = ops.floor(x * 64) * (1 / 64)  # Its square is exact, where exp would magnify x*x's error.
    return times_exp(ops.exp((head - x) * (head + x)) * factor(x), -head * head)


def _erf_slope(x: Value) -> Value:
    return _damped(x, lambda x: ops.splat(2 / _ROOT_PI, x.type))


def _erf_series(terms: int) -> list[float]:
    """The Taylor series of erf(x) / x, in x squared."""
    scale = 2 / _ROOT_PI
    return [scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(terms)]


@functools.cache
def _erf_tail(degree: int) -> list[float]:
    """erfc(x) * exp(x * x) from 1 to 6, as a polynomial in t = 1.2 - 2.4 / x."""

    def scaled(t: np.ndarray) -> np.ndarray:
        return np.array([math.erfc(x) * math.exp(x * x) for x in 2.4 / (1.2 - t)])

    fit = np.polynomial.Chebyshev.interpolate(scaled, degree, domain=(-1.8, 0.8))
    return [float(c) for c in fit.convert(kind=np.polynomial.Polynomial).coef]


def _erf(x: Value) -> Value:
    """Without `_erfc`, whose relative accuracy it has no use for and `gelu` would pay for."""
    terms, degree = (19, 26) if x.dtype == dtypes.f64 else (11, 10)
    large = ops.clip(ops.abs_(x), 1, _ERF_IS_ONE)
    t = 1.2 - 2.4 / large
    far = 1 - ops.exp(-large * large) * polynomial(t, _erf_tail(degree))
    near = x * polynomial(x * x, _erf_series(terms))
    return ops.select(ops.abs_(x) >= 1, ops.select(x < 0, -far, far), near)


def _erfc(x: Value) -> Value:
    tail = _damped(x, _scaled_erfc)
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


def _inverse_slope(x: Value, tail: Value, scale: float) -> Value:
    """`scale` times that of erfinv where it gives x, and erfc(|x|) is `tail`."""
    size, scale = at_most(magnitude(x), _ERFC_IS_ZERO), scale * _ROOT_PI / 2
    # Far out, exp would magnify the error of x.
    return ops.select(
        size < 1, ops.exp(at_most(size * size, 1)) * scale, _scaled_erfc(size) * scale / tail
    )


def _erfinv(y: Value) -> Value:
    x = _inverse(y, -ops.log((1 - y) * (1 + y)))
    return ops.sloped(x, (y, _inverse_slope(x, 1 - magnitude(y), 1)))


def _erfcinv(p: Value, stretch: float = 1, scale: float = 1) -> Value:
    """scale * erfcinv(stretch * p)."""
    q = p * stretch
    x = _inverse(1 - q, -ops.log(q * (2 - q)))
    slope = _inverse_slope(x, ops.select(q < 1, q, 2 - q), -scale * stretch)
    return ops.sloped(ops.select(ops.eq(x, 0), 0, x * scale), (p, slope))


erf = of_real("erf", _erf, "The error function.", _erf_slope)
erfc = of_real("erfc", _erfc, "1 - erf(x), without cancellation.", lambda x: -_erf_slope(x))
erfinv = of_real("erfinv", _erfinv, "The inverse of erf.")
erfcinv = of_real("erfcinv", _erfcinv, "The inverse of erfc.")
ndtri = of_real(
    "ndtri",
    lambda p: _erfcinv(p, 2, -math.sqrt(2)),
    "The quantile function of the standard normal distribution.",
)
