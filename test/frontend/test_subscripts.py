"""Subscripts, `take` and `take_along_axis`, against NumPy's."""

import itertools

import numpy as np
import pytest
from oracles import assert_same

import edgewise as ew

pytestmark = pytest.mark.share(30)

X = np.arange(2 * 3 * 4 * 2, dtype=np.int32).reshape(2, 3, 4, 2)

ITEMS = [
    *(0, -1, np.int8(1), None, Ellipsis, True, False),
    *(slice(None), slice(1, None), slice(None, None, -1), slice(-1, 0, -2), slice(1, 1)),
    *([1, 0, -1], [], np.array(1), np.uint8([[1], [0]]), (0, 0, 1)),
    *(np.array([True, False]), [False, True, True], np.arange(12).reshape(3, 4) % 5 < 2),
]


def valid_subscripts(count):
    rng, found = np.random.default_rng(0), []
    while len(found) < count:
        index = tuple(ITEMS[i] for i in rng.integers(len(ITEMS), size=rng.integers(6)))
        try:
            X[index]
        except IndexError:
            continue
        found.append(index)
    return found


def test_mixtures_of_every_kind_of_item(jit, backend):
    subscripts = valid_subscripts(1000 if backend == "reference" else 40)
    results = jit(lambda x: [x[index] for index in subscripts])(X)
    for index, got in zip(subscripts, results, strict=True):
        assert_same(got, X[index], index)


def test_updates_name_the_elements_that_reads_do():
    subscripts = valid_subscripts(300)
    updates = [
        -np.arange(X[index].size, dtype=np.int32).reshape(X[index].shape) for index in subscripts
    ]
    pairs = list(zip(subscripts, updates, strict=True))
    results = ew.jit(lambda x: [x.at[i].add(new) for i, new in pairs], backend="reference")(X)
    for (index, new), got in zip(pairs, results, strict=True):
        want = X.copy()
        np.add.at(want, index, new)
        assert_same(got, want, index)


BOUNDS = [None, -(2**70), -4, -1, 0, 2, 3, 2**70]
SLICES = [slice(*parts) for parts in itertools.product(BOUNDS, BOUNDS, [None, 2, -1, -3, 2**70])]


@pytest.mark.parametrize("length", [0, 1, 3, 7])
def test_every_slice(length):
    x = np.arange(length)
    got = ew.jit(lambda x: [x[part] for part in SLICES], backend="reference")(x)
    assert_same(got, [x[part] for part in SLICES])


def test_every_slice_of_a_named_dimension():
    program = ew.trace(lambda x: [x[part] for part in SLICES], ew.Spec("n", "int64"))
    run = ew.parse(str(program)).compile("reference")
    for x in map(np.arange, [0, 1, 3, 7]):
        assert_same(run(x), [x[part] for part in SLICES])


def test_indices_that_are_data(jit):
    def read(x, i, j):
        return x[i], x[:, j, i], x[i, :, j], x[..., i], np.take(x, j, 2), np.take(x, j * 9)

    i, j = np.int8([[1], [-2]]), np.uint64([2, 0, 1])
    assert_same(jit(read)(X, i, j), read(X, i, j))


@pytest.mark.parametrize("index", [5, 3, -4, 2**40])
def test_an_index_out_of_range_names_the_index_and_the_size(jit, index):
    x, message = np.array([10, 20, 30]), f"index {index} is out of range for axis 0 of size 3"
    for call in (
        lambda: jit(lambda x: x[index])(x),
        lambda: jit(lambda x: x[[0, index]])(x),
        lambda: jit(lambda x, i: x[i])(x, index),
        lambda: jit(ew.take)(x, np.array([0, index, 9])),
    ):
        with pytest.raises(ew.BoundsError, match=message):
            call()


@pytest.mark.parametrize("dtype", ["int8", "uint32", "uint64"])
def test_a_constant_index_of_any_type_is_refused_when_tracing(dtype):
    with pytest.raises(ew.BoundsError, match="index 5"):
        ew.trace(lambda x: x[np.array([0, 5], dtype)], np.zeros(3))


def test_an_unsigned_index_does_not_wrap_to_a_negative_one(jit):
    with pytest.raises(ew.BoundsError):
        jit(lambda x, i: x[i])(np.zeros(3), np.uint64([2**64 - 1]))


def test_no_index_is_none_out_of_range(jit):
    got = jit(lambda x, i: (x[i], x[ew.zeros(0, int)], x[[]]))(np.zeros(0), np.zeros(0, int))
    assert_same(got, [np.zeros(0)] * 3)


def test_modes_that_ask_for_no_check(jit):
    def take(x, i):
        filled = ew.take(x, i, mode="fill"), ew.take(x[:0], i, mode="fill", fill_value=7)
        return ew.take(x, i, mode="clip"), ew.take(x, i, mode="wrap"), *filled

    x, i = np.float32([10, 20, 30]), np.array([-4, -1, 1, 5])
    want = x.take(i, mode="clip"), x.take(i, mode="wrap"), [np.nan, 30, 20, np.nan], [7] * 4
    assert_same(jit(take)(x, i), np.float32(want))
    assert "check" not in str(ew.trace(take, x, i))


def test_take_along_axis_broadcasts(jit):
    x, i = X[..., 0], np.array([[[2, -1, 0, 0]]])
    assert_same(jit(lambda x, i: np.take_along_axis(x, i, 1))(x, i), np.take_along_axis(x, i, 1))


@pytest.mark.parametrize(
    "index",
    [
        lambda x: x.argmax(),
        lambda x: ew.argmin(x, index_dtype="int8"),
        lambda x: ew.nanargmax(x.astype(int)),
        lambda x: ew.top_k(x, 2)[1],
        lambda x: np.argsort(x)[::-1],
        lambda x: ew.arange(0, 5, 2) - 5,
        lambda x: ew.clip(x.astype(int), 0, 4),
    ],
)
def test_an_index_that_is_known_to_be_in_range_gets_no_check(index):
    assert "check" not in str(ew.trace(lambda x: x[index(x)], ew.Spec(5, "float32")))


@pytest.mark.parametrize(
    "index",
    [
        lambda x: x.argmax() + 1,
        lambda x: ew.concat([x, x + 1]).argmax(),
        lambda x: ew.clip(x.astype(int), 1, 200) + 1,
        lambda x: ew.arange(200) * 2,
    ],
)
def test_one_that_only_seems_so_is_checked(index):
    with pytest.raises(ew.BoundsError):
        ew.jit(lambda x: x[index(x)], backend="reference")(np.arange(200.0))


@pytest.mark.parametrize(
    ("index", "error"),
    [
        ((0, 0, 0), ew.BoundsError),
        ((..., ...), ew.BoundsError),
        (np.array([True, False, True]), ew.BoundsError),
        (([0, 1], [0, 1, 2]), ew.ShapeError),
        (slice(None, None, 0), ew.ShapeError),
        (slice(0.5), ew.DTypeError),
        (0.5, ew.DTypeError),
        ([0.5], ew.DTypeError),
        ("a", ew.DTypeError),
        ({0}, ew.DTypeError),
        ([[0], [0, 1]], ew.DTypeError),
    ],
)
def test_refusals_in_a_trace_and_outside(index, error):
    x = np.zeros((2, 3))
    with pytest.raises(error):
        ew.trace(lambda x: x[index], x)
    with pytest.raises(error):
        ew.asarray(x)[index]


def test_a_program_cannot_return_a_selection():
    with pytest.raises(ew.ShapeError, match="depends on the data"):
        ew.trace(lambda x: x[x > 0], np.zeros(3))


@pytest.mark.usefixtures("on_reference")
def test_outside_a_trace_masks_and_bounds_are_known():
    x = ew.asarray(X)
    assert_same(x[x > 40], X[X > 40])
    assert_same(x[:, np.array([True, False, True]), 0], X[:, [0, 2], 0])
    assert_same(x[:, : x[0, 0, 1, 0]], X[:, :2])
    for index in valid_subscripts(100):
        assert_same(x[index], X[index], index)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_a_moving_slice_is_numpys(step):
    x = np.arange(6)
    for distance in (-4, 0, 1, 3, 7):
        moving = ew.jit(lambda x, i, d=distance: x[i : i + d : step], backend="reference")
        for i in range(-9, 9):
            assert moving(x, i).tolist() == x[i : i + distance : step].tolist()


def test_a_moving_slice_must_be_whole_where_its_length_is_fixed():
    def unpacked(x, i):
        a, b, c = x[i : i + 3]
        return a * b * c

    x, program = np.arange(6), ew.trace(lambda x, i: x[i : i + 3], np.arange(6), 0)
    for fn, expected in [(ew.jit(unpacked), 60), (program.compile(), [3, 4, 5])]:
        assert fn(x, 3).tolist() == expected
        with pytest.raises(ew.BoundsError, match="does not hold 3 elements"):
            fn(x, 4)


def test_a_moving_slice_whose_end_wraps_around_is_never_wrong():
    moving = ew.jit(lambda x, i: x[i : i + 10], backend="reference")
    assert moving(np.arange(300), np.uint8(250)).tolist() == []
    with pytest.raises(ew.BoundsError, match="does not hold 10"):
        moving(np.arange(300), np.int8(120))


def test_slices_move_under_scan_vmap_and_grad(jit):
    def windows(x, starts):
        def row(start):
            stop = start + 2
            return ew.scan(lambda _, k: (None, x[start + k : stop + k]), None, np.arange(2))[1]

        return ew.vmap(row)(starts)

    x, starts = np.arange(6.0), np.array([0, 3])
    assert jit(windows)(x, starts).tolist() == [[[0, 1], [1, 2]], [[3, 4], [4, 5]]]
    gradient = jit(ew.grad(lambda x, starts: windows(x, starts).sum()))
    assert gradient(x, starts).tolist() == [1, 2, 1, 1, 2, 1]
