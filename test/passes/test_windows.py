"""What is computed from sliding windows has NumPy's values, and never stores the windows."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows

import edgewise as ew
from edgewise.driver.targets import TARGETS, compile_for
from edgewise.ir import ops
from edgewise.passes.legalize.windows import products, tiling
from edgewise.passes.rewriter import recording

RNG = np.random.default_rng(0)


def slid(x, w):
    return windows(x, len(w))


def patches(x, w):
    """Of an image, with as many elements in each as w has."""
    side = math.isqrt(len(x))
    return windows(x[: side * side].reshape(side, side), (len(w) // 5, 5))


def at_peak(x, w):
    peaks = (slid(x, w) * w).argmax(1, keepdims=True)
    return np.take_along_axis(slid(x, w), peaks, 1)


def in_a_loop(x, w):
    each = slid(x, w)
    if isinstance(x, np.ndarray):
        return np.stack([(each * k).std(1) for k in w[:2]])
    return ew.scan(lambda state, k: (state, (each * k).std(1)), 0, w[:2])[1]


CASES = {
    "sum": lambda x, w: slid(x, w).sum(1),
    "nanmean": lambda x, w: np.nanmean(slid(x, w), 1),
    "std": lambda x, w: slid(x, w).std(1),
    "range": lambda x, w: np.ptp(slid(x, w), axis=1),
    "argmax": lambda x, w: slid(x, w).argmax(1),
    "median": lambda x, w: np.median(slid(x, w), 1),
    "percentiles": lambda x, w: np.percentile(slid(x, w), [5, 95], axis=1),
    "any": lambda x, w: (slid(x, w) > w + 3).any(1),
    "distances": lambda x, w: np.linalg.norm(slid(x, w) - w, axis=1),
    "times taps": lambda x, w: slid(x, w) @ w,
    "times a matrix": lambda x, w: slid(x, w) @ np.stack([w, w * w], 1),
    "lags": lambda x, w: x[len(w) - 1 :] @ slid(x, w),
    "covariance": lambda x, w: slid(x, w).T @ slid(x, w),
    "stepped": lambda x, w: abs(slid(x, w) - w)[5::2].max(1),
    "reversed": lambda x, w: (slid(x, w) * w)[-2::-2, ::-1].argmin(1),
    "differences": lambda x, w: abs(np.diff(slid(x, w) * w, axis=0)).sum(1),
    "drawdown": lambda x, w: slid(x, w).cumsum(1).min(1),
    "at the peak": at_peak,
    "ends": lambda x, w: slid(x, w)[:, -1] - slid(x, w)[:, 0],
    "across windows": lambda x, w: np.cos(slid(x, w) * w).mean(0),
    "everything": lambda x, w: (((slid(x, w) - w) ** 2).sum(), (slid(x, w) * w).max()),
    "columns": lambda x, w: windows(x.reshape(-1, 4), len(w), axis=0) @ w,
    "dilation": lambda x, w: patches(x, w).max((2, 3)),
    "local spread": lambda x, w: patches(x, w).std((2, 3)),
    "median filter": lambda x, w: np.median(patches(x, w), (2, 3)),
    "patches as rows": lambda x, w: patches(x, w).reshape(-1, len(w)) @ w,
    "in a loop": in_a_loop,
    "convolve": np.convolve,
    "correlate": np.correlate,
    "short by long": lambda x, w: np.correlate(w, x, "same"),
}
GRADIENTS = {
    name: ew.grad(lambda x, w, name=name: (CASES[name](x, w) ** 2).sum(), (0, 1))
    for name in ("sum", "std", "range", "times taps", "convolve")
}


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "LARGE", 2**12)
    monkeypatch.setattr(tiling, "TILE", 2**10)
    monkeypatch.setattr(products, "FEWEST_TERMS", 0)


def assert_close(found, expected, tolerance=1e-11):
    for a, b in zip(*(y if isinstance(y, tuple) else [y] for y in (found, expected)), strict=True):
        np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)


@pytest.mark.share(6)
@pytest.mark.parametrize("target", ["native", "cpu", "portable", "iree"])
@pytest.mark.parametrize("name", CASES)
def test_values(small_tiles, name, target):
    x, w = RNG.standard_normal(1004), RNG.standard_normal(45)
    assert_close(ew.jit(CASES[name], target=target, device="cpu")(x, w), CASES[name](x, w))


@pytest.mark.share(2)
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients(small_tiles, name):
    x, w = RNG.standard_normal(1004), RNG.standard_normal(45)
    expected = ew.jit(GRADIENTS[name], backend="reference")(x, w)
    assert_close(ew.jit(GRADIENTS[name])(x, w), expected)


def test_gradient_of_windows_along_two_axes(small_tiles):
    gradient = ew.grad(lambda x, w: CASES["local spread"](x, w).sum())
    x, w = RNG.standard_normal(1004), np.zeros(45)
    assert_close(ew.jit(gradient)(x, w), ew.jit(gradient, backend="reference")(x, w))


def largest_stored(function):
    """A kernel's region stores nothing."""
    sizes = [x.type.size for op in function.ops for x in op.results]
    regions = [r for op in function.ops if op.kind is not ops.kernel for r in op.regions.values()]
    return max([0, *sizes, *map(largest_stored, regions)])


@pytest.mark.share(20)
@pytest.mark.parametrize("target", ["native", "cpu", "portable", "gpu", "iree"])
@pytest.mark.parametrize("name", [*CASES, *(f"gradient of {name}" for name in GRADIENTS)])
def test_no_value_is_far_larger_than_the_input(name, target):
    fn = CASES.get(name) or GRADIENTS[name.removeprefix("gradient of ")]
    program = ew.trace(fn, np.zeros(200_000), np.zeros(500))
    assert largest_stored(compile_for(program._function, TARGETS[target]).function) <= 2**21


@pytest.mark.share(3)
@pytest.mark.parametrize("target", ["native", "cpu", "portable", "gpu"])
@pytest.mark.parametrize("name", ["convolve", "std", "range", "argmax"])
def test_memory_that_xla_takes(name, target):
    jitted = ew.jit(CASES[name], target=target, device="cpu")
    jitted(RNG.standard_normal(200_000), RNG.standard_normal(500))
    (runner,) = jitted._executables.runners()
    assert runner.built.executable.loaded.get_compiled_memory_stats().temp_size_in_bytes < 2**25


@pytest.mark.share(3)
@pytest.mark.parametrize("name", ["sum", "std", "argmax", "everything", "convolve"])
def test_named_sizes(name):
    fn, w = CASES[name], RNG.standard_normal(45)
    program = ew.trace(fn, ew.Spec(("n",), "f64"), w)
    with recording() as applied:
        compiled = program.compile(backend="iree")
        for x in map(RNG.standard_normal, (45, 7001)):
            assert_close(compiled(x, w), fn(x, w))
    assert {"tile_windows", "reduce_by_doubling"} & {rule for rule, _ in applied}


@pytest.mark.share(3)
@pytest.mark.parametrize("width", [16, 37, 127])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
def test_extremes_keep_nan_zeros_and_subnormals(dtype, width):
    tiny = ml_dtypes.finfo(dtype).smallest_subnormal
    kinds = np.array([-0.0, 0.0, -tiny, tiny, -np.inf, np.inf, -np.nan], dtype)
    x = RNG.choice(kinds, 60, p=[0.35, 0.35, 0.1, 0.1, 0.03, 0.03, 0.04]).repeat(50)

    def fn(x):
        return windows(x, width).max(1), windows(x, width).min(1)

    for found, expected in zip(ew.jit(fn)(x), ew.jit(fn, backend="reference")(x), strict=True):
        found, expected = found.astype(float), expected.astype(float)
        np.testing.assert_array_equal(found, expected)
        assert (np.signbit(found) == np.signbit(expected))[found == 0].all()


def test_a_sum_takes_only_its_own_window(on_target):
    x = np.full(300, -0.0, np.float32)
    x[[40, 100, 110, 200]] = np.nan, np.inf, -np.inf, 1e30
    x[201:230] = 1
    found = on_target(lambda x: windows(x, 20).sum(1))(x)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(found, windows(x, 20).sum(1), strict=True)
    assert not np.signbit(found[found == 0]).any()


def test_half_precision_sums_round_once():
    x = np.full(5000, 0.1, np.float16)
    found = ew.jit(lambda x: windows(x, 3000).sum(1))(x)
    np.testing.assert_array_equal(found, np.float16(3000 * float(x[0])))


@pytest.mark.share(2)
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_an_infinity_or_nan_spoils_only_the_results_that_it_enters(mode):
    convolve = ew.jit(lambda x, w: np.convolve(x, w, mode))
    x, w = RNG.random(9000) + 1, RNG.random(70) + 1
    bad_x, bad_w = x.copy(), w.copy()
    bad_x[[3, 4000]], bad_w[60] = (np.nan, np.inf), np.inf
    for pair in [(bad_x, w), (x, bad_w), (x, w)]:
        assert_close(convolve(*pair), np.convolve(*pair, mode))


@pytest.mark.share(2)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32", "complex128"])
def test_convolution_in_each_kind_of_type(dtype):
    x, w = (RNG.integers(0, 4, n) * (1 + 1j if "complex" in dtype else 1) for n in (9000, 70))
    x, w = x.astype(dtype), w.astype(dtype)
    found = ew.jit(lambda x, w: (np.convolve(x, w), np.correlate(w, x, "same")))(x, w)
    assert_close(found, (np.convolve(x, w), np.correlate(w, x, "same")), 0)


def test_a_long_correlation_keeps_its_digits():
    x, ones = np.full(400_000, 0.1, np.float32), np.ones(399_900, np.float32)
    np.testing.assert_allclose(ew.jit(np.correlate)(x, ones), 399_900 * float(x[0]), 1e-6)
