"""Elementary functions keep their digits in the ranges where XLA's or NumPy's own do not."""

import cmath
import math

import numpy as np
import pytest

import edgewise as ew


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
