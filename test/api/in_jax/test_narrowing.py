"""Without JAX's 64-bit types, an integer that crosses is right or refused."""

import jax
import numpy as np
import pytest

import edgewise as ew

X = np.random.default_rng(0).normal(size=100).astype(np.float32)
LARGE = np.full(5, 10**9, np.int32)


def test_a_sum_of_5e9():
    with pytest.raises(ew.DTypeError, match=r"(?s)may not fit the int32.*x\.sum\(\).*64-bit types"):
        ew.to_jax(lambda x: x.sum())(LARGE)
    with jax.enable_x64(True):
        assert ew.to_jax(np.sum)(LARGE).item() == 5 * 10**9
    assert ew.to_jax(lambda x: ew.saturate_cast(x.sum(), "int32"))(LARGE).item() == 2**31 - 1


def counted(step, length):
    return ew.scan(lambda n, _: (step(n), n), np.int64(1), length=length)


def first_largest(x):
    def step(carry, x):
        i, best, top = carry
        return (i + 1, np.where(x > top, i, best), np.maximum(x, top)), None

    return ew.scan(step, (0, 0, -np.inf), x)[0][:2]


def larger(a, b):
    return tuple(np.where(a[0] > b[0], x, y) for x, y in zip(a, b, strict=True))


FITTING = {
    "indices": lambda x: (x.argmax(), np.argsort(x), ew.top_k(x, 3)[1], x.argmin() * 3 % 7 - 9),
    "counts": lambda x: ((x > 0).sum(), np.cumsum(x > 0), np.histogram(x, 4, (0, 1))[0], len(x)),
    "search": lambda x: np.searchsorted(np.sort(x), x),
    "small terms": lambda x: (x.astype("int16").sum(), np.abs(x).astype("uint8").sum()),
    "levels": lambda x: np.round(np.clip(x, 0, 1) * 255).astype(int),
    "masked": lambda x: (x * 1e12).astype(int) & 0xFFFF,
    "scan": lambda x: (counted(lambda n: n + 2**20, 2000), first_largest(x)),
    "while": lambda x: ew.while_loop(lambda n: (n < 9) & (x[0] > 0), lambda n: n + 2, 0),
    "limit": lambda x: ew.while_loop(lambda n: x[0] > 0, lambda n: n - 1, 0, max_iterations=5),
    "cond": lambda x: ew.cond(x[0] > 0, np.argmax, lambda x: -1, x),
    "reduce": lambda x: ew.reduce((x, np.arange(100)), (-np.inf, -1), larger, 0)[1],
    "draws": lambda x: ew.random.randint(ew.random.key(0), 3, -5, 10**9),
}


@pytest.mark.parametrize("name", FITTING)
@pytest.mark.share(3)
def test_what_provably_fits(name):
    found = ew.to_jax(FITTING[name])(X)
    wanted = ew.jit(FITTING[name], backend="reference")(X)
    for a, b in zip(*map(jax.tree.leaves, (found, wanted)), strict=True):
        assert a.dtype.itemsize == 4 and a.tolist() == np.asarray(b).tolist()


@pytest.mark.parametrize(
    "fn",
    [
        np.cumsum,
        lambda x: x.astype("uint32").sum(),
        lambda x: x.astype(int) * 3,
        lambda x: x + np.arange(5) * 5 * 10**8,
        lambda x: (x * 5.0).astype(int),
        lambda x: (x > 0) @ np.full(5, 10**9),
        lambda x: (x > 0).astype(int) << 31,
        lambda x: ew.zeros(1, int).at[np.zeros(5, int)].add((x > 0) * 10**9),
        lambda x: np.int64(5 * 10**9),
        lambda x: counted(lambda n: n + 2**20, 2048)[0],
        lambda x: counted(lambda n: n * 2, 40)[1],
        lambda x: ew.while_loop(lambda n: n < 2**31, lambda n: n + 2**20, np.int64(0)),
        lambda x: ew.while_loop(
            lambda c: c[0] < 5, lambda c: (c[0] + 1, c[1] + 10**9), (0, np.int64(0))
        )[1],
        lambda x: ew.cond(x[0] > 0, lambda: 2**31, lambda: 0),
        lambda x: ew.reduce((x > 0) * 10**9, 0, np.add, 0),
    ],
)
def test_what_does_not_fit_is_refused(fn):
    assert np.max(ew.jit(fn, backend="reference")(LARGE)) >= 2**31
    with pytest.raises(ew.DTypeError, match="may not fit"):
        ew.to_jax(fn)(LARGE)


@pytest.mark.parametrize("make", [np.array, ew.asarray, lambda x: np.uint64(x[0])])
def test_an_argument_that_does_not_fit_is_refused(make):
    largest = ew.to_jax(np.max)
    assert largest(make([7, -1])) == 7
    with pytest.raises(ew.DTypeError, match=r"holds 5000000000, which does not fit u?int32"):
        largest(make([5 * 10**9, 0]))
