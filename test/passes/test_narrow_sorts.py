"""A partly used sort becomes a selection, which gives exactly that part of the stable sort."""

import numpy as np
import oracles
import pytest

import edgewise as ew
from edgewise.driver.targets import PORTABLE, compile_for

ROWS, LENGTH = 5, 300


def stable(x, axis=-1):
    return np.argsort(x, axis, kind="stable")


def ordered(x, axis=-1):
    return np.sort(x, axis, kind="stable")


def both_uses(x, k):
    order = stable(-x)
    return order[:, :3], np.take_along_axis(x, order, 1)[:, :5]


def indices_then_values(x, k):
    best = stable(x)[:, ::-1][:, :7]
    return best, x[np.arange(ROWS)[:, None], best]


def also_whole(x, k):
    order = stable(x)
    return order[:, :3], order


CASES = {
    "negated": (lambda x, k: stable(-x)[:, :10], ["top_k"]),
    "reversed": (lambda x, k: stable(x[0])[::-1][:10], ["top_k"]),
    "tail": (lambda x, k: ordered(x)[:, -10:], ["top_k"]),
    "both ends": (lambda x, k: (lambda s: s[:, -1] > s[:, 2])(ordered(x)), ["top_k", "top_k"]),
    "all but the first": (lambda x, k: stable(x)[:, 1:9], ["top_k"]),
    "stepped, transposed": (lambda x, k: (-ordered(-x)).T[1:9:2], ["top_k"]),
    "flipped": (lambda x, k: np.flip(stable(x))[1:, :4], ["top_k"]),
    "reshaped": (lambda x, k: stable(x)[:, None, :, None][..., :4, :], ["top_k"]),
    "first axis": (lambda x, k: stable(x.T, 0)[-3:], ["top_k"]),
    "looked up": (lambda x, k: x[1][stable(x[0])][-4:], ["top_k"]),
    "rows looked up": (lambda x, k: x.T[stable(x[0])][:4, 1:], ["top_k"]),
    "two uses": (both_uses, ["top_k"]),
    "indices, then values": (indices_then_values, ["top_k"]),
    "running count": (lambda x, k: np.cumsum(stable(x)[:, ::-1], 1)[:, 5], ["top_k"]),
    "slice of a slice": (lambda x, k: stable(x)[:, :200][:, ::-1][:, -3:], ["top_k"]),
    "two sorts": (lambda x, k: (stable(x) - stable(-x))[:, :6], ["top_k", "top_k"]),
    "middle": (lambda x, k: ordered(x)[:, 150], ["kth"]),
    "middle two, reversed": (lambda x, k: stable(x)[:, ::-1][:, 149:151], ["kth"]),
    "a list": (lambda x, k: ordered(x)[:, [100, 5, -1]], ["kth"]),
    "traced": (lambda x, k: stable(x)[:, ::-1][:, k[0]], ["kth"]),
    "one for each row": (lambda x, k: ordered(x)[np.arange(ROWS), k], ["kth"]),
    "taken along": (lambda x, k: np.take_along_axis(stable(x)[:, ::-1], k[:, None], 1), ["kth"]),
    "trimmed": (lambda x, k: ordered(x)[:, 3:-3], ["sort"]),
    "half": (lambda x, k: stable(x)[:, :150], ["sort"]),
    "other axis": (lambda x, k: stable(x)[:2], ["sort"]),
    "also whole": (also_whole, ["sort"]),
}


def canonical_ops(fn, *args):
    found = {}
    traced = ew.trace(fn, *args)._function
    compile_for(traced, PORTABLE, after=lambda name, module: found.update({name: module.function}))
    return [op.kind.name for op in found["canonicalize"].walk()]


def data(dtype):
    rng = np.random.default_rng(0)
    return oracles.edge_rows(rng, ROWS, LENGTH, dtype), rng.integers(LENGTH, size=ROWS)


@pytest.mark.parametrize("name", CASES)
def test_what_is_computed(name):
    fn, expected = CASES[name]
    kinds = canonical_ops(fn, *data("float32"))
    assert [kind for kind in kinds if kind in ("sort", "top_k", "kth")] == expected


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.share(16)
def test_the_part_is_the_stable_sorts(jit, name, dtype):
    fn, (x, k) = CASES[name][0], data(dtype)
    x[(x != 0) & (abs(x) < 1e-30)] = 0  # Some cases compare outside the sort, where XLA flushes.
    oracles.assert_same(jit(fn)(x, k), fn(x, k))


@pytest.mark.parametrize("places", [slice(5), slice(-5, None), slice(140, 143), [7, 200]], ids=str)
def test_of_a_descending_sort(jit, places):
    x, _ = data("float32")
    found = jit(lambda x: ew.argsort(x, descending=True)[:, places])(x)
    oracles.assert_same(found, (LENGTH - 1 - stable(x[:, ::-1])[:, ::-1])[:, places])


def test_values_at_the_positions_found_are_not_looked_up_again():
    assert "gather" not in canonical_ops(indices_then_values, *data("float32"))


def test_within_a_loop():
    def best_three(x):
        return ew.scan(lambda total, row: (total, stable(-row)[:3]), 0, x)[1]

    x, _ = data("float32")
    assert "sort" not in canonical_ops(best_three, x)
    oracles.assert_same(ew.jit(best_three)(x), stable(-x)[:, :3])


@pytest.mark.parametrize("target", ["portable", "cpu"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint64", "int8", "bool"])
@pytest.mark.share(3)
def test_places_on_a_long_axis_by_bisection(target, dtype):
    x = oracles.edge_rows(np.random.default_rng(1), 12, 5000, dtype)

    def middles(x):
        return ordered(x)[:, [0, 2500, 4999]], stable(x)[:, 2000]

    oracles.assert_same(ew.jit(middles, target=target)(x), middles(x))
