"""Histograms have NumPy's edges, bit for bit, and so its counts."""

import numpy as np
import pytest

import edgewise as ew

pytestmark = pytest.mark.share(1)


def assert_same(got, want):
    for mine, theirs in zip(got, want, strict=True):
        if isinstance(theirs, tuple | list):
            assert_same(mine, theirs)
        else:
            np.testing.assert_array_equal(mine, theirs, strict=True)


def test_values_that_lie_on_edges(on_target):
    x = np.arange(-10, 7)
    assert_same(on_target(lambda x: np.histogram(x, 10))(x), np.histogram(x, 10))


def test_a_million_weights_in_one_bin(jit):
    x, weights = np.zeros(10**6, np.float32), np.full(10**6, 0.1, np.float32)
    assert jit(lambda x, w: np.histogram(x, 1, weights=w)[0])(x, weights).tolist() == [100_000]


def histograms(x, y, low, high):
    return [
        np.histogram(x, 10),
        np.histogram(x, 23),
        np.histogram(x, 30, (-0.9, 2.1)),
        np.histogram(x, 7, (0, 7)),
        np.histogram(x, 30, (low, high)),
        np.histogram(x, 5, (x.min(), 90.5)),
        np.histogram(x, [-1, 0.1, 0.1, 0.7, 3]),
        np.histogram(x, 6, weights=np.arange(len(x), dtype=np.int32)),
        np.histogram2d(x, y, (10, 3)),
        np.histogram2d(x, x, 6, [(-0.9, 2.1), (low, high)]),
        np.histogramdd(np.stack([x, x[::-1]], 1), (7, 10)),
        [np.digitize(x, np.linspace(low, high, 31)), np.histogram_bin_edges(x, 11)],
    ]


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint8", "float16", "float32", "float64"])
def test_edges_and_counts(on_target, dtype):
    rng, compiled = np.random.default_rng(0), on_target(histograms)
    for spread in (1, 8, 17, 23, 30, 70):
        x, y = rng.integers(0, spread, (2, 40)) - 9 * (dtype != "uint8")
        x = (x / 10 if "float" in dtype else x).astype(dtype)
        assert_same(compiled(x, y, -0.9, 2.1), histograms(x, y, -0.9, 2.1))


def lines(a, b):
    return [
        *(np.linspace(a, b, count) for count in (0, 1, 2, 11, 50)),
        np.linspace(a, b, 7, endpoint=False, retstep=True),
        np.linspace(a[0], b[0], 11),
        np.linspace(a[0], 0.7, 11),
        np.linspace(a, b, 13, dtype=np.int32),
    ]


@pytest.mark.parametrize("dtype", ["int32", "float16", "float32", "float64"])
def test_linspace(on_target, dtype):
    a, b = np.random.default_rng(0).uniform(-99, 99, (2, 9)).astype(dtype)
    compiled = on_target(lines)
    for ends in [(a, b), (a, np.append(b[:-1], a[-1]))]:
        assert_same(compiled(*ends), lines(*ends))


def test_a_range_too_narrow_for_its_bins_is_an_error(jit):
    with pytest.raises(ew.NumericsError, match="too narrow for 10 bins"):
        jit(np.histogram)(np.float32([1, 1 + 2**-22]))
