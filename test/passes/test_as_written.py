"""Float arithmetic rounds once for each operation, in the order written, on every target."""

import numpy as np
import pytest
from fuzz import chains
from oracles import FLOATS, assert_same

import edgewise as ew

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(1, 9, (2, 300)).astype(np.float32)
EDGES = np.float32([np.nan, np.inf, -np.inf, -0.0, -1, 1e10, 3e38])

CHAINS = {
    "a difference of equal squares": lambda x, y, edges: np.sqrt(x**2 - (x + 0 * y) ** 2),
    "a multiply-add": lambda x, y, edges: x * y + 0.3,
    "a polynomial": lambda x, y, edges: ((0.3 * x + 0.7) * x - 1.1) * x + 5,
    "through a reversal": lambda x, y, edges: -(x * y)[::-1] + x,
    "through a selection": lambda x, y, edges: np.where(x > 3, x * y, 0) + y,
    "two small factors": lambda x, y, edges: edges * 1.38e-23 * 1.38e-23,
    "squares of products": lambda x, y, edges: ((x * 0.3) ** 2, (x * y[0]) ** 2, (x / 3) ** 2),
    "two terms": lambda x, y, edges: x + 1e8 - 1e8,
    "two quotients": lambda x, y, edges: (x / y / y, x / (y / x), x / np.sqrt(y)),
    "a mask": lambda x, y, edges: (edges * (edges > 0), (edges > 0) / edges[3]),
    "zero": lambda x, y, edges: (edges + 0, edges - -0.0, np.zeros(7, np.float32) + edges),
    "the root of a square": lambda x, y, edges: (np.sqrt(edges * edges), np.sqrt(x) ** 2),
    "a cast there and back": lambda x, y, edges: (x * 1e4).astype("float16").astype("float32"),
}


def test_chains_give_numpys_bits(on_target):
    def run(*args):
        return [chain(*args) for chain in CHAINS.values()]

    with np.errstate(all="ignore"):
        wanted = run(X, Y, EDGES)
    for name, got, want in zip(CHAINS, on_target(run)(X, Y, EDGES), wanted, strict=True):
        assert_same(got, want, name)


def test_a_zero_is_added_however_it_was_made(on_target):
    def run(x, y, empty, i):
        zeros = np.zeros_like(y)
        made = [
            np.pad(empty, (0, len(y))),
            np.pad(y, (0, len(y)))[len(y) :],
            np.concatenate([y, zeros])[len(y) :],
            np.concatenate([zeros[:10], zeros[10:]]),
            empty.sum(),
            empty @ empty,
            (i * 0).astype("float32"),
            (i & 0).astype("float32"),
        ]
        return [x + zero for zero in made]

    y = np.ones(5000, np.float32)  # Too long to be folded as a small constant.
    assert_same(on_target(run)(y * -0.0, y, y[:0], np.arange(len(y))), [y * 0] * 8)


def test_a_slice_of_a_padded_or_joined_array_reads_the_right_elements(on_target):
    def run(x, y):
        wholes = np.pad(x, (3, 2), constant_values=7), np.concatenate([x, y, x[:1]])
        windows = [slice(a, b, c) for a in range(9) for b in range(a + 1, 10) for c in (1, 3)]
        return np.concatenate([whole[window] for whole in wholes for window in windows])

    assert_same(on_target(run)(X[:4], Y[:4]), run(X[:4], Y[:4]))


def test_a_value_is_the_same_at_each_use(on_target):
    def run(c, a, logits, x, y):
        return (
            np.sqrt(c**2 - a**2),
            ew.nn.softmax(logits * 0.3),
            (np.stack([x, -x], 1) * y[:, None]).sum(1),
            x[:2, None] @ y[None, :2] - x[:2, None] * y[:2],
        )

    c = RNG.uniform(1, 9, 300)
    got = on_target(run)(c, c.copy(), np.float32([1e10, 0]), X, Y)
    assert_same(got, [np.zeros(300), np.float32([1, 0]), X * 0, np.zeros((2, 2), np.float32)])


@pytest.mark.parametrize("shape", [(100, 8), (3, 32), (3, 33), (2**13, 8), (2**11, 32)])
@pytest.mark.share(3)
def test_a_sum_reads_rounded_products(on_target, shape):
    def run(x, y):
        return (x * y).sum(1), (x.T * y.T).sum(0), (x.astype("float64") / 3 * y).sum(1)

    x, y = RNG.uniform(1, 9, (2, *shape)).astype(np.float32)
    x[:, 1], y[:, 1], x[:, 2:] = -x[:, 0], y[:, 0], 0
    assert not np.any(on_target(run)(x, y))


def test_a_polynomial_is_the_same_at_each_use(on_target):
    def run(x):
        y = ew.math.erf(x / 9) * 1e10
        return (y - y.max()).max(), y - y[::-1][::-1], np.sort(y) - y[np.argsort(y)]

    assert not any(map(np.any, on_target(run)(X)))


def test_exp_and_log_do_not_cancel(on_target):
    def run(x):
        return np.log(np.exp(x)), np.exp(x) * np.exp(-2 * x), np.exp(x) / np.exp(x + 1)

    assert_same(
        on_target(run)(np.float32([100])), tuple(np.float32([[np.inf], [np.nan], [np.nan]]))
    )


def test_a_product_is_rounded_before_it_leaves_a_loop(on_target):
    def run(x, y):
        return ew.scan(lambda c, _: (c * y, None), x, length=1)[0] + x

    assert_same(on_target(run)(X, Y), X * Y + X)


def test_the_subnormals_of_float16_are_kept(on_target):
    def run(x, wide):
        return x * x, x / 1000, np.maximum(x * x, 0), wide.astype("float16"), x[None] @ x[:, None]

    x, wide = np.float16([0.005, -3e-4, 1e-4]), np.float32([2.5e-5, -1e-9, 3e-8, 2**-25, 6.1e-5])
    assert_same(on_target(run)(x, wide), run(x, wide))


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_half_precision_is_rounded_at_each_step(on_target, dtype):
    def run(x, y):
        return (x * y + x) / y - x

    x, y = X.astype(dtype), Y.astype(dtype)
    assert_same(on_target(run)(x, y), run(x, y))


@pytest.mark.parametrize("target", ["portable", "iree"])
@pytest.mark.parametrize("first", range(0, 200, 5))
@pytest.mark.share(1)
def test_generated_chains(first, target):
    chains.check(range(first, first + 5), target=target, device="cpu")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_that_are_known_to_be_no_nan(on_target, dtype):
    """LLVM knows that of a converted integer, and its sign too."""

    def lines(counts):
        x, small = counts.astype(dtype), np.clip(counts, 0, 20).astype(dtype)
        return x * 0.1 - 0.9, np.floor(x / 1.5) * 0.1 - 0.9, small * 0.1 - 0.9, small * -0.1 + 0.9

    counts = np.arange(40, dtype=np.int8)
    for found, expected in zip(on_target(lines)(counts), lines(counts), strict=True):
        np.testing.assert_array_equal(found, expected)
