"""NumPy's generators take traced arrays, and make the draws that they would for real ones."""

import logging

import numpy as np
import pytest

import edgewise as ew

X, P = np.arange(12.0).reshape(4, 3) * 10, np.array([0.5, 0, 0.125, 0.375])
FIXED = P[::-1].copy()


def by_any_generator(rng, x, p):
    column = x[:, 0]
    return [
        rng.choice(column),
        rng.choice(column, (2, 3)),
        rng.choice(column, (), p=FIXED),
        rng.choice(column, len(x) - 1, replace=False),
        rng.choice(a=[x[0, 0], x[1, 1], 5], size=2, replace=False, p=[0.2, 0.3, 0.5]),
        rng.choice(column, 20, p=p),
        rng.choice([7, 8, 9, 10], 5, p=p.astype(np.float32)),
        rng.choice(len(p), p=p),
        rng.choice(4, 3, p=p),
        rng.permutation(x),
        rng.permutation(column),
        rng.random(),
    ]


def by_a_generator(rng, x, p):
    out = np.zeros((4, 3))
    rng.permuted(x, axis=1, out=out)
    return [
        *by_any_generator(rng, x, p),
        rng.choice(x),
        rng.choice(x, 2, False, axis=-1, shuffle=False),
        rng.choice(x.T, (2, 2), p=p, axis=1),
        rng.permutation(x, axis=1),
        rng.permuted(x),
        rng.permuted(x.T, axis=0),
        out,
    ]


def seeded_globally(seed):
    np.random.seed(seed)
    return np.random


@pytest.mark.parametrize(
    "make, draws",
    [
        (np.random.default_rng, by_a_generator),
        (np.random.RandomState, by_any_generator),
        (seeded_globally, by_any_generator),
    ],
)
def test_the_draws_are_numpys(make, draws):
    rng = make(1)
    fast = ew.jit(lambda x, p: draws(rng, x, p), backend="reference")
    got = [*fast(X, P), *fast(X, P)]
    rng = make(1)
    for mine, theirs in zip(got, [*draws(rng, X, P), *draws(rng, X, P)], strict=True):
        assert type(mine) is type(theirs) or type(theirs) is np.ndarray
        np.testing.assert_array_equal(mine, theirs, strict=True)


def test_new_draws_compile_nothing(caplog):
    rng = np.random.default_rng(0)
    fast = ew.jit(lambda x, p: (rng.choice(x), rng.choice(x, 2, p=p), rng.permutation(x)))
    with caplog.at_level(logging.INFO, "edgewise"):
        for _ in range(8):
            fast(X, P)
    assert 1 <= caplog.text.count("compiled") <= 2


@pytest.mark.parametrize(
    "draw, error, words",
    [
        (lambda rng, x, p: rng.choice(x, 2, False, p), ew.TraceError, "replace=False"),
        (lambda rng, x, p: rng.choice(x, p=p * 2), ew.NumericsError, "sum to 1"),
        (lambda rng, x, p: rng.choice(x, p=2 * p - 0.25), ew.NumericsError, "negative"),
        (lambda rng, x, p: rng.choice(x, p=p[1:]), ValueError, "has 4 items"),
        (lambda rng, x, p: rng.choice(x, 5, False), ValueError, "larger sample"),
        (lambda rng, x, p: rng.choice(x, p.argmax()), ew.TraceError, "cannot take a size"),
        (lambda rng, x, p: rng.permutation(p.argmax()), ew.TraceError, "cannot take a size"),
        (lambda rng, x, p: rng.permuted(x.T), ew.TraceError, "order in memory"),
        (lambda rng, x, p: np.random.choice(x), ValueError, "needs a vector"),
    ],
)
def test_what_cannot_be_drawn_raises(draw, error, words):
    with pytest.raises(error, match=words):
        ew.jit(lambda x, p: draw(np.random.default_rng(0), x, p), backend="reference")(X, P)
