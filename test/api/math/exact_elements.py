"""The elementwise functions of ew.math, each with its value and its slopes in mpmath."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np


class Exact(NamedTuple):
    """Near its zeros, the error of a wave is measured against its height: `floors` at x."""

    value: Callable
    slope: Callable
    low: float = -np.inf
    high: float = np.inf
    around: tuple = ()
    floors: Callable = lambda x: (0, 0)


def gaussian(x):
    return 2 / mp.sqrt(mp.pi) * mp.exp(-x * x)


def erfc(x):
    return mp.erfc(max(min(x, 40), -40))


@functools.cache
def erfcinv(q):
    if q > 0.01:
        return mp.erfinv(1 - q) if q < 1.99 else -erfcinv(2 - q)
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / q), mp.sqrt(-mp.log(q)))


def dawsn(x):
    return x * mp.hyp1f1(1, 1.5, -x * x)


def with_digits(fn):
    """For a formula that cancels, or takes the sine of x, or of its square."""

    def precise(x):
        with mp.workprec(mp.mp.prec + 2 * max(mp.mag(x), 0)):
            return fn(x)

    return precise


def unless_pole(fn):
    return lambda x: None if x <= 0 and mp.isint(x) else fn(x)


def trigamma(x):
    return mp.psi(1, x) if x > 0 else (mp.pi / mp.sinpi(x)) ** 2 - mp.psi(1, 1 - x)


def digamma(x):
    return mp.psi(0, x) if x > 0 else mp.psi(0, 1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)


def digamma_floor(x):
    return mp.log(2 - x) if x < 0 else 0


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def spence(x):
    if x > 2:
        return -spence(1 / x) - mp.log(x) ** 2 / 2
    if x < 0.5:
        return mp.pi**2 / 6 - mp.log(x) * mp.log1p(-x) - mp.polylog(2, x)
    return mp.polylog(2, 1 - x) if x < 1.5 else -mp.polylog(2, 1 - 1 / x) - mp.log(x) ** 2 / 2


def fresnel(integral, wave):
    def value(x):
        return integral(x) if abs(x) < 1e25 else mp.sign(x) / 2

    return Exact(
        value, lambda x: wave(x * x / 2), around=(1.6, 3), floors=lambda x: (0, abs(x) > 0.9)
    )


def bessel(fn, lower_sign, upper_sign, order, rate=None, **fields):
    """The recurrence for the slope has these signs. `rate(x)` is that of an exponential factor."""
    fn = functools.cache(fn)

    def scaled(formula):
        return with_digits(lambda x: formula(x) * mp.exp(rate(x) * x)) if rate else formula

    def slope(x):
        plain = lower_sign * fn(0, x) - fn(1, x) / x if order else upper_sign * fn(1, x)
        return plain + (rate(x) * fn(order, x) if rate else 0)

    return Exact(scaled(lambda x: fn(order, x)), scaled(slope), around=(1, 4, 8), **fields)


def wave_floors(x):
    return [(abs(x) > 0.7) / mp.sqrt(1 + abs(x))] * 2


EXACT = {
    "erf": Exact(lambda x: mp.erf(max(min(x, 40), -40)), gaussian, around=(1, 6, 9, 26)),
    "erfc": Exact(erfc, lambda x: -gaussian(x), around=(1, 9, 26)),
    "erfinv": Exact(mp.erfinv, lambda y: 1 / gaussian(mp.erfinv(y)), -1, 1, (-1, 0.84, 1)),
    "erfcinv": Exact(erfcinv, lambda q: -1 / gaussian(erfcinv(q)), 0, 2, (0.16, 1, 2)),
    "ndtri": Exact(
        lambda p: -mp.sqrt(2) * erfcinv(2 * p),
        lambda p: mp.sqrt(8) / gaussian(erfcinv(2 * p)),
        0,
        1,
        (0.5, 1),
    ),
    "lgamma": Exact(
        unless_pole(lambda x: mp.re(mp.loggamma(x))),
        unless_pole(digamma),
        around=(-3, -1, 1, 1.4616321449683623, 2, 10),
        floors=lambda x: (-20 < x < -2, digamma_floor(x)),
    ),
    "digamma": Exact(
        unless_pole(digamma),
        unless_pole(trigamma),
        around=(-3, -1, 1.4616321449683623),
        floors=lambda x: (digamma_floor(x), 0),
    ),
    "dawsn": Exact(
        dawsn,
        with_digits(lambda x: 1 - 2 * x * dawsn(x)),
        around=(0.9241388730045918, 2, 7),
        floors=lambda x: (0, 0.2 * (0.7 < abs(x) < 1.2)),
    ),
    "expint": Exact(
        mp.ei, lambda x: mp.exp(x) / x, 0, around=(0.2, 0.3725074107813666, 6, 44, 93, 716)
    ),
    "fresnel_cos": fresnel(mp.fresnelc, mp.cospi),
    "fresnel_sin": fresnel(mp.fresnels, mp.sinpi),
    "spence": Exact(spence, lambda x: -1 if x == 1 else mp.log(x) / (1 - x), 0, around=(0.5, 1, 2)),
    "softplus": Exact(lambda x: max(x, 0) + mp.log1p(mp.exp(-abs(x))), sigmoid),
    "log_sigmoid": Exact(lambda x: min(x, 0) - mp.log1p(mp.exp(-abs(x))), lambda x: sigmoid(-x)),
    "softsign": Exact(lambda x: x / (1 + abs(x)), lambda x: (1 + abs(x)) ** -2),
    "rsqrt": Exact(lambda x: x**-0.5, lambda x: -(x**-1.5) / 2, 0),
    "sigmoid": Exact(sigmoid, lambda x: sigmoid(x) * sigmoid(-x)),
    "reciprocal_no_nan": Exact(lambda x: 1 / x, lambda x: -(x**-2)),
    "reciprocal": Exact(lambda x: 1 / x, lambda x: -(x**-2)),
    "abs": Exact(abs, mp.sign),
    "negative": Exact(lambda x: -x, lambda x: -1),
    "conj": Exact(lambda x: x, lambda x: 1),
    "real": Exact(lambda x: x, lambda x: 1),
    "square": Exact(lambda x: x * x, lambda x: 2 * x),
    "sqrt": Exact(mp.sqrt, lambda x: x**-0.5 / 2, 0),
    "exp": Exact(mp.exp, mp.exp, around=(88, 709)),
    "expm1": Exact(mp.expm1, mp.exp, around=(88, 709)),
    "log": Exact(mp.log, lambda x: 1 / x, 0, around=(1,)),
    "log1p": Exact(mp.log1p, lambda x: 1 / (1 + x), -1, around=(-1,)),
    "sin": Exact(mp.sin, mp.cos, around=(np.pi,)),
    "cos": Exact(mp.cos, lambda x: -mp.sin(x), around=(np.pi / 2,)),
    "tan": Exact(mp.tan, lambda x: mp.sec(x) ** 2, around=(np.pi / 2,)),
    "sinh": Exact(mp.sinh, mp.cosh, around=(89, 710)),
    "cosh": Exact(mp.cosh, mp.sinh, around=(89, 710)),
    "tanh": Exact(mp.tanh, lambda x: mp.sech(x) ** 2),
    "asin": Exact(mp.asin, lambda x: (1 - x * x) ** -0.5, -1, 1, (-1, 1)),
    "acos": Exact(mp.acos, lambda x: -((1 - x * x) ** -0.5), -1, 1, (-1, 1)),
    "atan": Exact(mp.atan, lambda x: 1 / (1 + x * x)),
    "asinh": Exact(mp.asinh, lambda x: (1 + x * x) ** -0.5),
    "acosh": Exact(mp.acosh, lambda x: (x * x - 1) ** -0.5, 1, around=(1,)),
    "atanh": Exact(mp.atanh, lambda x: 1 / (1 - x * x), -1, 1, (-1, 1)),
    "angle": Exact(mp.arg, lambda x: 0),
}
for n in range(2):
    EXACT[f"bessel_i{n}"] = bessel(mp.besseli, 1, 1, n)._replace(around=(8, 91, 713))
    EXACT[f"bessel_i{n}e"] = bessel(mp.besseli, 1, 1, n, lambda x: -mp.sign(x))
    EXACT[f"bessel_j{n}"] = bessel(mp.besselj, 1, -1, n, floors=wave_floors)
    EXACT[f"bessel_y{n}"] = bessel(mp.bessely, 1, -1, n, low=0, floors=wave_floors)
    EXACT[f"bessel_k{n}"] = bessel(mp.besselk, -1, -1, n, low=0)
    EXACT[f"bessel_k{n}e"] = bessel(mp.besselk, -1, -1, n, lambda x: 1, low=0)
EXACT["bessel_i1e"] = EXACT["bessel_i1e"]._replace(floors=lambda x: (0, 0.05 * (1 < abs(x) < 3)))


def where_y_is_above(low, *formulas):
    return [lambda x, y, f=f: f(x, y) if y > low else None for f in formulas]


QUOTIENT = (lambda x, y: x / y, lambda x, y: 1 / y, lambda x, y: -x / y**2)
PRODUCT = (lambda x, y: x * y, lambda x, y: y, lambda x, y: x)


def remainder(x, y):
    with mp.workprec(2200):
        return x - mp.floor(x / y) * y


def power(x, y):
    """None also where it is far out of every type's range."""
    return x**y if x > 0 and abs(y * mp.log(x)) < 2000 else None


def choice(sign):
    """The slope is shared at a tie."""
    return (
        lambda x, y: sign * max(sign * x, sign * y),
        lambda x, y: (1 + sign * mp.sign(x - y)) / 2,
        lambda x, y: (1 - sign * mp.sign(x - y)) / 2,
    )


REMAINDER = (remainder, lambda x, y: 1, lambda x, y: -mp.floor(x / y))
OF_TWO = {
    "add": (lambda x, y: x + y, lambda x, y: 1, lambda x, y: 1),
    "subtract": (lambda x, y: x - y, lambda x, y: 1, lambda x, y: -1),
    "multiply": PRODUCT,
    "divide": QUOTIENT,
    "truediv": QUOTIENT,
    "mod": REMAINDER,
    "floormod": REMAINDER,
    "maximum": choice(1),
    "minimum": choice(-1),
    "atan2": (mp.atan2, lambda y, x: x / (x * x + y * y), lambda y, x: -y / (x * x + y * y)),
    "pow": (
        power,
        lambda x, y: power(x, y) and power(x, y) * y / x,
        lambda x, y: power(x, y) and power(x, y) * mp.log(x),
    ),
    "xlogy": where_y_is_above(0, lambda x, y: x * mp.log(y), lambda x, y: mp.log(y), QUOTIENT[0]),
    "xlog1py": where_y_is_above(
        -1, lambda x, y: x * mp.log1p(y), lambda x, y: mp.log1p(y), lambda x, y: x / (1 + y)
    ),
    "xdivy": QUOTIENT,
    "divide_no_nan": QUOTIENT,
    "multiply_no_nan": PRODUCT,
    "scalar_mul": PRODUCT,
    "squared_difference": (
        lambda x, y: (x - y) ** 2,
        lambda x, y: 2 * (x - y),
        lambda x, y: 2 * (y - x),
    ),
}
