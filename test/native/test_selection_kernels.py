"""Each selecting kernel against its region, at every length around its vectors and its tiles."""

import itertools

import numpy as np
import pytest
from kernels_everywhere import TILE_BYTES
from native.fenced import check
from native.inputs import TYPES, hostile, mixed, planted

import edgewise as ew
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.lowering.native import lower_kernel, network

EXTREMES = {
    "argmax": ew.argmax,
    "argmin": lambda x, axis: ew.argmin(x, axis, index_dtype="int32"),
    "max": ew.max,
    "min": ew.min,
    "max_with_index": ew.max_with_index,
    "min_with_index": ew.min_with_index,
    "both": lambda x, axis: (ew.argmax(x, axis), ew.max(x, axis)),
}
SORTS = {
    "sort": ew.sort,
    "descending": lambda x, axis: ew.sort(x, axis, descending=True),
    "argsort": ew.argsort,
    "argsort-descending": lambda x, axis: ew.argsort(x, axis, descending=True),
}


def lengths(dtype):
    """All up to past two vectors, and those around one, two and three tiles."""
    tile = TILE_BYTES // dtypes.as_dtype(dtype).itemsize
    return [*range(2, 68), *(n * tile + step for n in (1, 2, 3) for step in (-1, 0, 1, 37))]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", EXTREMES)
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.share(8)
def test_extremes(name, dtype, axis):
    for length in lengths(dtype):
        x = planted(length, dtype)
        assert check(lambda x: EXTREMES[name](x, axis), x if axis else x.T.copy())


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
@pytest.mark.share(1)
def test_every_count_of_columns(dtype):
    for count in [*range(1, 68), 127, 128, 129, 255, 256, 257, 300]:
        for length in (3, 41):
            x = mixed((count, length), dtype).T.copy()
            assert check(lambda x: ew.max_with_index(x, 0), x)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", SORTS)
@pytest.mark.share(3)
def test_sorts(name, dtype):
    for length in [*range(2, 68), 255, 1000]:
        for x in (mixed((rows, length), dtype) for rows in (1, 3, 19)):
            assert check(lambda x: SORTS[name](x, 1), x)
    assert check(lambda x: SORTS[name](x, 1), mixed((3, 70, 5), dtype))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.share(1)
def test_top_k(dtype, largest):
    for length in [*range(2, 68), 300, 1025, 5003]:
        for k in {1, 2, min(length, 7), length // 2, length}:
            for x in (planted(length, dtype)[::3].copy(), mixed((1, length), dtype)):
                assert check(lambda x, k=k: ew.top_k(x, k, largest=largest), x)


def kth(x, places, axis):
    return [Tracer(y) for y in ops.kth.many(value(x), value(places), axis=axis)]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("results", [slice(0, 1), slice(1, 2), slice(0, 2)], ids=str)
@pytest.mark.share(1)
def test_kth(dtype, results):
    rng = np.random.default_rng(0)
    for length in [*range(2, 68), 300, 1025, 5003]:
        for rows, count in [(1, 1), (1, 7), (3, 4), (19, 3), (2, 40)]:
            x, places = mixed((rows, length), dtype), rng.integers(-1, length + 2, (rows, count))
            assert check(lambda *xs: kth(*xs, 1)[results], x, places)
            assert check(lambda *xs: kth(*xs, 0)[results], x.T.copy(), places.T.copy())


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.share(2)
def test_ranks_and_extremes_of_sliding_windows(dtype):
    x = mixed((3, 400), dtype)
    for width, axis in itertools.product([2, 5, 24, 25, 31, 32, 33, 250], [0, 1]):

        def of_windows(x, width=width, axis=axis):
            windows = np.lib.stride_tricks.sliding_window_view(x, width, axis)
            return np.sort(windows)[..., [0, width // 2, -1]][..., :2], windows.argmax(-1)

        assert check(of_windows, x if axis else x.T.copy())


def test_a_network_sorts_every_input():
    """It is enough that it sorts zeros and ones."""
    for length in range(2, network.LONGEST + 1):
        rows = np.random.default_rng(0).random((length, 4000)) < np.linspace(0, 1, 4000)
        if length <= 14:
            rows = np.arange(2**length) >> np.arange(length)[:, None] & 1 == 1
        expected = np.sort(rows, 0)
        for i, j in network.comparators(length):
            rows[i], rows[j] = rows[i] & rows[j], rows[i] | rows[j]
        assert (rows == expected).all()


@pytest.mark.parametrize("length", [0, 1])
def test_axes_with_nothing_to_compare_need_no_kernel(length):
    x = mixed((40, length), "float32")
    assert not check(lambda x: (ew.sort(x), ew.argsort(x), ew.top_k(x, length)), x)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("cores", [1, 2, 7, 64])
@pytest.mark.share(2)
def test_hostile_orders_on_any_number_of_cores(dtype, cores):
    def quickly(x):
        return np.quantile(x, [0.001, 0.5, 0.9], method="lower"), ew.top_k(x, 4000)

    def selections(x):
        return ew.sort(x), ew.argsort(x), ew.top_k(x, 100), ew.argmax(x), *quickly(x)

    for x in hostile(20011):
        assert len(check(selections, x.astype(dtype), cores=cores)) == 6


@pytest.mark.parametrize(("length", "k"), [(4000, 100), (20000, 500), (4015, 30)])
def test_as_many_candidates_as_a_top_k_can_have(length, k):
    """Ties with the bound come first, and then all but k groups of better elements."""
    for groups, start in itertools.product([k - 2, k - 1, k], [16 * k - 1, 16 * k]):
        x = np.zeros(length, np.float32)
        x[start : start + 16 * groups], x[-15:-1] = np.arange(1, 16 * groups + 1), 1e6
        assert check(lambda x: ew.top_k(x, k), x)


def test_a_stencil_does_not_multiply_the_reads():
    (op,) = check(lambda x: np.abs(np.diff(x, n=24)).argmax(), mixed((300,), "float64"))
    assert len(op.attrs["body"].ops) < 100


def test_64_bit_keys_that_differ_only_in_their_last_bits():
    x = 1 + np.random.default_rng(0).integers(0, 3000, (2, 2000)) * 2.0**-52
    assert check(lambda x: (ew.argsort(x), ew.top_k(x, 30)), x)


def test_a_sort_keeps_each_nan_and_zero_in_its_place():
    bits = np.uint32([0x7FC00001, 0xFFC00000, 0x7FFFFFFF, 0x80000000, 0, 1, 0x3F800000])
    x = np.random.default_rng(0).choice(bits, 50_000).view(np.float32)
    assert (
        ew.jit(np.sort, target="native")(x).tobytes() == x[np.argsort(x, kind="stable")].tobytes()
    )


VIEWS = {
    "transposed": lambda x, w: (x * w).transpose(2, 0, 1).argmax(1),
    "sliced": lambda x, w: (x - w)[1:, ::2, 3:].argmin(-1),
    "reversed": lambda x, w: ew.top_k(x[::-1, :, ::-1], 3),
    "joined": lambda x, w: abs(x).reshape(5, -1).argmax(1),
    "copied": lambda x, w: (x + w).transpose(1, 0, 2).reshape(-1, 50).max(1),
    "apart": lambda x, w: ew.max_with_index(x, (0, 2)),
    "all of a broadcast": lambda x, w: ew.argmax(x * w),
    "masked": lambda x, w: np.where(np.arange(50) < w[0], x, -np.inf).argmax(-1),
    "without NaN": lambda x, w: np.nanargmax(x, (1, 2)),
    "moved along": lambda x, w: ew.take_along_axis(x * w, ew.argsort(x, 1), 1),
}


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.share(4)
def test_views_and_producers(name):
    assert check(VIEWS[name], mixed((5, 18, 50), "float32"), mixed((50,), "float32"))


def test_shapes_of_one_kind_share_their_code():
    def kernel_for(shape):
        (op,) = check(lambda x: (x / x.shape[-1]).argmax(-1), mixed(shape, "float32"))
        return lower_kernel(op, {}).kernel.name

    assert len({kernel_for(shape) for shape in [(3, 100), (7, 5, 1031), (2, 17)]}) == 1
