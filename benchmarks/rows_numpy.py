"""Functions as NumPy's users write them: `ew.jit` on the unchanged code, on NumPy's arrays."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import edgewise as ew
from benchmarks.harness import Bench, Trial, row
from benchmarks.rows_selection import describe, equals


def as_written(
    bench: Bench, label: str, fn: Callable[..., Any], x: np.ndarray, aim: float
) -> Trial:
    def ours(target: str | None) -> Callable[[], Any]:
        if bench.device != "cpu":
            on_device = ew.jit(fn, device=bench.device)
            return lambda: np.asarray(on_device(x))
        jitted = ew.jit(fn, target=target)
        return lambda: jitted(x)

    contenders = {name: ours(target) for name, target in bench.targets.items()}
    contenders["numpy"] = lambda: fn(x)
    return Trial(label.format(describe(x)), contenders, equals(fn(x)), {"numpy": aim}, x.nbytes)


def along_rows(x: Any) -> Any:
    return x.argmax(1)


@row("16")
def beside_jax(bench: Bench) -> Iterator[Trial]:
    x, theirs = bench.normal(128, 131072), jax.jit(along_rows)
    trial = as_written(bench, "argmax {}, from and to NumPy", along_rows, x, 1.25)
    trial.contenders["jax"], trial.targets["jax"] = lambda: np.asarray(theirs(x)), 15
    yield trial


@row("19")
def argmax(bench: Bench) -> Iterator[Trial]:
    x = bench.normal(128, 131072)
    for array in (x, bench.normal(40000, 128), x.astype(np.float64)):
        yield as_written(bench, "x.argmax(1), {}", along_rows, array, 1.25)
    yield as_written(bench, "x.argmax(0), {} in Fortran order", lambda x: x.argmax(0), x.T, 1.25)


@row("20")
def one_row(bench: Bench) -> Iterator[Trial]:
    trial = as_written(bench, "x.argmax(1), {}", along_rows, bench.normal(1, 131072), 0.2)
    trial.calls, trial.traffic = 200, 0
    yield trial


@row("26")
def sort(bench: Bench) -> Iterator[Trial]:
    for x in (bench.normal(2**20), bench.rng.standard_normal(2**20)):
        yield as_written(bench, "np.sort(x), {}", lambda x: np.sort(x), x, 1.25)


@row("27")
def argsort(bench: Bench) -> Iterator[Trial]:
    for x, aim in ((bench.normal(2**20), 2.5), (bench.rng.standard_normal(2**20), 1)):
        yield as_written(bench, "x[np.argsort(x)], {}", lambda x: x[np.argsort(x)], x, aim)
