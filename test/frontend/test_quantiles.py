"""Quantiles pick NumPy's elements, and no intermediate spoils them."""

import functools

import numpy as np
import pytest

import edgewise as ew

pytestmark = pytest.mark.share(2)

PICKING = ["lower", "higher", "nearest", "inverted_cdf", "closest_observation"]
AVERAGING = ["linear", "midpoint", "averaged_inverted_cdf", "interpolated_inverted_cdf"]
METHODS = [*PICKING, *AVERAGING, "hazen", "weibull", "median_unbiased", "normal_unbiased"]


def assert_like_numpy(got, want):
    for method, mine, theirs in zip(METHODS, got, want, strict=True):
        rtol = 0 if method in PICKING else 4 * np.finfo(np.result_type(theirs, 1.0)).eps
        np.testing.assert_allclose(mine, theirs, rtol, err_msg=method, strict=True)


def test_a_traced_q_on_a_step(on_target):
    tenth = on_target(lambda x, q: np.quantile(x, q, method="inverted_cdf"))
    assert tenth(np.arange(10.0), 0.1) == 0


@pytest.mark.parametrize("name", ["quantile", "percentile", "nanquantile", "nanpercentile"])
@pytest.mark.parametrize("kind", [float, np.float32, np.float64])
def test_every_method_at_every_step(on_target, name, kind):
    def quantiles(x, q):
        return [getattr(np, name)(x, q, method=method) for method in METHODS]

    x = np.float32([1, 2, 3, 5, 8, 13, 21, 34, 55, 89] + [np.nan] * ("nan" in name))
    compiled = on_target(quantiles)
    for step in range(21):
        q = kind(step * 5 if "percent" in name else step / 20)
        assert_like_numpy(compiled(x, q), quantiles(x, q))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_infinities_and_overflow_spoil_nothing(on_target, dtype):
    def middles(x):
        found = [np.median(x, 1), np.nanmedian(x, 1), np.percentile(x, 50, 1)]
        return [*found, np.nanquantile(x, 0.5, 1), np.quantile(x, 0.5, 1, method="midpoint")]

    inf, top = np.inf, np.finfo(dtype).max
    odd = np.array([[2, 8, inf], [-inf, 8, inf], [-top, -top, top], [1, inf, inf]], dtype)
    even = np.array([[top, top], [-top, top], [inf, inf], [1, inf], [-inf, 1], [-inf, inf]], dtype)
    for got in on_target(middles)(odd):
        assert got.tolist() == [8, 8, -top, inf]
    for got in on_target(middles)(even):
        np.testing.assert_array_equal(got, [top, 0, inf, inf, -inf, np.nan])


def test_the_ends_of_every_method_beside_an_infinity(jit):
    ends = jit(lambda x: [np.quantile(x, [0.0, 1.0], method=method) for method in METHODS])
    assert np.array_equal(ends(np.array([2, 8, np.inf])), [[2, np.inf]] * len(METHODS))
    assert np.array_equal(ends(np.array([-np.inf, 2, 8])), [[-np.inf, 8]] * len(METHODS))


def test_integers_do_not_wrap(jit):
    x = np.int8([-128, 127])
    assert jit(lambda x: (np.median(x), np.quantile(x, 0.25)))(x) == (-0.5, -64.25)


def test_the_gradient_beside_an_infinity():
    assert ew.grad(lambda x: np.percentile(x, 50))(np.array([2, 8, np.inf])).tolist() == [0, 1, 0]
    assert ew.grad(lambda q: np.quantile(np.array([2.0, 8, 9]), q))(0.25) == 12


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_every_method_under_a_mask(on_target, dtype):
    def quantiles(x):
        return [np.quantile(x[x >= 0], 0.5, method=method) for method in METHODS]

    x = np.array([3, -1, 2**60 + 1, 7, -5, 1], dtype)
    assert_like_numpy(on_target(quantiles)(x), quantiles(x))


def test_masked_rows_with_nan(jit):
    def middles(x, kept):
        return np.median(x[kept], 0), np.nanmedian(x[kept]), np.nanpercentile(x[kept], [20, 50], 0)

    x, kept = np.array([[1, 2], [np.nan, 9], [4, np.nan], [6, 3]]), np.array([1, 0, 1, 1], bool)
    for got, want in zip(jit(middles)(x, kept), middles(x, kept), strict=True):
        np.testing.assert_allclose(got, want, 1e-15, strict=True)


def test_a_mask_that_keeps_nothing_is_an_error(jit):
    with pytest.raises(ew.ShapeError, match="it is empty"):
        jit(lambda x: np.quantile(x[x > 9], 0.5, method="lower"))(np.arange(3))


@pytest.mark.parametrize("name", ["quantile", "percentile", "nanquantile", "nanpercentile"])
def test_weights_pick_numpys_elements(jit, name):
    def weighted(x, q, w, tenths):
        f = functools.partial(getattr(np, name), method="inverted_cdf")
        return [
            f(x, q, weights=w),
            f(x, q[3], 0, weights=w > 0, keepdims=True),
            f(x, q.astype(np.float32), -1, weights=w / 3),
            f(x[0], q, weights=tenths),
            f(w, q, 1, weights=tenths if "nan" not in name else w + 1),
            f(x[2], 0, weights=w[2]),
            f(x[0][w[2] > 0], q, weights=tenths[w[2] > 0]),
        ]

    rng = np.random.default_rng(0)
    x, w = rng.permutation(120).reshape(3, 40).astype(np.float32), rng.integers(0, 3, (3, 40))
    w[0], w[2, x[2].argmin()], x[1, 1:], x[:, 5] = 1, 0, np.nan, [1.5, np.nan, 200]
    w[1, 0] = 1
    q = np.arange(41) / 40 * (100 if "percent" in name else 1)
    if "nan" not in name:
        x[1, 1:-1] = 0.5 - np.arange(38)
    given = x, q, w, np.full(40, 0.1)
    for got, want in zip(jit(weighted)(*given), weighted(*given), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_bad_weights_raise(jit):
    median = jit(lambda x, w, m="inverted_cdf": np.quantile(x, 0.5, method=m, weights=w))
    for bad in [1, -1], [0, 0], [1, np.nan], [1, np.inf]:
        with pytest.raises(ew.NumericsError, match="weight"):
            median(np.ones(2), np.array(bad, float))
    with pytest.raises(ValueError, match="no weights for 'linear'"):
        median(np.ones(2), np.ones(2), "linear")
    with pytest.raises(ValueError, match="cannot weigh"):
        median(np.ones(2), np.ones(3))
    with pytest.raises(TypeError, match="needs an axis"):
        median(np.ones((2, 2)), np.ones(2))
