"""The kernels that add, count and look up, each against its region.

Floats that are added are small integers, so that no order of adding rounds.
"""

import itertools
import math

import numpy as np
import pytest
from native.fenced import check
from native.inputs import TYPES, mixed

import edgewise as ew
from edgewise.ir import dtypes

NUMBERS = [name for name in TYPES if name != "bool"]
LENGTHS = [*range(2, 36), 63, 64, 65, 255, 300, 1100]


def whole(shape, dtype):
    dtype = dtypes.as_dtype(dtype)
    if dtype not in dtypes.FLOAT:
        return mixed(shape, dtype)
    x = np.random.default_rng(shape).choice([-2, -1, -0.0, 0, 1, 2], shape).astype(dtype)
    return np.where(np.indices(shape).sum(0) % 97 == 96, -np.zeros((), dtype), x)


def families(ran):
    return {op.attrs["family"] for op in ran}


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.share(2)
def test_packing(dtype):
    def packed(x, mask):
        values, places = np.zeros_like(x), np.zeros_like(x, int)
        values[: mask.sum()], places[: mask.sum()] = x[mask], np.flatnonzero(mask)
        return values, places

    for length, share in itertools.product([2, 15, 16, 17, 65, 300], [0, 0.05, 0.5, 1]):
        mask = np.random.default_rng(length).random(length) < share
        assert "pack" in families(check(packed, mixed((length,), dtype)[::-1], mask))


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize(("name", "family"), [("sum", "sum"), ("cumsum", "scan")])
@pytest.mark.share(2)
def test_sums(name, family, dtype):
    for length, rows, axis in itertools.product(LENGTHS, [1, 3, 37, 270], [0, 1]):
        x = whole((rows, length) if axis else (length, rows), dtype)
        ran = check(lambda x, axis=axis: getattr(x, name)(axis, dtype=x.dtype), x)
        assert families(ran) == {family}


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("ufunc", [np.multiply, np.maximum, np.minimum])
@pytest.mark.share(2)
def test_running_totals(ufunc, dtype):
    for length, rows, axis in itertools.product([3, 16, 35, 300], [1, 3, 37], [0, 1]):
        x = mixed((rows, length) if axis else (length, rows), dtype)
        x = np.sign(whole(x.shape, dtype) * 1).astype(dtype) if ufunc is np.multiply else x
        assert "scan" in families(check(lambda x, axis=axis: ufunc.accumulate(x, axis), x))


def test_sums_of_zeros_and_of_what_is_not_finite():
    x = np.ones((5, 2000))
    x[0], x[1, 700], x[2, [3, 1999]], x[3, 0] = -0.0, np.inf, [np.inf, -np.inf], np.nan
    assert len(check(lambda x, y: (x.sum(1), y.sum(0), x.cumsum(1)), x, x.T.copy())) == 3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_sums_keep_their_digits(dtype):
    x = np.full(3_000_001, 0.1, dtype)
    sums = ew.jit(lambda x, y: (x.sum(), np.add.reduceat(x, [0])[0], x @ y), target="native")
    exact = math.fsum(x.tolist())
    np.testing.assert_allclose(sums(x, np.ones_like(x)), exact, rtol=4 * np.finfo(dtype).eps)


PRODUCTS = {
    "matrix first": lambda a, v: a @ v,
    "vector first": lambda a, v: v @ a.swapaxes(1, 2).copy(),
    "a row": lambda a, v: v[None] @ a[0].T,
    "across": lambda a, v: a[0, :, 0] @ a[1],
    "batched": lambda a, v: np.einsum("bd,btd->bt", a[:, 0], a),
    "two vectors": lambda a, v: a[0, 0] @ v,
    "converted": lambda a, v: a.astype("int8").astype("float32") @ v.astype("float32"),
}


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int32"])
@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.share(2)
def test_a_matrix_times_a_vector(name, dtype):
    ran = check(PRODUCTS[name], whole((2, 45, 70), dtype), whole((70,), dtype))
    assert "sum" in families(ran)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("ufunc", [np.add, np.maximum, np.minimum])
@pytest.mark.share(2)
def test_segments(ufunc, dtype):
    rng = np.random.default_rng(0)
    for length, count, rows in itertools.product([1, 17, 2000], [1, 3, 90], [(), (3,)]):
        x = (whole if ufunc is np.add else mixed)((*rows, length), dtype)
        starts = np.sort(rng.integers(length, size=count))
        ran = check(lambda x, starts: ufunc.reduceat(x, starts, axis=-1), x, starts)
        assert "segments" in families(ran)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("combine", ["set", "add", "min", "max"])
@pytest.mark.share(3)
def test_scatters_of_single_elements(combine, dtype):
    rng, make = np.random.default_rng(0), whole if combine == "add" else mixed

    def update(x, updates, *index):
        return getattr(x.at[index], combine)(updates, mode="drop")

    for shape, count in itertools.product([(1,), (37,), (1500,), (6, 7)], [(4111,), (70, 61)]):
        index = [rng.integers(-size - 2, size + 2, count) for size in shape]
        assert "tally" in families(check(update, make(shape, dtype), make(count, dtype), *index))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.share(3)
def test_searches(side, dtype):
    for size, count in itertools.product([1, 2, 3, 16, 17, 300], [1, 15, 16, 333]):
        table, keys = mixed((size,), dtype), mixed((2, count), dtype)
        for entries in (table, np.asarray(ew.sort(table))):
            ran = check(lambda *xs: np.searchsorted(*xs, side), entries, keys)
            assert "search" in families(ran)


GATHERS = {
    "rows": lambda x, i: x[i],
    "columns": lambda x, i: x[:, :, i],
    "elements": lambda x, i: x[i, i[::-1], 3 * i],
    "one row": lambda x, i: x[i[0, 0]],
    "of a view": lambda x, i: x[::-1, 1:].T[i],
    "clipped": lambda x, i: np.take(x, 40 * i - 50, axis=2, mode="clip"),
    "converted": lambda x, i: x[i].astype("float32"),
}


@pytest.mark.parametrize("dtype", ["int8", "float16", "float64", "bool"])
@pytest.mark.parametrize("name", GATHERS)
@pytest.mark.share(2)
def test_gathers_from_an_argument(name, dtype):
    index = np.random.default_rng(0).integers(5, size=(3, 11))
    ran = check(GATHERS[name], mixed((5, 6, 150), dtype), index)
    assert ("take" if name == "elements" else "gather") in families(ran)


@pytest.mark.parametrize("dtype", [name for name in TYPES if "int" in name])
@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.share(3)
def test_floats_saturate_in_a_kernel(source, dtype):
    ends = np.array(dtypes.limits(dtypes.as_dtype(dtype)), source)
    near = [ends + step for step in (-1, -0.5, 0, 0.5, 1)] + [np.nextafter(ends, 0)]
    x = np.concatenate([*near, mixed((300,), source)], dtype=source)
    assert check(lambda x: x.astype(dtype), x)


def test_a_check_of_an_argument_names_the_first_bad_element():
    x = np.zeros(200_000, np.int32)
    x[[77_777, 150_000]] = -3, 12
    with pytest.raises(ew.BoundsError, match="cannot count -3 in 10 bins"):
        ew.jit(lambda x: np.bincount(x, minlength=10), target="native")(x)
