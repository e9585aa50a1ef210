"""How long tracing, the passes and lowering take."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import edgewise as ew
from benchmarks.harness import Bench, Trial, row


def _trial(length: int) -> Trial:
    def chain(x: Any, y: Any) -> Any:
        for _ in itertools.repeat(None, length // 2):  # A range would be rolled into one op.
            x = x * y + y
        return x

    x = np.ones(8, np.float32)
    contenders = {
        "edgewise": lambda: ew.trace(chain, x, x).stablehlo("cpu"),
        "jax": lambda: jax.jit(lambda x, y: chain(x, y)).lower(x, x).as_text(),
    }

    def check(name: str, module: str) -> None:
        assert module.count("stablehlo.multiply") == length // 2, name

    return Trial(f"{length} ops, from Python to StableHLO", contenders, check, most_samples=3)


@row("compiler")
def long_programs(bench: Bench) -> Iterator[Trial]:
    warnings.filterwarnings("ignore", "this loop is unrolled")
    yield from map(_trial, (10_000, 100_000))
