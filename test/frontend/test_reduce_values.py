"""The general `reduce`, and the sums that accumulate in a wider type."""

import numpy as np
import pytest
from oracles import DTYPES, assert_same, bfloat16

import edgewise as ew


@pytest.mark.parametrize("length", [0, 1, 100, 20011])
def test_init_enters_exactly_once(jit, length):
    total = jit(lambda x: ew.reduce(x, 10, ew.add, 0))(np.ones(length, np.float32))
    assert_same(total, np.float32(length + 10))


def test_every_type(jit):
    arrays = [np.arange(12).reshape(3, 4).astype(dtype) for dtype in DTYPES]
    got = jit(lambda xs: ew.reduce(tuple(xs), (True,) * len(xs), _add_each, -1))(arrays)
    assert_same(got, [np.array([7, 23, 39]).astype(dtype) for dtype in DTYPES])


def _add_each(a, b):
    return tuple(map(ew.add, a, b))


def test_operands_move_together(jit):
    def last_largest(a, b):
        a_wins = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] > b[1]))
        return ew.where(a_wins, a[0], b[0]), ew.where(a_wins, a[1], b[1])

    x = np.random.default_rng(0).integers(5, size=(3, 4, 50)).astype(np.float32)
    positions = np.broadcast_to(np.arange(50, dtype=np.int32), x.shape)
    got = jit(lambda *xs: ew.reduce(xs, (-np.inf, -1), last_largest, 2))(x, positions)
    assert_same(got, (x.max(2), (49 - x[..., ::-1].argmax(2)).astype(np.int32)))


def test_fn_may_close_over_a_traced_scalar(jit):
    product = jit(lambda x, modulus: ew.reduce(x, 1, lambda a, b: a * b % modulus, (0, 1)))
    assert product(np.arange(1, 13).reshape(3, 4), 13).item() == 12  # Wilson's theorem.


def test_fn_may_divide(jit):
    parallel = jit(lambda x: ew.reduce(x, 2.0, lambda a, b: 1 / (1 / a + 1 / b), 0))
    np.testing.assert_allclose(parallel(np.float32([4, 8, 8])), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("operands", "init", "fn", "error"),
    [
        (np.ones(3), (0, 0), ew.add, ew.ShapeError),
        (np.ones(3), np.zeros(3), ew.add, ew.ShapeError),
        (np.ones(3, int), 0.5, ew.add, ew.DTypeError),
        (np.ones(3, np.int8), 300, ew.add, ew.DTypeError),
        (np.ones(3, int), 0, ew.divide, ew.DTypeError),
        (np.ones(3), 0, lambda a, b: ew.sum(ew.stack([a, b])), ew.TraceError),
        (np.ones(3), 0, lambda a, b: a if a > b else b, ew.TraceError),
        (np.ones(3), 0, lambda a, b: None, ew.DTypeError),
        (np.ones(3), 0, "add", ew.TraceError),
        ((np.ones(3), np.ones(4)), (0, 0), _add_each, ew.ShapeError),
        ((), (), _add_each, ew.ShapeError),
    ],
)
def test_refusals(operands, init, fn, error):
    with pytest.raises(error):
        ew.reduce(operands, init, fn, 0)


def test_it_has_no_gradient():
    with pytest.raises(ew.GradientError, match="reduce"):
        ew.grad(lambda x: ew.reduce(x, 0, ew.add, 0))(np.ones(3))


@pytest.mark.parametrize("dtype", [np.dtype("float16"), bfloat16], ids=str)
def test_half_precision_accumulates_in_float32(jit, dtype):
    def accumulate(x):
        return (
            ew.sum(x),
            ew.mean(x * 32),
            x @ x,
            ew.zeros(1, dtype).at[ew.zeros(4096, int)].add(x)[0],
        )

    assert_same(jit(accumulate)(np.ones(4096, dtype)), np.array([4096, 32, 4096, 4096], dtype))


def test_small_integers_widen_and_wide_ones_stay_exact(jit):
    sums = jit(lambda *xs: tuple(map(ew.sum, xs)))
    got = sums(np.full(3, 127, np.int8), np.uint64([2**63, 1]), np.ones(300, bool), np.ones(0))
    assert_same(got, (np.int64(381), np.uint64(2**63 + 1), np.int64(300), np.float64(0)))
