"""The functions of ew.math that sum, against NumPy in a wider type."""

import numpy as np
import pytest
from scipy import special

import edgewise as ew

tf, COUNT = ew.math, 10**7
pytestmark = pytest.mark.share(1)


def logsumexp(x):
    return np.log(np.exp(x).sum())


def norm(x):
    return np.sqrt(np.square(x).sum())


def lbeta(x):
    return special.gammaln(x.astype(float)).sum() - special.gammaln(float(x.sum()))


def ids(x):
    return (x < 0).astype(np.int32)


SUMS = {
    "reduce_sum": (tf.reduce_sum, np.sum),
    "reduce_mean": (tf.reduce_mean, np.mean),
    "reduce_variance": (tf.reduce_variance, np.var),
    "reduce_std": (tf.reduce_std, np.std),
    "reduce_logsumexp": (tf.reduce_logsumexp, logsumexp),
    "reduce_euclidean_norm": (tf.reduce_euclidean_norm, norm),
    "l2_normalize": (lambda x: tf.l2_normalize(x)[-1], lambda x: x[-1] / norm(x)),
    "softmax": (lambda x: tf.softmax(x)[-1], lambda x: np.exp(x[-1]) / np.exp(x).sum()),
    "log_softmax": (lambda x: tf.log_softmax(x)[-1], lambda x: x[-1] - logsumexp(x)),
    "lbeta": (tf.lbeta, lbeta),
    "zero_fraction": (lambda x: tf.zero_fraction(x > 0.2), lambda x: np.mean(x <= 0.2)),
    "cumulative_logsumexp": (lambda x: tf.cumulative_logsumexp(x)[-1], logsumexp),
    "segment_sum": (lambda x: tf.segment_sum(x, np.zeros(COUNT, np.int32)), np.sum),
    "segment_mean": (lambda x: tf.segment_mean(x, np.zeros(COUNT, np.int32)), np.mean),
    "unsorted_segment_sum": (lambda x: tf.unsorted_segment_sum(x, ids(x), 1), np.sum),
    "unsorted_segment_mean": (lambda x: tf.unsorted_segment_mean(x, ids(x), 1), np.mean),
    "unsorted_segment_sqrt_n": (
        lambda x: tf.unsorted_segment_sqrt_n(x, ids(x), 1),
        lambda x: x.sum() / COUNT**0.5,
    ),
    "bincount": (lambda x: tf.bincount(ids(x), x, 1), np.sum),
    "confusion_matrix": (lambda x: tf.confusion_matrix(ids(x), ids(x), 1, x, x.dtype), np.sum),
}


def terms(dtype):
    """Terms that repeat are the worst for a sum in turn, as their errors do not cancel."""
    return np.tile(np.array([0.1, 0.1, 0.1, 0.3, 0.1], dtype), COUNT // 5)


def widened(x):
    return x.astype(np.longdouble if x.dtype == np.float64 else float)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SUMS)
def test_error_does_not_grow_with_the_count(name, dtype):
    (fn, definition), x = SUMS[name], terms(dtype)
    got, want = ew.jit(fn)(x), float(definition(widened(x)))
    np.testing.assert_allclose(got.astype(float), want, rtol=32 * np.finfo(got.dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cumsum_is_as_accurate_as_numpys(dtype):
    x = terms(dtype)
    want = widened(x).sum()
    assert abs(ew.jit(tf.cumsum)(x)[-1] - want) <= abs(np.cumsum(x)[-1] - want)
