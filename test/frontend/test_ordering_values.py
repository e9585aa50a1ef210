"""argmax, max, top_k and sort: one answer for NaN, zeros, subnormals and ties, at any length."""

from math import inf, nan

import numpy as np
import oracles
import pytest
from oracles import FLOATS, ORDERED, assert_same, edge_rows

import edgewise as ew

LONG = 20011
"""Past the threshold of every schedule, and a prime, so that the last block is ragged."""

LAYOUTS = {
    "plain": (37, 50, -1),
    "short": (900, 5, -1),
    "long": (6, 4201, -1),
    "inner": (70, 67, 0),
}
"""The number of rows, their length and their axis: one for each kind of schedule."""


def f32(*numbers):
    return np.array(numbers, np.float32)


def rows_for(layout, dtype):
    count, length, axis = LAYOUTS[layout]
    rows = edge_rows(np.random.default_rng(length), count, length, dtype)
    return np.moveaxis(rows, -1, axis), axis


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ORDERED, ids=str)
@pytest.mark.share(16)
def test_selection(jit, dtype, layout):
    x, axis = rows_for(layout, dtype)
    got = jit(lambda x: (ew.argmax(x, axis), ew.min(x, axis)))(x)
    assert_same(got, (oracles.argmax(x, axis), oracles.amin(x, axis)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "uint64"])
@pytest.mark.share(8)
def test_selection_of_a_value_with_its_index(jit, dtype, layout):
    """The element at the index and the extreme can differ in a zero's sign, merged or not."""
    x, axis = rows_for(layout, dtype)
    got = jit(lambda x: (ew.max_with_index(x, axis), np.argmin(x, axis), np.min(x, axis)))(x)
    want = oracles.max_with_index(x, axis), oracles.argmin(x, axis), oracles.amin(x, axis)
    assert_same(got, want)


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
@pytest.mark.share(12)
def test_sorting(jit, dtype):
    x = edge_rows(np.random.default_rng(0), 40, 37, dtype)

    def order(xp, x):
        return xp.sort(x), xp.argsort(x, 0, descending=True), xp.top_k(x, 10, largest=False)

    assert_same(jit(lambda x: order(ew, x))(x), order(oracles, x))


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
@pytest.mark.share(8)
def test_top_k_of_long_rows(jit, dtype):
    x = edge_rows(np.random.default_rng(1), 8, 1031, dtype)
    assert_same(jit(lambda x: ew.top_k(x, 2))(x), oracles.top_k(x, 2))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_edge_has_its_place_in_the_order(jit, dtype):
    x = np.random.default_rng(2).permutation(np.tile(oracles.edge_values(dtype), 2))

    def order(xp, x):
        return xp.argsort(x), xp.sort(x, descending=True), xp.top_k(x, x.size)

    assert_same(jit(lambda x: order(ew, x))(x), order(oracles, x))


@pytest.mark.parametrize("layout", ["plain", "long"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.share(4)
def test_nanarg_never_picks_a_nan(jit, dtype, layout):
    x, _ = rows_for(layout, dtype)
    x = x[[any(number == number for number in row) for row in oracles.numbers(x)]]
    got = jit(lambda x: (np.nanargmax(x, -1), np.nanargmin(x, -1)))(x)
    assert_same(got, (oracles.nanargmax(x, -1), oracles.nanargmin(x, -1)))


@pytest.mark.parametrize("length", [2, LONG])
def test_nanarg_of_only_nan_is_an_error(jit, length):
    find = jit(lambda x: (ew.nanargmax(x, 1), ew.nanargmin(-x, 1)))
    x = np.full((2, length), nan, np.float32)
    x[0, 1] = -inf
    with pytest.raises(ew.NumericsError, match="nanargmax is given a slice that holds only NaN"):
        find(x)
    x[1, -1] = -inf
    assert_same(find(x), [np.array([1, length - 1])] * 2)


def embedded(example, filler, length):
    """Rows of `filler` with the example at the start, in the middle and at the end."""
    starts = np.array([0, (length - len(example)) // 2, length - len(example)])
    rows = np.full((3, length), filler, np.float32)
    for row, start in zip(rows, starts, strict=True):
        row[start : start + len(example)] = example
    return rows, starts


@pytest.mark.parametrize("length", [4, LONG])
def test_examples_of_argmax(jit, length):
    find = jit(lambda x: (ew.argmax(x, 1), ew.argmin(x, 1)))
    for example, filler, largest, smallest in [
        (f32(4, 5.5, nan), 5, 2, 2),
        (f32(nan, -nan, nan), 0, 0, 0),
        (f32(-1, -0.0, 1e-45), -0.5, 2, 0),
        (f32(1, 0.0, -1e-45), 0.5, 0, 2),
        (f32(-0.0, 0.0, -2), -1, 0, 2),
    ]:
        rows, starts = embedded(example, filler, length)
        assert_same(find(rows), (starts + largest, starts + smallest), example)
    for infinity in (inf, -inf):
        assert_same(find(np.full((3, length), infinity, np.float32)), np.zeros((2, 3), np.int64))


@pytest.mark.parametrize("length", [4, LONG])
def test_examples_of_ranking(jit, length):
    rank = jit(lambda x: (ew.top_k(x, 3)[1], ew.sort(x)[:, -4:]))
    rows, starts = embedded(f32(1, -nan, 3), 0, length)
    assert_same(rank(rows)[0], starts[:, None] + [1, 2, 0])
    assert_same(rank(np.ones((3, length), np.float32))[0], [[0, 1, 2]] * 3)
    rows, _ = embedded(f32(3, nan, 1, 2), 0, length)
    assert_same(rank(rows)[1], [f32(1, 2, 3, nan)] * 3)


@pytest.mark.parametrize(("dtype", "length"), [("float32", 4096), ("float64", 70001)])
def test_long_max_keeps_nan_and_the_sign_of_zero(jit, dtype, length):
    extremes = jit(lambda x: (ew.max(x), ew.min(x)))
    x = np.arange(length, dtype=dtype)
    x[1] = nan
    assert_same(extremes(x), np.array([nan, nan], dtype))
    for zero in (0.0, -0.0):
        x[:], x[length // 2] = zero, -zero
        assert_same(extremes(x), np.array([0.0, -0.0], dtype))


def test_axes(jit):
    x = edge_rows(np.random.default_rng(3), 12, 5, "float32").reshape(3, 4, 5)
    choices = [None, -2, (2, 0), (-1, 1), ()]
    got = jit(lambda x: [(ew.argmax(x, axis), ew.min_with_index(x, axis)) for axis in choices])(x)
    assert_same(got, [(oracles.argmax(x, a), oracles.min_with_index(x, a)) for a in choices])


def test_keepdims_and_index_dtype(jit):
    x = np.arange(256, dtype=np.float32).reshape(2, 128)

    def find(x):
        narrow = ew.max_with_index(x, keepdims=True, index_dtype="uint8")
        return ew.argmax(x, 1, keepdims=True, index_dtype="int8"), *narrow

    assert_same(jit(find)(x), (np.int8([[127], [127]]), np.float32([[255]]), np.uint8([[255]])))


def test_empty_axes_that_are_not_reduced(jit):
    def select(x):
        ranked = ew.sort(x, 1), ew.argsort(x, 0), *ew.top_k(x, 0, 1), *ew.top_k(x, 2)
        return ew.argmax(x, -1), ew.max(x, 0), ew.nanargmin(x, 2), *ranked

    shapes = [x.shape for x in jit(select)(np.zeros((2, 0, 3), np.float32))]
    assert shapes == [(2, 0), (0, 3), (2, 0), *[(2, 0, 3)] * 4, *[(2, 0, 2)] * 2]


def test_initial(jit):
    def extremes(empty, x):
        with_data = ew.max(x, 1, initial=2), ew.min(x, initial=nan)
        return ew.max(empty, 1, initial=-3), ew.min(empty, initial=7), *with_data

    got = jit(extremes)(np.zeros((2, 0), np.int8), np.float32([[1, 0], [5, 3]]))
    assert_same(got, (np.int8([-3, -3]), np.int8(7), f32(2, 5), np.float32(nan)))


def test_sorting_without_an_axis_flattens(jit):
    got = jit(lambda x: (np.sort(x, axis=None), np.argsort(x, axis=None)))(
        np.int8([[3, 1], [2, 1]])
    )
    assert_same(got, (np.int8([1, 1, 2, 3]), np.array([1, 3, 2, 0])))


SELECTIONS = [
    *(ew.argmax, ew.argmin, ew.nanargmax, ew.nanargmin),
    *(ew.max, ew.min, ew.max_with_index, ew.min_with_index),
]


@pytest.mark.parametrize("select", SELECTIONS, ids=lambda select: select.__name__)
class TestRefusals:
    @pytest.mark.parametrize("axis", [1, -2, (0, 1), None])
    def test_an_empty_reduced_axis(self, select, axis):
        with pytest.raises(
            ew.ShapeError, match=rf"{select.__name__} .* of f32\[2,0,3\]: it is empty"
        ):
            select(np.zeros((2, 0, 3), np.float32), axis)

    def test_an_axis_that_is_empty_only_at_the_call(self, select, backend):
        program = ew.trace(lambda x: select(x, 1), ew.Spec((2, "n"), "float32"))
        with pytest.raises(ew.ShapeError, match=r"axis 1 of f32\[2,0\]: it is empty"):
            program.compile(backend)(np.zeros((2, 0), np.float32))

    @pytest.mark.parametrize("axis", [2, -3, (0, 0), (1, -1)])
    def test_a_bad_axis(self, select, axis):
        with pytest.raises(ew.ShapeError, match=r"no axis|twice"):
            select(np.zeros((2, 3)), axis)

    def test_complex_input(self, select):
        with pytest.raises(ew.DTypeError, match=rf"{select.__name__} does not take c64\[3\]"):
            select(np.zeros(3, np.complex64))


@pytest.mark.parametrize("rank", [ew.sort, ew.argsort, lambda x: ew.top_k(x, 1)])
def test_complex_input_has_no_order(rank):
    with pytest.raises(ew.DTypeError, match="does not take c128"):
        rank(np.zeros(3, complex))


@pytest.mark.parametrize("select", [ew.argmax, ew.nanargmin, ew.min_with_index])
@pytest.mark.parametrize(("length", "dtype"), [(201, "int8"), (129, "int8"), (3, float), (2, bool)])
def test_an_index_dtype_that_cannot_hold_the_index(select, length, dtype):
    with pytest.raises(ew.DTypeError, match=np.dtype(dtype).name):
        select(np.zeros(length, np.float32), index_dtype=dtype)


@pytest.mark.parametrize("k", [4, -1])
def test_k_outside_the_axis(k):
    with pytest.raises(ew.ShapeError, match="use a k from 0 to 3"):
        ew.top_k(np.zeros(3), k)


def test_a_running_maximum_keeps_subnormal_numbers(on_target):
    x = np.float32([-1, 1e-45, 0, 3e-45, np.nan])
    found = on_target(lambda x: np.maximum.accumulate(x))(x)
    np.testing.assert_array_equal(found, x[[0, 1, 1, 3, 4]])
