"""Results that a plain formula loses, on every target."""

import math

import numpy as np
import pytest

import edgewise as ew

tf, INF = ew.math, np.inf
pytestmark = pytest.mark.share(2)


def assert_right(on_target, cases):
    """A case is a function, its float32 argument, its result, and the gradient of that's sum."""

    def run(xs):
        fns = [case[0] for case in cases]
        return [
            (fn(x), ew.grad(lambda x, fn=fn: fn(x).sum())(x)) for fn, x in zip(fns, xs, strict=True)
        ]

    found = on_target(run)([np.float32(case[1]) for case in cases])
    for (_, x, *wants), gots in zip(cases, found, strict=True):
        for got, want in zip(gots, wants, strict=True):
            np.testing.assert_allclose(got, want, rtol=4e-6, err_msg=f"at {x}")


def test_lbeta_of_unlike_sizes(on_target):
    x = [[1e7, 1], [1, 1e30], [1e-20, 1]]  # beta(x, 1) is 1 / x.
    logs, euler = np.log([1e7, 1e30, 1e-20]), np.euler_gamma
    slopes = [[-1e-7, -euler - logs[0]], [-euler - logs[1], -1e-30], [-1e20, -1.644934e-20]]
    assert_right(on_target, [(tf.lbeta, x, -logs, slopes)])


def test_lbeta_of_python_numbers_and_at_its_edges(on_reference):
    assert tf.lbeta([1e7, 1]).item() == pytest.approx(-math.log(1e7), rel=1e-14)
    assert tf.lbeta(np.ones((2, 0))).tolist() == [-INF, -INF]
    assert tf.lbeta([[3.0], [1e30], [1e-30]]).tolist() == [0, 0, 0]
    x = [[0, 1], [-1, 2.5], [0.5, -0.5], [INF, 1], [np.nan, 1], [1, np.nan], [1, 1]]
    np.testing.assert_array_equal(tf.lbeta(x), [INF, INF, -INF, -INF, np.nan, np.nan, 0])


def test_log_sums_with_masks_and_huge_ties(on_target):
    x = [[-INF, -INF, -INF], [-INF, 2, -INF], [1e10, 1e10, -INF], [0, -30, -INF]]
    small = math.exp(-30)
    totals = [-INF, 2, 1e10, small]
    shares = [[0, 0, 0], [0, 1, 0], [0.5, 0.5, 0], [1, small, 0]]
    running = [[-INF] * 3, [-INF, 2, 2], [1e10] * 3, [0, small, small]]
    sums_of_shares = [[0, 0, 0], [0, 2, 0], [2, 1, 0], [3, 2 * small, 0]]
    cases = [
        (lambda x: tf.reduce_logsumexp(x, 1), x, totals, shares),
        (lambda x: tf.cumulative_logsumexp(x, 1), x, running, sums_of_shares),
    ]
    assert_right(on_target, cases)


def test_segments_keep_their_range_and_their_overflow_to_themselves(on_target):
    x, ids = [1e-30, 1e30, 1e30, 1e-30, 0, 3, 1e30, 1e30], [0, 0, 0, 0, 1, 1, 2, 2]
    slopes = [1e30, 1e-30, 1e-30, 1e30, 3, 0, 1e30, 1e30]
    assert_right(on_target, [(lambda x: tf.segment_prod(x, ids), x, [1, 0, INF], slopes)])


def test_tails(on_target):
    gaussian = 2 / math.sqrt(math.pi) * math.exp(-64)
    cases = [
        (tf.erf, 8, 1, gaussian),
        (tf.digamma, 1e30, math.log(1e30), 1e-30),
        (tf.digamma, 1.4616321, -1.2036052e-8, 0.96767225),
        (tf.softsign, 1e15, 1, 1e-30),
        (tf.special.dawsn, 1e15, 5e-16, -5e-31),
        (tf.bessel_i0e, 1e20, 1e-10 / math.sqrt(math.tau), -5e-31 / math.sqrt(math.tau)),
        (lambda x: tf.l2_normalize(x)[0], [1, 1e-10], 1, [1e-20, -1e-10]),
        (lambda x: tf.xlogy(x[0], x[1]), [0, 2], 0, [math.log(2), 0]),
    ]
    assert_right(on_target, cases)


@pytest.mark.parametrize("fn", [tf.reduce_logsumexp, tf.cumulative_logsumexp])
def test_check_numerics_lets_a_mask_through_a_log_sum(fn, on_reference):
    gradient = ew.grad(lambda x: fn(np.where([True, False, True], x, -INF)).ravel()[-1])
    assert ew.jit(gradient, check_numerics=True)(np.ones(3)).tolist() == [0.5, 0, 0.5]
