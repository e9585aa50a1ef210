"""Dawson's, the exponential, Fresnel's and Spence's integrals (DLMF, chapters 6, 7 and 25)."""

from __future__ import annotations

import math
from decimal import Decimal

import numpy as np

from edgewise.frontend.numpy.elementwise.elementary import odd, split_at
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.math._approximation import BERNOULLI, at_most, fitted, polynomial, power_series
from edgewise.math._bessel import decaying_integral
from edgewise.math._define import of_real


def _damped_sum(x: float, step: int) -> float:
    """exp(-x) times the sum over k >= 1 of x**k / (k! (step * k + step - 1))."""
    exact, term, total = Decimal(x), Decimal(1), Decimal(0)
    for k in range(1, 200):
        term *= exact / k
        total += term / (step * k + step - 1)
    return float(total * (-exact).exp())


# From these on, a few terms of the asymptotic series reach double precision.
_DAWSON_FAR, _EI_FAR = 7, 44


def _dawson_over_x(square: float) -> float:
    return _damped_sum(square, 2) + math.exp(-square)


_dawson_near = fitted(_dawson_over_x, 0, 4)
_dawson_middle = fitted(lambda r: _dawson_over_x(r**-2) / r**2, 1 / _DAWSON_FAR, 1 / 2)


@odd
def _dawsn(x: Value) -> Value:
    def far(x: Value) -> Value:
        r = 1 / x
        return r * polynomial(
            r * r, [math.prod(range(1, 2 * k, 2)) / 2 ** (k + 1) for k in range(20)]
        )

    def beyond(x: Value) -> Value:
        return split_at(x, _DAWSON_FAR, lambda x: _dawson_middle(1 / x) / x, far)

    return split_at(x, 2, lambda x: x * _dawson_near(x * x), beyond)


def _scaled_ei(r: float) -> float:
    x = 1 / r
    return x * (_damped_sum(x, 1) + (np.euler_gamma + math.log(x)) * math.exp(-x))


_ei_middle = fitted(_scaled_ei, 1 / _EI_FAR, 1 / 6)


def _expint(x: Value) -> Value:
    def near(x: Value) -> Value:
        rest = power_series(x, lambda k: 1 / ((k + 1) * math.factorial(k + 1)), 6)
        return np.euler_gamma + ops.log(x) + x * rest

    def far(x: Value) -> Value:
        terms = [math.factorial(k) / _EI_FAR**k for k in range(30)]
        return polynomial(_EI_FAR / x, terms)

    def beyond(x: Value) -> Value:
        x = at_most(x, 720)
        half = ops.exp(x * 0.5)  # exp(x) overflows before the result does.
        return split_at(x, _EI_FAR, lambda x: _ei_middle(1 / x), far) / x * half * half

    return split_at(x, 6, near, beyond)


_FRESNEL_SPLIT = 1.6


def _auxiliary(r: float) -> complex:
    """pi x (f - i g), for Fresnel's auxiliary functions, of r = 1 / x**2."""
    return decaying_integral(0, lambda t: 1 / (1 + 2j * t * r / math.pi))


_f = fitted(lambda r: _auxiliary(r).real, 0, _FRESNEL_SPLIT**-2)
_g = fitted(lambda r: -_auxiliary(r).imag / r, 0, _FRESNEL_SPLIT**-2)


def _fresnel(x: Value, is_sine: bool) -> Value:
    def coefficient(k: int) -> float:
        return (-1) ** k / (math.factorial(2 * k + is_sine) * (4 * k + 2 * is_sine + 1))

    def near(x: Value) -> Value:
        phase = x * x * (math.pi / 2)
        total = x * power_series(phase * phase, coefficient, (_FRESNEL_SPLIT**2 * math.pi / 2) ** 2)
        return total * phase if is_sine else total

    def far(x: Value) -> Value:
        x = at_most(x, 8 / float(dtypes.finfo(x.dtype).eps))  # The waves are too small to see.
        head = ops.floor(x)
        rest = ops.rem(head, 2) + ops.rem(2 * head * (x - head), 4) + (x - head) * (x - head)
        phase, r = rest * (math.pi / 2), 1 / (x * x)  # rest is x*x, less whole turns.
        sine, cosine, f, g = ops.sin(phase), ops.cos(phase), _f(r), _g(r) * r
        return 0.5 + (-f * cosine - g * sine if is_sine else f * sine - g * cosine) / (x * math.pi)

    return odd(lambda x: split_at(x, _FRESNEL_SPLIT, near, far))(x)


def _spence(x: Value) -> Value:
    """The dilogarithm of 1 - x. Inversion and reflection bring x between 1/2 and 2."""
    is_large = x > 2
    y = ops.select(is_large, 1 / ops.select(is_large, x, 1), x)
    is_small = y < 0.5
    is_tiny = y < 0.25  # Above that, XLA's float64 log1p can lose two digits.
    logs = ops.log(ops.select(is_small, 1 - y, y))
    u = -ops.select(is_tiny, ops.log1p(-ops.select(is_tiny, y, 0)), logs)
    terms = [1, *(b / math.factorial(2 * k + 1) for k, b in enumerate(BERNOULLI, 1))]
    series = u * polynomial(u * u, terms) - u * u * 0.25
    reflected = math.pi**2 / 6 + u * ops.log(ops.select(ops.eq(y, 0), 1, y)) - series
    found, logs = ops.select(is_small, reflected, series), ops.log(x)
    return ops.select(is_large, -found - logs * logs * 0.5, found)


dawsn = of_real("dawsn", _dawsn, "exp(-x**2) times the integral of exp(t**2) from 0 to x.")
expint = of_real("expint", _expint, "The exponential integral Ei. It is NaN below 0.")
fresnel_cos = of_real(
    "fresnel_cos", lambda x: _fresnel(x, False), "The integral of cos(pi t**2 / 2) from 0 to x."
)
fresnel_sin = of_real(
    "fresnel_sin", lambda x: _fresnel(x, True), "The integral of sin(pi t**2 / 2) from 0 to x."
)
spence = of_real("spence", _spence, "The integral of log(t) / (1 - t) from 1 to x.")
