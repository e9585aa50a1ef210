"""Dawson's, the exponential, Fresnel's and Spence's integrals (DLMF, chapters 6, 7 and 25)."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from decimal import Decimal

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.frontend.numpy.elementwise.elementary import odd, split_at
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.math._approximation import (
    BERNOULLI,
    Formula,
    at_most,
    distance_from,
    fitted,
    magnitude,
    polynomial,
    power_series,
    times_exp,
)
from edgewise.math._bessel import decaying_integral
from edgewise.math._define import of_real


def _damped_sum(x: float, step: int) -> Decimal:
    """exp(-x) times the sum over k >= 1 of x**k / (k! (step * k + step - 1))."""
    exact, term, total = Decimal(x), Decimal(1), Decimal(0)
    for k in range(1, 200):
        term *= exact / k
        total += term / (step * k + step - 1)
    return total * (-exact).exp()


# From these on, a few terms of the asymptotic series reach double precision.
_DAWSON_FAR, _EI_FAR = 7, 44


def _dawson_over_x(square: float) -> Decimal:
    return _damped_sum(square, 2) + Decimal(-square).exp()


def _dawson_slope(square: float) -> float:
    return float(1 - 2 * Decimal(square) * _dawson_over_x(square))


_dawson_near = fitted(lambda s: float(_dawson_over_x(s)), 0, 4)
_dawson_middle = fitted(lambda r: float(_dawson_over_x(r**-2)) / r**2, 1 / _DAWSON_FAR, 1 / 2)
_dawson_slope_near = fitted(_dawson_slope, 0, 4)
_dawson_slope_middle = fitted(lambda r: _dawson_slope(r**-2) / r**2, 1 / _DAWSON_FAR, 1 / 2)
_DAWSON_SERIES = [math.prod(range(1, 2 * k, 2)) / 2 ** (k + 1) for k in range(24)]


def _beyond_two(x: Value, middle: Formula, series: list[float]) -> Value:
    return split_at(
        x, _DAWSON_FAR, lambda x: middle(1 / x), lambda x: polynomial(1 / x / x, series)
    )


@odd
def _dawsn(x: Value) -> Value:
    def beyond(x: Value) -> Value:
        return _beyond_two(x, _dawson_middle, _DAWSON_SERIES) / x

    return split_at(x, 2, lambda x: x * _dawson_near(x * x), beyond)


def _dawsn_slope(x: Value) -> Value:
    """1 - 2x dawsn(x), which would cancel."""

    def beyond(x: Value) -> Value:
        series = [-(2 * k + 1) * term for k, term in enumerate(_DAWSON_SERIES)]
        return _beyond_two(x, _dawson_slope_middle, series) / x / x

    return split_at(magnitude(x), 2, lambda x: _dawson_slope_near(x * x), beyond)


def _scaled_ei(r: float) -> float:
    x = 1 / r
    return x * (float(_damped_sum(x, 1)) + (np.euler_gamma + math.log(x)) * math.exp(-x))


_ei_middle = fitted(_scaled_ei, 1 / _EI_FAR, 1 / 6)
_EI_ROOT, _EI_IS_INFINITE = Decimal("0.37250741078136663446199186658011913"), 720


@functools.cache
def _ei_coefficient(power: int) -> float:
    """Of the power series of Ei(x) - log(x), less its value at the root, over x - root."""
    terms = (_EI_ROOT**j / (k * math.factorial(k)) for j, k in enumerate(range(power + 1, 60)))
    return float(sum(terms))


def _expint(x: Value) -> Value:
    def near(x: Value) -> Value:
        """Ei(x) - Ei(root), of which each part has the sign of the whole."""
        distance, inverse = distance_from(x, _EI_ROOT), float(1 / _EI_ROOT)
        logs = ops.select(x < 0.2, ops.log(x * inverse), ops.log1p(distance * inverse))
        return logs + distance * power_series(x, _ei_coefficient, 6)

    def far(x: Value) -> Value:
        terms = [math.factorial(k) / _EI_FAR**k for k in range(30)]
        return polynomial(_EI_FAR / x, terms)

    def beyond(x: Value) -> Value:
        x = at_most(x, _EI_IS_INFINITE)
        return times_exp(split_at(x, _EI_FAR, lambda x: _ei_middle(1 / x), far) / x, x)

    return split_at(x, 6, near, beyond)


def _expint_slope(x: Value) -> Value:
    x = at_most(x, _EI_IS_INFINITE)
    return ops.select(x < 0, np.nan, times_exp(1 / x, x))


_FRESNEL_SPLIT = 1.6


def _auxiliary(r: float) -> complex:
    """pi x (f - i g), for Fresnel's auxiliary functions, of r = 1 / x**2."""
    return decaying_integral(0, lambda t: 1 / (1 + 2j * t * r / math.pi))


_f = fitted(lambda r: _auxiliary(r).real, 0, _FRESNEL_SPLIT**-2)
_g = fitted(lambda r: -_auxiliary(r).imag / r, 0, _FRESNEL_SPLIT**-2)


def _without_waves(x: Value) -> Value:
    """Larger numbers are all even, so their phase is 0, and the waves are too small to see."""
    return at_most(x, 8 / float(dtypes.finfo(x.dtype).eps))


def _phase(x: Value) -> Value:
    """pi x**2 / 2, less whole turns, which are taken out before anything is rounded."""
    head = ops.floor(x)
    quarters = ops.rem(head, 2) + ops.rem(2 * head * (x - head), 4)
    return (ops.select(quarters < 2, quarters, quarters - 4) + (x - head) * (x - head)) * (
        math.pi / 2
    )


def _fresnel(x: Value, is_sine: bool) -> Value:
    def coefficient(k: int) -> float:
        return (-1) ** k / (math.factorial(2 * k + is_sine) * (4 * k + 2 * is_sine + 1))

    def near(x: Value) -> Value:
        phase = x * x * (math.pi / 2)
        total = x * power_series(phase * phase, coefficient, (_FRESNEL_SPLIT**2 * math.pi / 2) ** 2)
        return total * phase if is_sine else total

    def far(x: Value) -> Value:
        x = _without_waves(x)
        phase, r = _phase(x), 1 / (x * x)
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


def _spence_slope(x: Value) -> Value:
    """log(x) / (1 - x), by a series where that, or its own slope, would be near 0 / 0."""
    logs = ops.log(x)
    is_near = ops.abs_(logs) < 0.5
    u = ops.select(is_near, logs, 0)
    terms = [1, *(b / math.factorial(2 * k) for k, b in enumerate(BERNOULLI, 1))]
    far = ops.select(x < np.inf, logs, ops.sign(logs)) / ops.select(is_near, 1, 1 - x)
    return ops.select(is_near, u * 0.5 - polynomial(u * u, terms), far)


def _of_wave(name: str, wave: Formula) -> Callable[..., Array]:
    return of_real(
        f"fresnel_{name}",
        lambda x: _fresnel(x, name == "sin"),
        f"The integral of {name}(pi t**2 / 2) from 0 to x.",
        lambda x: wave(_phase(_without_waves(magnitude(x)))),
    )


dawsn = of_real(
    "dawsn", _dawsn, "exp(-x**2) times the integral of exp(t**2) from 0 to x.", _dawsn_slope
)
expint = of_real(
    "expint", _expint, "The exponential integral Ei. It is NaN below 0.", _expint_slope
)
fresnel_cos, fresnel_sin = _of_wave("cos", ops.cos), _of_wave("sin", ops.sin)
spence = of_real("spence", _spence, "The integral of log(t) / (1 - t) from 1 to x.", _spence_slope)
