"""Every function that sums is about as accurate as NumPy's, at ten million terms."""

import functools

import numpy as np
import pytest

import edgewise as ew

pytestmark = pytest.mark.share(1)


def added_at(x, ids, size=2):
    totals = np.zeros((size, *x.shape[1:]), x.dtype)
    np.add.at(totals, ids, x)
    return totals


def embedding_gradient(rows, ids, size):
    return ew.grad(lambda table: (table[ids] * rows).sum())(np.zeros((size, 10), rows.dtype))


# Each takes the terms, as many ones, and ids that are 0 and 1 by turns. Doubling x doubles it.
SUMS = {
    "sum": lambda x, ones, ids: x.sum(),
    "columns": lambda x, ones, ids: x.reshape(-1, 2).sum(0),
    "rows": lambda x, ones, ids: x.reshape(2, -1).sum(1),
    "two axes": lambda x, ones, ids: x.reshape(5, 2, -1).sum((0, 2)),
    "masked": lambda x, ones, ids: x[ids == 0].sum(),
    "nansum": lambda x, ones, ids: np.nansum(x),
    "mean": lambda x, ones, ids: x.mean(),
    "average": lambda x, ones, ids: np.average(x.reshape(2, -1), 1, ones[::2]),
    "std": lambda x, ones, ids: np.where(ids, x, -x).std(),
    "cumsum": lambda x, ones, ids: x.cumsum()[-1],
    "trapezoid": lambda x, ones, ids: np.trapezoid(x),
    "norm": lambda x, ones, ids: np.linalg.norm(x),
    "row norms": lambda x, ones, ids: np.linalg.norm(x.reshape(2, -1), axis=1),
    "bincount": lambda x, ones, ids: np.bincount(ids, x, 2),
    "histogram": lambda x, ones, ids: np.histogram(ids, 2, (0, 1), weights=x)[0],
    "histogram2d": lambda x, ones, ids: np.histogram2d(ids, ids, 2, weights=x)[0],
    "reduceat": lambda x, ones, ids: np.add.reduceat(x, [0, 5]),
}
PRODUCTS = {
    "dot": lambda x, ones, ids: x @ ones,
    "vecdot": lambda x, ones, ids: np.vecdot(x.reshape(2, -1), ones.reshape(2, -1)),
    "einsum": lambda x, ones, ids: np.einsum("ij,ij", x.reshape(-1, 10), ones.reshape(-1, 10)),
    "thin by vector": lambda x, ones, ids: x.reshape(2, -1) @ ones[::2],
    "wide by vector": lambda x, ones, ids: x.reshape(10, -1) @ ones[::10],
    "vector by thin": lambda x, ones, ids: ones[::2] @ x.reshape(-1, 2),
    "vector by wide": lambda x, ones, ids: ones[::10] @ x.reshape(-1, 10),
    "matmul": lambda x, ones, ids: x.reshape(2, -1) @ ones.reshape(-1, 2),
    "gram": lambda x, ones, ids: x.reshape(-1, 2).T @ ones.reshape(-1, 2),
    "wide gram": lambda x, ones, ids: x.reshape(-1, 10).T @ ones.reshape(-1, 10),
    "convolve": lambda x, ones, ids: np.convolve(x, ones[1:], "valid"),
}
# Beside each, what NumPy computes it with. `np.add.at` itself loses digits, so a sum stands for it.
OTHERS = {
    "add.at": (lambda x, ones, ids: added_at(x, ids), lambda x, *_: x.reshape(2, -1).sum(1)),
    "segment_sum": (
        lambda x, ones, ids: ew.math.unsorted_segment_sum(x, ids, 2),
        lambda x, *_: x.reshape(2, -1).sum(1),
    ),
    "segment_mean": (
        lambda x, ones, ids: ew.math.unsorted_segment_mean(x, ids, 2),
        lambda x, *_: x.reshape(2, -1).mean(1),
    ),
    "embedding": (
        lambda x, ones, ids: embedding_gradient(x.reshape(-1, 10), ids[::10], 30)[0],
        lambda x, *_: x.reshape(10, -1).sum(1),
    ),
}
CASES = {name: (f, f) for name, f in (SUMS | PRODUCTS).items()} | OTHERS


@functools.lru_cache(1)
def operands(count, dtype):
    """Equal terms are the hard case, since their rounding errors all lean one way."""
    return np.full(count, 0.1, dtype), np.ones(count, dtype), np.arange(count, dtype=np.int32) % 2


def error(got, want, dtype):
    """In epsilons."""
    return float(abs(got - want).max() / abs(want).max() / np.finfo(dtype).eps)


def skip_the_slow_interpreter(jit):
    if jit.keywords.get("target") == "interpreter":
        pytest.skip("it takes 13 microseconds an element")


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ten_million_terms(on_target, name, dtype):
    skip_the_slow_interpreter(on_target)
    ours, numpys = CASES[name]
    x, ones, ids = operands(10**7, dtype)
    whole = np.ones(len(x))  # Sums of these are exact.
    want = np.asarray(numpys(whole, whole, ids), np.longdouble) * x[0]
    # What is not pairwise is held to NumPy's products of matrices, which are off by 900 here.
    allowed = max(4 * error(numpys(x, ones, ids), want, dtype), 20 if name in SUMS else 900)
    assert error(on_target(ours)(x, ones, ids), want, dtype) <= allowed


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.complex64])
@pytest.mark.parametrize("size, width", [(3, 1), (3, 8), (30_000, 1), (30_000, 8)])
def test_a_scatter_adds_the_same_terms_whether_it_is_crowded_or_not(on_target, size, width, dtype):
    skip_the_slow_interpreter(on_target)
    rng, count = np.random.default_rng(0), 6000
    table = rng.integers(-9, 9, (2, size, width)).astype(dtype)
    rows = rng.integers(-2, 3, (count, width)).astype(dtype)
    add = on_target(lambda table, i, j, rows: ew.asarray(table).at[i, j].add(rows, mode="drop"))
    spread = rng.integers(0, 2, count), rng.integers(0, size + 1, count)
    crowded = tuple(np.where(np.arange(count) % 7, 1, index) for index in spread)
    for i, j in (spread, crowded):
        want, inside = table.astype(np.complex128), j < size
        np.add.at(want, (i[inside], j[inside]), rows[inside])
        np.testing.assert_array_equal(add(table, i, j, rows), want)


def test_a_crowded_row_of_a_vast_table_keeps_its_digits(jit):
    rows, ids = np.full((20_000, 8), 0.1, np.float32), np.full(20_000, 7)
    totals = jit(lambda rows, ids: added_at(rows, ids, 100_000))(rows, ids)
    assert totals[7].tolist() == [2000] * 8 and np.count_nonzero(totals) == 8


@pytest.mark.parametrize(
    "subscripts",
    ["mk,k", "k,km", "wk,k", "k,kw", "km,kn", "bkm,bkn->bmn", "kbw,bk->bw", "bk,wkb->wb",
     "mkb,bk", "bk,kwb", "kbm,nbk"],
)  # fmt: skip
def test_a_product_in_blocks_pairs_the_same_elements(subscripts):
    rng, sizes = np.random.default_rng(0), {"k": 65_537, "b": 2, "m": 3, "n": 2, "w": 9}
    shapes = ([sizes[axis] for axis in axes] for axes in subscripts.split("->")[0].split(","))
    a, b = (rng.integers(-3, 4, shape).astype(np.float32) for shape in shapes)
    got = ew.jit(lambda a, b: np.einsum(subscripts, a, b))(a, b)
    np.testing.assert_array_equal(got, np.einsum(subscripts, a, b))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_sum_passes_infinities_on(on_target, dtype):
    x = np.ones((4, 200), dtype)
    x[0, 3], x[1, 5], x[2, :2] = np.inf, np.nan, (np.inf, -np.inf)
    np.testing.assert_array_equal(on_target(lambda x: x.sum(1))(x), [np.inf, np.nan, np.nan, 200])


def test_reduceat_adds_runs_of_any_length(on_target):
    x = np.random.default_rng(0).integers(-9, 9, (4500, 2)).astype(np.float32)
    starts = np.array([3, 3, 64, 65, 128, 300, 4490])
    np.testing.assert_array_equal(on_target(np.add.reduceat)(x, starts), np.add.reduceat(x, starts))


@pytest.mark.parametrize("target", ["portable", "iree"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_at_named_sizes(target, dtype):
    def sums(x, ids):
        return x.sum() / 2, added_at(x, ids), np.add.reduceat(x, [0]) / 2

    x, _, ids = operands(10**6, dtype)
    program = ew.trace(sums, ew.Spec(("n",), dtype), ew.Spec(("n",), "int32"))
    for got in program.compile(target=target)(x, ids):
        assert error(got, np.longdouble(x[0]) * 500_000, dtype) <= 20


@pytest.mark.parametrize("target", ["cpu", "portable", "gpu", "iree"])
@pytest.mark.parametrize("groups", [1, 2])
def test_the_gradient_of_a_kernel(target, groups):
    def slopes(x, weights):
        def total(kernel):
            return (ew.nn.conv({"weight": kernel}, x, groups=groups) * weights).sum()

        return ew.grad(total)(np.ones((1, 2 // groups, 2), np.float32))

    rng = np.random.default_rng(0)
    x, weights = np.float32([0.1, 0.2]) * 2 ** rng.integers(0, 2, (2, 1000, 1000, 2), np.int8)
    exact = np.einsum("bpi,bpo->io", x, weights, dtype=np.float64)
    want = exact if groups == 1 else exact.diagonal()
    assert error(ew.jit(slopes, target=target, device="cpu")(x, weights), want, np.float32) <= 900
