"""clip, the rectifiers, maximum and minimum."""

from math import inf, nan

import numpy as np
import oracles
import pytest
from oracles import INTEGERS, ORDERED, assert_same, edge_values

import edgewise as ew


def f32(*numbers):
    return np.array(numbers, np.float32)


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
@pytest.mark.share(12)
def test_every_triple_of_edges(jit, dtype):
    edges = edge_values(dtype, subnormals=False)
    x, low, high = edges[:, None, None], edges[:, None], edges

    def clipped(xp, x, low, high):
        rectified = (xp.relu(high), xp.relu6(high)) if dtype.kind != "b" else ()
        return xp.clip(x, low, high), xp.maximum(low, high), xp.minimum(low, high), *rectified

    got = jit(lambda *xs: clipped(ew, *xs))(x, low, high)
    assert_same(got, clipped(oracles, x, low, high))


@pytest.mark.parametrize("dtype", oracles.FLOATS, ids=str)
@pytest.mark.parametrize("repeats", [1, 1001])
@pytest.mark.share(8)
def test_constant_bounds_and_nested_clips(jit, dtype, repeats):
    """A backend rewrites clips whose bounds it can see, and so does canonicalize."""
    x = np.tile(edge_values(dtype, subnormals=False), repeats)
    bounds = [(-4, 4), (-2, nan), (nan, 1), (1, -1), (-0.0, 0.0), (0.0, -0.0), (-inf, inf)]

    def clipped(xp, x):
        nested = xp.relu(xp.clip(x, -1, 7)), xp.clip(xp.relu6(x), -3, -0.0), xp.relu6(xp.relu(x))
        return [xp.clip(x, low, high) for low, high in bounds] + list(nested)

    want = [np.tile(y, repeats) for y in clipped(oracles, x[: x.size // repeats])]
    assert_same(jit(lambda x: clipped(ew, x))(x), want)


def test_examples(jit):
    clip = jit(ew.clip)
    assert_same(clip(f32(nan, inf, -inf), -4, 4), f32(nan, 4, -4))
    assert_same(clip(f32(1, 5), -2, nan), f32(nan, nan))
    assert_same(clip(0, 1, -1), np.int64(-1))
    assert_same(clip(np.uint8([0, 255]), 0, 4550), np.uint8([0, 255]))
    assert_same(jit(ew.relu)(f32(-0.0, nan)), f32(0.0, nan))


def test_a_missing_bound_has_no_effect(jit):
    x = f32(-inf, -0.0, 3, inf, nan)
    got = jit(lambda x: (ew.clip(x), ew.clip(x, max=1), np.clip(x, 1, None), x.clip(min=-1)))(x)
    want = x, f32(-inf, -0.0, 1, 1, nan), f32(1, 1, 3, inf, nan), f32(-1, -0.0, 3, inf, nan)
    assert_same(got, want)


@pytest.mark.parametrize("clip", [ew.clip, ew.clip_by_value])
def test_an_integer_bound_beyond_the_range_has_no_effect(jit, clip):
    xs = [edge_values(dtype) for dtype in INTEGERS if dtype != np.uint64]
    traced = jit(lambda xs, low, high: [clip(x, low, high) for x in xs])
    assert_same(traced(xs, -(2**63), 2**63 - 1), xs)
    xs += [edge_values("uint64"), f32(-inf, 1, inf)]
    assert_same(jit(lambda xs: [clip(x, -(10**400), 10**400) for x in xs])(xs), xs)


def test_a_bound_beyond_the_other_side_is_an_error(jit):
    for clip in (jit(lambda x, _: ew.clip(x, 300)), jit(ew.clip)):
        with pytest.raises(ew.DTypeError, match="300 does not fit in uint8"):
            clip(np.uint8([1]), 300)


def test_clip_by_value_keeps_the_type(jit):
    clip = jit(ew.clip_by_value)
    assert_same(clip(f32(0, 9), np.float64(0.1), np.int64([5, 6])), f32(0.1, 6))
    assert_same(clip(np.int8([-128, 127]), np.int64(-300), np.uint64(2**63)), np.int8([-128, 127]))


@pytest.mark.parametrize("low", [(), (7, 0)])
@pytest.mark.parametrize("high", [(), (7, 0)])
def test_clip_by_value_of_nothing(jit, low, high):
    x, low, high = (np.zeros(shape, np.float32) for shape in [(7, 0), low, high])
    assert_same(jit(ew.clip_by_value)(x, low, high), x)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: ew.clip_by_value(np.ones((2, 3, 1), np.float32), 1.0, f32(1, 2)), ew.ShapeError),
        (lambda: ew.clip_by_value(f32(1, 2), np.ones((1, 2), np.float32), 3), ew.ShapeError),
        (lambda: ew.clip_by_value(np.int32([1]), 0.0, 1), ew.DTypeError),
        (lambda: ew.clip_by_value(np.int32([1]), 0, f32(1)), ew.DTypeError),
        (lambda: ew.clip(f32(1, 2), f32(1, 2, 3)), ew.ShapeError),
        (lambda: ew.clip(f32(1, 2), 1j), ew.DTypeError),
        (lambda: ew.relu(np.ones(2, complex)), ew.DTypeError),
    ],
)
def test_refusals(call, error):
    with pytest.raises(error):
        call()
