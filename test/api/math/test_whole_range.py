"""Elementwise functions and their derivatives against mpmath, over each float type's range."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo
from sweeps import assert_accurate, whole_range

import edgewise as ew

DTYPES = [np.float16, bfloat16, np.float32, np.float64]
COUNT = 40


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
    "reciprocal_no_nan": Exact(lambda x: 1 / x, lambda x: -(x**-2)),
}
for n in range(2):
    EXACT[f"bessel_i{n}"] = bessel(mp.besseli, 1, 1, n)._replace(around=(8, 91, 713))
    EXACT[f"bessel_i{n}e"] = bessel(mp.besseli, 1, 1, n, lambda x: -mp.sign(x))
    EXACT[f"bessel_j{n}"] = bessel(mp.besselj, 1, -1, n, floors=wave_floors)
    EXACT[f"bessel_y{n}"] = bessel(mp.bessely, 1, -1, n, low=0, floors=wave_floors)
    EXACT[f"bessel_k{n}"] = bessel(mp.besselk, -1, -1, n, low=0)
    EXACT[f"bessel_k{n}e"] = bessel(mp.besselk, -1, -1, n, lambda x: 1, low=0)
EXACT["bessel_i1e"] = EXACT["bessel_i1e"]._replace(floors=lambda x: (0, 0.05 * (1 < abs(x) < 3)))


def function(name):
    return getattr(ew.math.special if name in ew.math.special.__all__ else ew.math, name)


def slope_of(fn, argnums=0):
    return ew.grad(lambda *xs: fn(*xs).sum(), argnums)


def inside(name, x):
    return x[(x.astype(float) > EXACT[name].low) & (x.astype(float) < EXACT[name].high)]


def worst_error(got, wants, floors, x):
    """In epsilons, with its place, of the results that are representable."""
    info, worst = finfo(got.dtype), (0.0, None)
    for mine, want, floor, at in zip(got.astype(float).tolist(), wants, floors, x, strict=True):
        if want is not None and abs(want) < float(info.max) * (1 - 8 * float(info.eps)):
            error = abs(mine - want) - float(info.tiny)  # A subnormal may be flushed.
            error = float(error / (abs(want) + floor + float(info.tiny)) / float(info.eps))
            worst = max(worst, (np.nan_to_num(error, nan=np.inf), at), key=lambda pair: pair[0])
    return worst


def worst_errors(name, dtype, jits):
    exact, fn = EXACT[name], function(name)
    x = inside(name, whole_range(dtype, COUNT, exact.around))
    points = list(map(mp.mpf, x.astype(float).tolist()))
    with mp.workdps(40):
        wants = [list(map(formula, points)) for formula in (exact.value, exact.slope)]
        floors = list(zip(*map(exact.floors, points), strict=True))
        return [
            worst_error(got, *rest, x)
            for jit in jits
            for got, *rest in zip(jit(lambda x: (fn(x), slope_of(fn)(x)))(x), wants, floors, strict=True)
        ]


BACKENDS = [functools.partial(ew.jit, backend=name) for name in ("xla", "reference")]


@pytest.mark.share(2)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", EXACT)
def test_value_and_slope(name, dtype):
    limit = 1 if finfo(dtype).bits == 16 else 16
    errors = worst_errors(name, dtype, BACKENDS)
    assert all(error <= limit for error, _ in errors), errors


# They include the points where a function changes from one formula to the next.
ORDINARY = np.array([0.125, 0.5, 0.9, 1, 1.5, 1.6, 2, 2.5, 4, 6, 7, 8, 10, 11])
SMOOTH_AT_ZERO = set(EXACT) - {"lgamma", "digamma", "reciprocal_no_nan", "softsign"}


@pytest.mark.share(3)
@pytest.mark.parametrize("name", EXACT)
def test_second_derivative(name, on_reference):
    x = np.concatenate([ORDINARY, -ORDINARY - 0.25])
    has_zero = name in SMOOTH_AT_ZERO and name not in ("bessel_i0e", "bessel_i1e")
    x = inside(name, np.append(x, [0] * has_zero))
    with mp.workdps(40):
        h, slope = mp.mpf(2) ** -40, EXACT[name].slope
        want = [float((slope(v + h) - slope(v - h)) / (2 * h)) for v in map(mp.mpf, x.tolist())]
    got = slope_of(slope_of(function(name)))(x)
    np.testing.assert_allclose(got, want, rtol=1e-11, atol=1e-12)


@pytest.mark.share(4)
@pytest.mark.parametrize("name", EXACT)
def test_slope_is_a_number_at_an_infinity_that_has_a_finite_value(name, on_reference):
    x = np.array([-np.inf, np.inf], np.float32)
    is_finite = np.isfinite(function(name)(x))
    assert np.isfinite(slope_of(function(name))(x)[is_finite]).all()


def where_y_is_above(low, *formulas):
    return [lambda x, y, f=f: f(x, y) if y > low else None for f in formulas]


QUOTIENT = (lambda x, y: x / y, lambda x, y: 1 / y, lambda x, y: -x / y**2)
OF_TWO = {
    "xlogy": where_y_is_above(0, lambda x, y: x * mp.log(y), lambda x, y: mp.log(y), QUOTIENT[0]),
    "xlog1py": where_y_is_above(
        -1, lambda x, y: x * mp.log1p(y), lambda x, y: mp.log1p(y), lambda x, y: x / (1 + y)
    ),
    "xdivy": QUOTIENT,
    "divide_no_nan": QUOTIENT,
    "multiply_no_nan": (lambda x, y: x * y, lambda x, y: y, lambda x, y: x),
    "squared_difference": (
        lambda x, y: (x - y) ** 2,
        lambda x, y: 2 * (x - y),
        lambda x, y: 2 * (y - x),
    ),
}


@pytest.mark.share(2)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OF_TWO)
def test_functions_of_two(name, dtype, jit):
    fn, (value, *slopes) = function(name), OF_TWO[name]
    x = np.append(whole_range(dtype, 8), dtype(0))
    x, y = np.meshgrid(x, whole_range(dtype, 12, around=(-1, 1)))
    result, gradients = jit(lambda x, y: (fn(x, y), slope_of(fn, (0, 1))(x, y)))(x, y)
    assert_accurate(result, value, x, y, ulps=4)
    kept = np.isfinite(result)
    for got, slope in zip(gradients, slopes, strict=True):
        assert_accurate(got[kept], slope, x[kept], y[kept], ulps=4)


def test_a_zero_factor_keeps_the_mixed_second_derivative(on_reference):
    for name, want in {"xlogy": 1 / 2, "xlog1py": 1 / 3, "xdivy": -1 / 4}.items():
        for first, second in [(0, 1), (1, 0)]:
            mixed = ew.grad(ew.grad(function(name), first), second)
            assert mixed(np.float64(0), np.float64(2)) == pytest.approx(want)
