"""Each schedule against the interpreter on the unscheduled program, around its thresholds."""

import numpy as np
import pytest

import edgewise as ew
from edgewise.driver.dumps.stages import canonical
from edgewise.ir import dtypes
from edgewise.ir.interpreter import interpret
from edgewise.passes.rewriter import recording
from edgewise.passes.targets.cpu import schedule_cpu
from edgewise.passes.targets.cpu.selection import LONG, SHORT, SMALL, VERY_LONG, _block_length
from edgewise.passes.targets.cpu.sorting import FEW, MANY
from edgewise.passes.targets.cpu.tiling import LARGE_BYTES

pytestmark = pytest.mark.share(20)

TYPES = sorted(dtype.name for dtype in dtypes.ORDERED)


def view(length, dtype, count):
    """`count` rows. The first ones put each special winner first, last, and near the end."""
    dtype, rng = np.dtype(dtypes.as_dtype(dtype)), np.random.default_rng(length)
    rows = rng.integers(0, 2 if dtype.kind == "b" else 50, (count, length)).astype(dtype)
    if dtype in dtypes.FLOAT:
        tiny = dtypes.finfo(dtype).smallest_subnormal
        cases = [(1, np.nan), (1, -np.nan), (-0.0, 0.0), (0.0, -0.0), (0, tiny), (0, -tiny)]
        cases += [(-np.inf, -3), (np.inf, 3), (np.nan, 1)]
    else:
        low, high = dtypes.limits(dtype)
        cases = [(low, high), (high, low), (low, low)]
    places = [[0], [length - 1], [length // 2, length - 1], [max(length - 9, 0), length - 1]]
    planted = [(case, place) for place in places for case in cases]
    for row, ((background, winner), place) in zip(rows, planted, strict=False):
        row[:], row[place] = background, winner
    return rows


def arranged(length, dtype, inner):
    count = max(48, -(-SMALL // length))
    rows = view(length, dtype, -(-count // inner) * inner)
    return np.ascontiguousarray(rows.reshape(-1, inner, length).transpose(0, 2, 1))


def assert_same(got, expected):
    for a, b in zip(map(np.asarray, got), expected, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if b.dtype in dtypes.FLOAT:
            a, b = a.astype(np.float64), b.astype(np.float64)
            np.testing.assert_array_equal(np.signbit(a) | np.isnan(a), np.signbit(b) | np.isnan(b))
        np.testing.assert_array_equal(a, b)


def check(fn, *args, on_xla=False):
    """Returns the names of the schedules that applied."""
    program = ew.trace(fn, *args)
    expected = interpret(program._function, args)
    with recording() as applied:
        scheduled = schedule_cpu(canonical(program._function))
    assert_same(interpret(scheduled, args), expected)
    if on_xla:
        assert_same(program.compile("xla")(*args), expected)
    return {name for name, _ in applied}


def every_selection(x):
    return (ew.argmax(x, 1), ew.max(x, 1), *ew.min_with_index(x, 1))


def the_other_way(x):
    return (ew.argmin(x, 1), ew.min(x, 1), *ew.max_with_index(x, 1))


@pytest.mark.parametrize("inner", [1, 2, 3, 16])
@pytest.mark.parametrize(
    "length", [1, 2, *(n + d for n in (SHORT, LONG, VERY_LONG) for d in (-1, 0, 1))]
)
@pytest.mark.share(8)
def test_selection_around_each_threshold(length, inner):
    x = arranged(length, "float32", inner)
    applied = check(every_selection, x, on_xla=inner in (1, 16) and length % 2) | check(
        the_other_way, x
    )
    is_blocked = length >= LONG or (length > SHORT and inner > 1)
    assert ("select_by_blocks" in applied) == is_blocked
    assert "unroll_short_axis" in applied or length > SHORT


@pytest.mark.parametrize("length", [VERY_LONG - 1, VERY_LONG, VERY_LONG + 1])
def test_the_longer_blocks_of_huge_operands(length, monkeypatch):
    x = arranged(length, "float32", 16)
    monkeypatch.setitem(_block_length.__globals__, "HUGE_BYTES", x.nbytes)
    assert "select_by_blocks" in check(every_selection, x, on_xla=length > VERY_LONG)


@pytest.mark.parametrize("size", [SMALL - 1, SMALL, SMALL + 1])
def test_small_operands_keep_the_plain_reduce(size):
    for row in view(size, "float32", 36)[::5]:
        assert ("select_by_blocks" in check(lambda x: [ew.argmax(x)], row)) == (size >= SMALL)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.share(1)
def test_every_type(dtype):
    def everything(short, long, columns):
        return (
            *ew.min_with_index(short, 1),
            ew.argmax(long, 1),
            ew.max(columns, 1),
            *ew.top_k(long, 3, 1),
        )

    arrays = arranged(5, dtype, 1), arranged(301, dtype, 1), arranged(35, dtype, 16)
    assert {"unroll_short_axis", "select_by_blocks", "top_k_by_blocks"} <= check(
        everything, *arrays, on_xla=True
    )
    for x in arrays:
        check(the_other_way, x)
        check(
            lambda x: (
                *ew.top_k(x, 2, 1, largest=False),
                ew.sort(x, 1),
                ew.argsort(x, 1, descending=True),
            ),
            x,
        )


def test_several_axes_and_narrow_indices():
    x = view(6000, "float32", 40).reshape(40, 60, 100)
    assert "select_by_blocks" in check(lambda x: [ew.argmax(x, (1, 2), index_dtype="int16")], x)
    assert "select_by_blocks" not in check(lambda x: [ew.argmax(x, (0, 2))], x)


def test_producers_are_fused_unless_they_are_needed_anyway():
    x, bias = view(5000, "float32", 40), np.arange(5000, dtype=np.float32) % 7

    def fused(x, bias):
        return [ew.argmax(ew.clip(ew.relu(2 * x + bias - bias[:40, None]), 0, 60), 1)]

    def shared(x, bias):
        y = ew.relu(x + bias)
        return y, ew.argmax(y, 1)

    def whole_results(fn):
        function = schedule_cpu(canonical(ew.trace(fn, x, bias)._function))
        return [op.kind.name for op in function.ops if op.results[0].shape == x.shape]

    check(fused, x, bias, on_xla=True)
    check(shared, x, bias)
    assert whole_results(fused) == []
    assert whole_results(shared) == ["broadcast", "add", "relu"]


@pytest.mark.parametrize("inner", [1, 3])
@pytest.mark.parametrize("k", [1, FEW, FEW + 1, 50])
@pytest.mark.parametrize("ratio, extra", [(1, 0), (8, -1), (8, 0), (8, 1), (300, 7)])
@pytest.mark.share(14)
def test_top_k_around_its_thresholds(ratio, extra, k, inner):
    x = arranged(ratio * k + extra, "float32", inner)

    def both(x):
        return (*ew.top_k(x, k, 1), *ew.top_k(x, k, 1, largest=False))

    applied = check(both, x, on_xla=(extra, k, inner) in [(7, 50, 1), (1, FEW, 3)])
    assert ("top_k_by_blocks" in applied) == (ratio * k + extra >= 8 * k)


def ops_of_top_k(x, k, axis):
    function = canonical(ew.trace(lambda x: ew.top_k(x, k, axis), x)._function)
    return [op.kind.name for op in schedule_cpu(function).walk()]


@pytest.mark.parametrize(
    "length, k, size, way",
    [
        (16, FEW, MANY - 16, {"sort"}),
        (16, FEW, MANY, {"scan"}),
        (16, FEW + 1, MANY, {"sort"}),
        (8 * FEW - 1, FEW, 2 * MANY, {"scan"}),
        (FEW + 1, 3, 2 * MANY, {"scan"}),
        (FEW, FEW, MANY, set()),
        (FEW, 3, MANY - FEW, {"sort"}),
        (FEW - 1, 3, 2 * MANY, set()),
        (1, 1, MANY, set()),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int32", "uint32"])
def test_a_few_of_many_short_lanes_need_no_sort(length, k, size, way, dtype):
    x = view(length, dtype, size // length)
    check(lambda x: ew.top_k(x, k), x, on_xla=(dtype, size) == ("float32", MANY))
    check(lambda x: ew.top_k(x, k, 0, largest=False), x.T.copy())
    assert {"sort", "scan"}.intersection(ops_of_top_k(x, k, 1)) == way


@pytest.mark.parametrize("dtype", ["float16", "float64", "uint64", "bool"])
def test_counting_takes_every_width(dtype):
    x = view(4, dtype, MANY // 4)
    assert "top_k_by_counting" in check(lambda x: ew.top_k(x, 3), x, on_xla=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length, k, sorts", [(2**17, 9, 3), (2**17 + 5, 50, 7), (5003, 50, 7)])
@pytest.mark.share(2)
def test_large_searches_are_split_again(length, k, sorts, dtype):
    x = view(length, dtype, 36)[::3]
    check(lambda x: ew.top_k(x, k), x, on_xla=length == 5003)
    assert ops_of_top_k(x, k, 1).count("sort") >= sorts


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint32", "int8", "bool"])
def test_sort_as_one_integer_array(dtype):
    def sorts(x):
        return ew.sort(x, 1), ew.sort(x, 0, descending=True), ew.argsort(x, 1, descending=True)

    assert "sort_one_integer_array" in check(sorts, arranged(100, dtype, 2), on_xla=True)


@pytest.mark.parametrize("extra", [-1, 0, 37])
def test_a_product_is_tiled(extra):
    rng = np.random.default_rng(0)
    # Small integers keep every sum exact, so that only the ties are left to get wrong.
    x = rng.integers(-3, 4, (LARGE_BYTES // 4 // 512 + extra, 4)).astype(np.float32)
    centres = rng.integers(-3, 4, (512, 4)).astype(np.float32)

    def nearest(x, c):
        return ew.min_with_index((x * x).sum(1, keepdims=True) + (c * c).sum(1) - 2 * x @ c.T, 1)

    def best_by_column(x, c):
        return ew.top_k(c @ x.T, 2, axis=0)

    assert ("tile_product" in check(nearest, x, centres, on_xla=True)) == (extra >= 0)
    assert ("tile_product" in check(best_by_column, x, centres)) == (extra >= 0)


def test_a_product_that_is_returned_is_not_tiled():
    def scores_and_best(x, c):
        scores = x @ c
        return scores, scores.argmax(1)

    program = ew.trace(scores_and_best, ew.Spec((100000, 8), "f32"), ew.Spec((8, 512), "f32"))
    with recording() as applied:
        schedule_cpu(program._function)
    assert "tile_product" not in dict(applied)
