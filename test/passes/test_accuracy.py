"""Elementary functions keep their digits in the ranges where XLA's or NumPy's own do not."""

import cmath
import math

import numpy as np
import pytest

import edgewise as ew

pytestmark = pytest.mark.share(9)


def assert_within_ulps(got, want, ulps):
    got = np.asarray(got)
    np.testing.assert_allclose(got, want, rtol=ulps * np.finfo(got.dtype).eps)


def test_log1p_of_negative_numbers(jit):
    x = np.linspace(-0.99, 0, 2000)
    assert_within_ulps(jit(ew.log1p)(x), list(map(math.log1p, x)), 3)


def test_complex_logarithms_inside_the_unit_circle(jit):
    z = np.linspace(0.6, 0.9, 1025).astype("float32").astype("float64") + 0.125j  # z - 1 is exact.
    for got in jit(lambda z, less_1: (ew.log(z), ew.log1p(less_1)))(z, z - 1):
        assert_within_ulps(got, list(map(cmath.log, z)), 6)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_log1p_near_zero(jit, dtype):
    z = np.array([1e-20, 3e-9 + 1e-9j, -1e-10 + 1e-12j], dtype)
    assert_within_ulps(jit(ew.log1p)(z), [x - x * x / 2 for x in z.tolist()], 4)


def test_complex_log1p_near_minus_one(jit):
    assert_within_ulps(jit(ew.log1p)(np.complex64([-1 + 1e-30j])), [cmath.log(1e-30j)], 4)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_sine_and_cosine_near_the_real_axis(jit, dtype):
    z = np.add.outer([1e-9, 1, -4], [1e-20j, -3e-8j, 0.01j, 0.99j, -1j, 20j]).astype(dtype).ravel()
    results = jit(lambda z: (ew.sin(z), ew.cos(z)))(z)
    for got, exact in zip(results, (cmath.sin, cmath.cos), strict=True):
        want = np.array(list(map(exact, z)))
        assert_within_ulps(got.real, want.real, 8)
        assert_within_ulps(got.imag, want.imag, 8)


def test_a_complex_power_whose_factors_overflow(jit):
    a, b = np.complex64([-19 + 2j, 0, 1, 2]), np.complex64([79 + 82j, 2 + 1j, 3j, 3])
    want = [(-19 + 2j) ** (79 + 82j), 0, 1, 8]
    assert_within_ulps(jit(lambda a, b: a**b)(a, b), want, 500)  # Its phase is 480 radians.


@pytest.mark.parametrize("backend", ["xla", "stablehlo", "iree"])
@pytest.mark.parametrize(("dtype", "far"), [("complex64", 1e25), ("complex128", 1e200)])
@pytest.mark.share(2)
def test_complex_numbers_of_any_size(jit, dtype, far):
    def functions(z, w, angles):
        return abs(z), np.sign(z), z / w, 1 / z, np.expm1(angles), np.tanh(angles)

    z = np.outer([far, 1, 1 / far], [3 + 4j, -4 + 3j, 2, -2j]).astype(dtype)
    angles = np.array([1 / far, 1e-9j, -1e-4 + 6.2832j, 1e-4 - 1.5708j, -50 + 1j, 3], dtype)
    args = z, z[:, ::-1], angles
    wanted = functions(*(x.astype(np.clongdouble) for x in args))
    for got, want in zip(jit(functions)(*args), wanted, strict=True):
        assert_within_ulps(got, want, 8)


@pytest.mark.parametrize("backend", ["xla", "stablehlo", "iree"])
def test_complex_zeros_and_infinities(jit):
    def functions(z, w):
        quotient = z / w
        return abs(z), quotient.real, quotient.imag, z ** np.zeros_like(w), z[:2] ** w[:2].imag

    parts = [0, 1, -math.inf, math.nan]
    z = np.complex64([complex(a, b) for a in parts for b in parts])
    args = np.repeat(z, len(z)), np.tile(z, len(z))
    with np.errstate(all="ignore"):
        wanted = functions(*args)
    for got, want in zip(jit(functions)(*args), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.share(2)
def test_complex_functions_are_finite_where_numpys_are(on_target):
    def run(z, exponents):
        return np.exp(z), np.sin(z), np.cos(z), z[:, None] ** exponents, z**-2, z**0.5

    parts = np.float32([0, 1, -2.5, 89, -110, np.inf, -np.inf, np.nan])
    z = np.stack(np.meshgrid(parts, parts), -1).view(np.complex64).ravel()
    exponents = np.complex64([0, 1, 2, -1, 3, 0.5, -2.5, 1j, 2 + 1j, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        wanted = run(z, exponents)
    for pair in zip(on_target(run)(z, exponents), wanted, strict=True):
        got, want = (np.where(np.isfinite(x), x, np.nan).astype(complex) for x in pair)
        np.testing.assert_allclose(got, want, 1e-5, 1e-37)
