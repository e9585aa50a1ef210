"""Programs that XLA's own simplifier gets wrong, unless a workaround spells them out."""

import numpy as np
import pytest
from oracles import assert_same

import edgewise as ew


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_nan_is_not_at_least_zero(jit, dtype):
    def compare(x):
        never_negative = abs(x), x * x, ew.exp(x), ew.relu(x), ew.minimum(abs(x), 3)
        return [(y >= 0, ew.less_equal(0, y)) for y in never_negative]

    assert_same(jit(compare)(np.array([np.nan, -2, 0], dtype)), [[[False, True, True]] * 2] * 5)


@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_an_abs_or_a_square_that_overflows_is_negative(jit, dtype):
    def use(x):
        return [(y < 0, y >= 0, y // 4, abs(y)) for y in (abs(x), x * x)]

    x = np.array([np.iinfo(dtype).min, 12, -5, 46341 if dtype == "int32" else 0], dtype)
    assert_same(jit(use)(x), use(x))


def test_bools_are_clipped_in_a_loop(jit):
    def step(total, x):
        return total + ew.clip(x > total, False, True), None

    counted = jit(lambda xs: ew.scan(step, ew.zeros(2, "int32"), xs)[0])
    assert_same(counted(np.int32([[5, 0], [5, 1], [1, 1]])), np.int32([2, 1]))


def test_a_divisor_that_turns_out_to_be_constant(jit):
    divide = jit(lambda x, n: x / (n * 0 + 41).astype("float32"))
    assert_same(divide(np.float32([41, 82]), np.int32([1, 2])), np.float32([1, 2]))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_root_stays_on_its_side_of_the_cut(jit, dtype):
    below = -np.finfo(dtype).smallest_subnormal
    z = np.array([complex(-4, 0.0), complex(-4, -0.0), complex(-4, below), complex(4, -0.0)], dtype)
    assert_same(jit(np.sqrt)(z).imag, np.array([2, -2, -2, -0.0], z.real.dtype))


def test_a_subnormal_does_not_cross_the_cut_of_a_logarithm(jit):
    z = np.array([-4 + 5e-324j, -4 - 5e-324j] * 8)
    for y in jit(lambda z: (np.log(z), np.log1p(z), z**0.5))(z):
        assert np.sign(np.asarray(y).imag).tolist() == [1, -1] * 8
