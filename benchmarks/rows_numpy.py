"""Functions as NumPy's users write them: `ew.jit` on the unchanged code, on NumPy's arrays."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import edgewise as ew
from benchmarks.checks import Comparison, equals, picking_from, within
from benchmarks.harness import Bench, Trial, our_temporaries, row, to_numpy
from benchmarks.rows_selection import describe

M = 2**20


def jitted_trial(
    bench: Bench, label: str, fn: Callable[..., Any], args: tuple[np.ndarray, ...], **fields: Any
) -> Trial:
    """Our contenders alone. The label has a `{}` for each argument whose type it shows."""
    contenders: dict[str, Callable[[], Any]]
    if bench.device == "cpu":
        ours = {name: ew.jit(fn, target=target) for name, target in bench.targets.items()}
        contenders = {name: lambda run=run: run(*args) for name, run in ours.items()}
    else:
        ours = {"edgewise": ew.jit(fn, device=bench.device)}
        contenders = {"edgewise": lambda: to_numpy(ours["edgewise"](*args))}
    return Trial(
        label.format(*map(describe, args)),
        contenders,
        traffic=sum(x.nbytes for x in args),
        temporaries=lambda: {"edgewise": our_temporaries(ours["edgewise"])},
        **fields,
    )


def as_written(
    bench: Bench,
    label: str,
    fn: Callable[..., Any],
    *args: np.ndarray,
    aim: float,
    compare: Comparison = equals,
) -> Trial:
    """Against NumPy on the same function."""
    expected = fn(*args)
    trial = jitted_trial(bench, label, fn, args, check=compare(expected), targets={"numpy": aim})
    trial.contenders["numpy"] = lambda: fn(*args)
    trial.traffic += sum(x.nbytes for x in jax.tree.leaves(expected))
    return trial


def in_both_types(bench: Bench, *shape: int, aim: float) -> Iterator[tuple[np.ndarray, float]]:
    """Data and its aim: float32 with the row's own, and float64, which must be level with NumPy."""
    yield bench.normal(*shape), aim
    yield bench.rng.standard_normal(shape), 1


def rounding(x: np.ndarray, ulps: int, in_any_order: bool = False) -> Comparison:
    return within(ulps * float(np.finfo(x.dtype).eps), in_any_order)


def along_rows(x: Any) -> Any:
    return x.argmax(1)


@row("16")
def beside_jax(bench: Bench) -> Iterator[Trial]:
    x, theirs = bench.normal(128, 131072), jax.jit(along_rows)
    trial = as_written(bench, "argmax {}, from and to NumPy", along_rows, x, aim=1.25)
    trial.contenders["jax"], trial.targets["jax"] = lambda: np.asarray(theirs(x)), 15
    yield trial


@row("19")
def argmax(bench: Bench) -> Iterator[Trial]:
    x = bench.normal(128, 131072)
    for array in (x, bench.normal(40000, 128), x.astype(np.float64)):
        yield as_written(bench, "x.argmax(1), {}", along_rows, array, aim=1.25)
    label = "x.argmax(0), {} in Fortran order"
    yield as_written(bench, label, lambda x: x.argmax(0), x.T, aim=1.25)


@row("20")
def one_row(bench: Bench) -> Iterator[Trial]:
    trial = as_written(bench, "x.argmax(1), {}", along_rows, bench.normal(1, 131072), aim=0.2)
    trial.calls, trial.traffic = 200, 0
    yield trial


@row("21")
def start_of_an_argsort(bench: Bench) -> Iterator[Trial]:
    for label, fn, shape in [
        ("np.argsort(-x, axis=1)[:, :10]", lambda x: np.argsort(-x, axis=1)[:, :10], (32, 131072)),
        ("np.argsort(x)[::-1][:10]", lambda x: np.argsort(x)[::-1][:10], (2 * M,)),
    ]:
        for x, aim in in_both_types(bench, *shape, aim=30):
            yield as_written(bench, label + ", {}", fn, x, aim=aim, compare=picking_from(x))


def best_in_order(x: Any, k: int) -> Any:
    """The indices of each row's k largest, as those write it who know that argsort is slow."""
    best = np.argpartition(-x, k, axis=1)[:, :k]
    order = np.argsort(-np.take_along_axis(x, best, axis=1), axis=1)
    return np.take_along_axis(best, order, axis=1)


@row("22")
def argpartition_then_sort(bench: Bench) -> Iterator[Trial]:
    label = "np.argpartition(-x, 50, axis=1)[:, :50], then sorted, {}"
    for x, aim in in_both_types(bench, 32, 131072, aim=5):
        yield as_written(
            bench, label, lambda x: best_in_order(x, 50), x, aim=aim, compare=picking_from(x)
        )


@row("23")
def nearest_neighbours(bench: Bench) -> Iterator[Trial]:
    def nearest(q: Any, b: Any) -> Any:
        return np.partition((b * b).sum(1) - 2 * q @ b.T, 10, axis=1)[:, :10]

    label = "the 10 least distances from {} to {}, by np.partition"
    for b, aim in in_both_types(bench, 65536, 128, aim=1.5):
        q, compare = bench.normal(256, 128, dtype=b.dtype), rounding(b, 64, in_any_order=True)
        yield as_written(bench, label, nearest, q, b, aim=aim, compare=compare)


@row("24")
def median(bench: Bench) -> Iterator[Trial]:
    for label, fn, shape, aim32 in [
        ("np.median(x), {}", lambda x: np.median(x), (4 * M,), 8),
        ("np.median(x, axis=1), {}", lambda x: np.median(x, axis=1), (4096, 1024), 2.5),
        ("np.median(x, axis=0), {}", lambda x: np.median(x, axis=0), (9, 512, 512), 4),
    ]:
        for x, aim in in_both_types(bench, *shape, aim=aim32):
            yield as_written(bench, label, fn, x, aim=aim, compare=rounding(x, 2))


@row("25")
def clip_to_percentiles(bench: Bench) -> Iterator[Trial]:
    def clip(x: Any) -> Any:
        return np.clip(x, *np.percentile(x, [1, 99]))

    def clip_beside_nan(x: Any) -> Any:
        return np.clip(x, *np.nanpercentile(x, [1, 99]))

    for x, aim in in_both_types(bench, 4 * M, aim=5):
        label, compare = "np.clip(x, *np.percentile(x, [1, 99])), {}", rounding(x, 4)
        yield as_written(bench, label, clip, x, aim=aim, compare=compare)
        label = "the same with np.nanpercentile, {}, 1% NaN"
        holed = np.where(bench.rng.random(x.shape) < 0.01, np.nan, x)
        yield as_written(bench, label, clip_beside_nan, holed, aim=aim, compare=compare)


@row("26")
def sort(bench: Bench) -> Iterator[Trial]:
    for x in (bench.normal(M), bench.rng.standard_normal(M)):
        yield as_written(bench, "np.sort(x), {}", lambda x: np.sort(x), x, aim=1.25)


@row("27")
def argsort(bench: Bench) -> Iterator[Trial]:
    for x, aim in in_both_types(bench, M, aim=2.5):
        yield as_written(bench, "x[np.argsort(x)], {}", lambda x: x[np.argsort(x)], x, aim=aim)


@row("28")
def top_p_by_hand(bench: Bench) -> Iterator[Trial]:
    def nucleus_size(logits: Any) -> Any:
        ranked = np.sort(logits, axis=1)[:, ::-1]
        mass = np.cumsum(np.exp(ranked - ranked[:, :1]), axis=1)
        return (mass < 0.9 * mass[:, -1:]).sum(axis=1) + 1

    label = "top-p by hand: sort, exp, cumsum and count, {}"
    for x, aim in in_both_types(bench, 32, 131072, aim=1.25):
        yield as_written(bench, label, nucleus_size, x, aim=aim, compare=rounding(x, 2000))


@row("29")
def quantize(bench: Bench) -> Iterator[Trial]:
    for x, aim in in_both_types(bench, 4096, 4096, aim=9):
        yield as_written(bench, "to int8 by each row's largest magnitude, {}", to_int8, x, aim=aim)


def to_int8(x: Any) -> tuple[Any, Any]:
    scales = np.abs(x).max(axis=1, keepdims=True) / 127
    return np.round(x / scales).astype(np.int8), scales


@row("30")
def searchsorted(bench: Bench) -> Iterator[Trial]:
    for x, aim in in_both_types(bench, M, aim=5):
        edges = np.sort(bench.normal(100_000, dtype=x.dtype))
        label = "np.searchsorted({}, {})"
        yield as_written(bench, label, lambda a, v: np.searchsorted(a, v), edges, x, aim=aim)


@row("31")
def counting(bench: Bench) -> Iterator[Trial]:
    for x, aim in in_both_types(bench, 4 * M, aim=9):
        label = "np.histogram(x, 100, (-4, 4)), {}"
        yield as_written(bench, label, lambda x: np.histogram(x, 100, (-4, 4)), x, aim=aim)

    def count(bins: Any, weights: Any = None) -> Any:
        return np.bincount(bins, weights, minlength=1000)

    bins, weights = bench.rng.integers(1000, size=4 * M), bench.rng.random(4 * M)
    yield as_written(bench, "np.bincount of {}, 1000 bins", count, bins, aim=1.5)
    label, compare = "np.bincount of {}, weighted by {}", rounding(weights, 256)
    yield as_written(bench, label, count, bins, weights, aim=1, compare=compare)


@row("32")
def cumsum(bench: Bench) -> Iterator[Trial]:
    def running(x: Any) -> Any:
        return np.cumsum(x, axis=1)

    label, x = "np.cumsum(x, axis=1), {}", bench.rng.standard_normal((256, 16384))
    yield as_written(bench, label, running, x, aim=1.25, compare=rounding(x, 256))
    # Equal sizes, so equal times if it is linear. NumPy rounds each sum to bfloat16, so these are
    # steps between small integers, whose sums are exact.
    for shape in ((256, 16384), (16, 262144)):
        steps = np.diff(bench.rng.integers(-64, 64, shape), prepend=0).astype(ml_dtypes.bfloat16)
        yield as_written(bench, label, running, steps, aim=1.25)


@row("33")
def matrix_times_vector(bench: Bench) -> Iterator[Trial]:
    for a in (bench.normal(4096, 4096), bench.normal(131072, 128), bench.rng.random((2048, 4096))):
        v, compare = bench.normal(a.shape[1], dtype=a.dtype), rounding(a, 64)
        yield as_written(bench, "{} @ {}", lambda a, v: a @ v, a, v, aim=0.9, compare=compare)


@row("38")
def ranks_in_float64(bench: Bench) -> Iterator[Trial]:
    x = bench.rng.standard_normal(500_000)
    label, compare = "np.percentile(x, 95), {}", rounding(x, 4)
    yield as_written(bench, label, lambda x: np.percentile(x, 95), x, aim=3, compare=compare)
    label, compare = "np.argpartition(x, 100)[:100], {}", picking_from(x, within(0, True))
    yield as_written(
        bench, label, lambda x: np.argpartition(x, 100)[:100], x, aim=1.5, compare=compare
    )


@row("39")
def rolling_median(bench: Bench) -> Iterator[Trial]:
    def rolling(x: Any) -> Any:
        return np.median(sliding_window_view(x, 250, axis=0), axis=-1)

    label, x = "np.median over windows of 250 rows, {}", bench.rng.standard_normal((2520, 8))
    yield as_written(bench, label, rolling, x, aim=3, compare=rounding(x, 2))


@row("40")
def segments_and_bytes(bench: Bench) -> Iterator[Trial]:
    x = bench.normal(5_000_000)
    starts = np.sort(bench.rng.choice(len(x), 50_000, replace=False))
    label = "np.maximum.reduceat({}, {})"
    yield as_written(bench, label, lambda x, at: np.maximum.reduceat(x, at), x, starts, aim=1)
    pixels = bench.rng.integers(256, size=4 * M, dtype=np.uint8)
    label = "np.bincount of {}"
    yield as_written(bench, label, lambda x: np.bincount(x, minlength=256), pixels, aim=2)
