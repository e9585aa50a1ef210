"""The error function, its complement, and their inverses."""

from __future__ import annotations

import math
from decimal import Decimal
from statistics import NormalDist

from edgewise.frontend.library.elementary import odd, split_at
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.math._approximation import at_most, fitted, magnitude
from edgewise.math._define import of_real

_ROOT_PI = math.sqrt(math.pi)

# After Shepherd and Laframboise (1981): (1 + 2x) exp(x^2) erfc(x) is nearly flat in x / (x + 3.75).
_BEND = 3.75
_ERFC_IS_ZERO = 28.0


def _flattened_erfc(t: float) -> float:
    x = _BEND * t / (1 - t)
    if x < 20:
        return (1 + 2 * x) * math.erfc(x) * float((Decimal(x) ** 2).exp())
    terms = (math.prod(range(1, 2 * k, 2)) / (-2 * x * x) ** k for k in range(12))
    return (1 + 2 * x) * math.fsum(terms) / (x * _ROOT_PI)


_erfc_factor = fitted(_flattened_erfc, 0, _ERFC_IS_ZERO / (_ERFC_IS_ZERO + _BEND))
_erf_over_x = fitted(lambda square: math.erf(math.sqrt(square)) / math.sqrt(square), 0, 1)


def _upper_tail(x: Value) -> Value:
    """erfc(x) from 0 on."""
    x = at_most(x, _ERFC_IS_ZERO)
    head = ops.floor(x * 64) * (1 / 64)  # Its square is exact, where exp would magnify x*x's error.
    factor = _erfc_factor(x / (x + _BEND)) / (1 + x + x)
    return ops.exp(-head * head) * (ops.exp((head - x) * (head + x)) * factor)


@odd
def _erf(x: Value) -> Value:
    return split_at(x, 1, lambda x: x * _erf_over_x(x * x), lambda x: 1 - _upper_tail(x))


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
