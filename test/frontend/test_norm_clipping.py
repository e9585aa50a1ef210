"""clip_by_norm and clip_by_global_norm, against exact arithmetic."""

import decimal

import ml_dtypes
import numpy as np
import pytest

import edgewise as ew

FLOATS = ["float16", "bfloat16", "float32", "float64"]


def exact(x, limit):
    """The clipped elements and the norm. Decimals have room for any square."""
    numbers = [decimal.Decimal(float(v)) for v in x]
    norm, limit = sum(v * v for v in numbers).sqrt(), decimal.Decimal(limit)
    return [float(v * limit / norm if norm > limit else v) for v in numbers], float(norm)


def both(x, limit):
    (head, tail), norm = ew.clip_by_global_norm([x[:1], x[1:]], limit)
    return ew.clip_by_norm(x, limit), ew.concat([head, tail]), norm


@pytest.mark.parametrize("size", [2, 4100])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.share(5)
def test_whole_range(jit, dtype, size):
    info, clip = ml_dtypes.finfo(dtype), jit(both)
    top, tiny, rtol = float(info.max), float(info.smallest_normal), 4 * float(info.eps)
    for pair, limit in [
        ((300, 400), 1.0),
        ((top, -top / 3), 1.0),
        ((top, top), top / 2),
        ((top**0.5, top**0.5), 2.0),
        ((tiny * 3072, tiny * 4096), tiny * 512),
    ]:
        x = np.resize(np.array(pair, dtype), size)
        expected, norm = exact(x, limit)
        *clipped, found = clip(x, limit)
        for got in clipped:
            assert got.dtype == x.dtype
            np.testing.assert_allclose(np.asarray(got, float), expected, rtol=rtol * size**0.25)
        assert found.dtype == (np.float64 if dtype == "float64" else np.float32)
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(found, found.dtype.type(norm), rtol=rtol * size**0.25)

    subnormal = float(info.smallest_subnormal)
    for pair, limit in [((0.1, subnormal), 99.0), ((-0.0, 0), 0.0), ((top, top), np.inf)]:
        x = np.resize(np.array(pair, dtype), size)
        assert [np.asarray(y).tobytes() for y in clip(x, limit)[:2]] == [x.tobytes()] * 2

    for last, limit in [(np.inf, 1.0), (np.nan, 1.0), (-np.inf, np.inf), (1, np.nan), (1, -1.0)]:
        x = np.ones(size, dtype)
        x[-1] = last
        assert np.isnan(np.asarray(clip(x, limit)[:2], float)).all()


def test_worked_examples():
    found = ew.clip_by_norm(np.array([300, 400], np.float16), 1)
    np.testing.assert_array_equal(found, np.array([0.6, 0.8], np.float16))
    found = ew.clip_by_norm(np.array([3e38, 1e38], np.float32), 1)
    np.testing.assert_allclose(found, np.array([3, 1]) / 10**0.5, rtol=3e-7)


def test_each_slice_has_its_own_norm_and_limit(jit):
    x = np.array([[3e37, 4e37], [0.3, 0.4], [np.inf, 1], [3, 4], [3e-30, 4e-30]], np.float32)
    limits = np.array([[1], [1], [1], [2], [1e-30]])
    expected = [[0.6, 0.8], [0.3, 0.4], [np.nan] * 2, [1.2, 1.6], [6e-31, 8e-31]]
    clip = jit(lambda x, c: (ew.clip_by_norm(x, c, -1), ew.clip_by_norm(x.T, c.T, (0,)).T))
    np.testing.assert_allclose(clip(x, limits), [expected] * 2, rtol=3e-7)


def test_trees_of_mixed_types_with_slices_and_none(on_reference):
    rows = ew.IndexedSlices(np.array([[5.0], [-1.0]]), np.array([7, 7]))
    tree = {"a": np.array([3], np.float16), "rows": rows, "none": None, "empty": np.ones(0)}
    found, norm = ew.clip_by_global_norm(tree, 2.5)
    assert (norm.item(), found["a"].item(), found["a"].dtype) == (5, 1.5, np.float16)
    assert (found["rows"].values.tolist(), found["none"]) == ([[2.5], [-0.5]], None)
    assert ew.clip_by_global_norm({}, 1)[1].item() == 0


@pytest.mark.parametrize("limit", [0.5, 50.0])
def test_gradients(limit):
    ew.testing.check_grads(both, np.array([1.0, -2, 3]), limit, order=2, backend="reference")


def test_gradient_without_a_limit_and_beyond_overflow(on_reference):
    def gradient(x, limit):
        return ew.grad(lambda x: sum(y[0] for y in both(x, limit)[:2]))(np.float32(x))

    assert gradient([3, 4], np.inf).tolist() == [2, 0]
    np.testing.assert_allclose(gradient([3e25, 4e25], 1), [2.56e-26, -1.92e-26], rtol=1e-5)


def test_refusals():
    with pytest.raises(ew.DTypeError, match="clip_by_norm does not take i64"):
        ew.clip_by_norm(np.arange(3), 1)
    with pytest.raises(ew.DTypeError, match=r"tree\.n does not take i64"):
        ew.clip_by_global_norm({"n": np.arange(3)}, 1)
    with pytest.raises(ew.ShapeError, match="clip_by_norm cannot broadcast"):
        ew.clip_by_norm(np.ones(3), np.ones(3))
    with pytest.raises(ew.ShapeError, match="scalar for c"):
        ew.clip_by_global_norm([np.ones(3)], np.ones(3))
