"""saturate_cast for every pair of real types, against Python's exact numbers."""

import math

import ml_dtypes
import numpy as np
import pytest
from table.record import FLOATS, INTEGERS, REAL

import edgewise as ew

pytestmark = pytest.mark.share(2)


def ends(dtype):
    if dtype == "bool":
        return 0, 1
    if dtype in INTEGERS:
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return -float(ml_dtypes.finfo(dtype).max), float(ml_dtypes.finfo(dtype).max)


def samples(dtype):
    """The ends of every type and their neighbours, as far as this type can hold them."""
    low, high = ends(dtype)
    near = [end + step for other in REAL for end in ends(other) for step in (-1, 0, 1)]
    near += [65519, 65520, -65520, 3 * 10**9, 3.4e38, 0.9, -0.9, 1.5, -2.5, -0.0]
    inside = [x for x in near if low <= x <= high]
    if dtype not in FLOATS:
        return np.array([int(x) for x in inside], dtype)
    x = np.array([*map(float, inside), math.inf, -math.inf, math.nan]).astype(dtype)
    return np.concatenate([x, np.nextafter(x[abs(x) > 1], np.zeros((), dtype))])


def nearest(x, dtype):
    low, high = ends(dtype)
    if dtype in FLOATS:
        return float(min(max(x, low), high)) if math.isfinite(x) else x
    return 0 if math.isnan(x) else int(min(max(x, low), high))


def test_every_pair(jit):
    with np.errstate(invalid="ignore"):
        inputs = {source: samples(source) for source in REAL}
    padded = {name: np.resize(x, 4100) for name, x in inputs.items()}
    cast = jit(lambda xs: {a: {b: ew.saturate_cast(xs[a], b) for b in REAL} for a in REAL})
    for source, results in cast(padded).items():
        numbers = inputs[source].astype(float if source in FLOATS else source).tolist()
        for target, got in results.items():
            expected = np.resize(np.array([nearest(x, target) for x in numbers], target), got.shape)
            assert got.dtype == expected.dtype
            common = float if target in FLOATS else target
            got, expected = np.asarray(got).astype(common), expected.astype(common)
            np.testing.assert_array_equal(got, expected, f"{source} to {target}")
            assert (np.signbit(got) == np.signbit(expected))[expected == 0].all()


def test_worked_example():
    assert ew.saturate_cast(np.float32(3e9), "int32").item() == 2147483647


def test_gradient_stops_where_it_saturates(on_reference):
    gradient = ew.grad(lambda x: ew.saturate_cast(x, "float16").astype("float32").sum())
    assert gradient(np.array([1, 1e6, -1e6])).tolist() == [1, 0, 0]


def test_complex_is_refused():
    for x, dtype in [(1j, "float32"), (1.0, "complex64")]:
        with pytest.raises(ew.DTypeError, match="saturate_cast does not take c"):
            ew.saturate_cast(x, dtype)
