"""A comparison of integers with a Python integer gives what Python's own gives."""

import bisect
import operator

import numpy as np
import pytest

import edgewise as ew

pytestmark = pytest.mark.share(2)

COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]
TRACED = [-(2**60) - 1, -70_000, -1, 3, 257, 2049, 65_519, 2**24 + 1, 2**53 + 1, 2**60 + 5]
STATIC = [*TRACED, 2**63, 2**64 - 1, 2**64, -(2**63) - 1, 10**400, -(10**400)]
TYPES = [bool, np.int8, np.int64, np.uint64]


def neighbours(dtype):
    """Sorted values of this type that lie around those integers."""
    if dtype is bool:
        return np.array([False, True])
    near = {n + step for n in STATIC[:-2] for step in (-1, 0, 1)}
    info = np.iinfo(dtype)
    return np.array(sorted({min(max(n, info.min), info.max) for n in near}), dtype)


def answers(x, n):
    compared = [f(x, n) for f in COMPARISONS] + [f(n, x) for f in COMPARISONS] + [np.isin(x, n)]
    places = [np.searchsorted(x, n), np.searchsorted(x, n, "right"), np.digitize(n, x)]
    return np.stack(compared), np.stack([*places, np.isin(n, x), np.array_equal(x[-1], n)])


def assert_as_in_python(got, x, n):
    xs = x.tolist()
    compared = [[f(x, n) for x in xs] for f in COMPARISONS]
    compared += [[f(n, x) for x in xs] for f in COMPARISONS] + [[x == n for x in xs]]
    assert got[0].tolist() == compared, n
    left, right = bisect.bisect_left(xs, n), bisect.bisect_right(xs, n)
    assert got[1].tolist() == [left, right, right, n in xs, xs[-1] == n], n


def test_searchsorted_finds_a_large_id(on_target):
    ids = np.arange(8, dtype=np.uint64) + 2**60
    assert on_target(lambda ids: np.searchsorted(ids, 2**60 + 5))(ids) == 5


@pytest.mark.parametrize("dtype", TYPES)
def test_an_integer_that_is_an_argument(on_target, dtype):
    x, compiled = neighbours(dtype), on_target(answers)
    for n in TRACED:
        assert_as_in_python(compiled(x, n), x, n)


@pytest.mark.parametrize("dtype", TYPES)
def test_an_integer_in_the_source(jit, dtype):
    x = neighbours(dtype)
    found = jit(lambda x: [answers(x, n) for n in STATIC])(x)
    for n, got in zip(STATIC, found, strict=True):
        assert_as_in_python(got, x, n)


def test_beside_a_float_array_it_is_rounded_as_in_numpy(jit):
    x = np.float32([-1, 2**24, 10**18])
    for n in (2**24 + 1, 10**18):
        for got, want in zip(jit(answers)(x, n), answers(x, n), strict=True):
            assert got.tolist() == want.tolist()


def test_python_floats_and_integers(jit):
    compare = jit(lambda a, b: [f(a, b) for f in COMPARISONS])
    for a, b in [(2.0**53, 2**53 + 1), (2**53 + 3, 2.0**53 + 4), (np.nan, 1), (2.0**60, 2**60)]:
        assert list(map(bool, compare(a, b))) == [f(a, b) for f in COMPARISONS]


def test_signed_and_unsigned_arrays(on_target):
    signed, unsigned = neighbours(np.int64), neighbours(np.uint64)
    search = on_target(lambda a, b: (np.searchsorted(a, b), np.isin(b, a)))
    for a, b in [(signed, unsigned), (unsigned, signed)]:
        places, found = search(a, b)
        assert places.tolist() == [bisect.bisect_left(a.tolist(), n) for n in b.tolist()]
        assert found.tolist() == [n in a.tolist() for n in b.tolist()]


def test_outside_a_trace():
    ids = ew.asarray(np.arange(8, dtype=np.uint64) + 2**60)
    assert np.searchsorted(ids, 2**60 + 5) == 5
