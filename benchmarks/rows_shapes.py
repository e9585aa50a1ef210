"""Calls whose batch size and length change each time."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import edgewise as ew
from benchmarks.checks import within
from benchmarks.harness import Bench, Trial, row

CALLS = 1000
SAMPLE = 40
"""The calls that NumPy checks and that are timed warm. At exact shapes, each needs a compile."""
VOCABULARY, WIDTH, HEADS = 1000, 32, 2
BATCHES, LENGTHS = range(1, 65), range(16, 513)


def encoder(xp: Any, params: Any, tokens: Any) -> Any:
    """One transformer layer, then the mean. A second would double JAX's minutes of compiling."""

    def normalized(x: Any) -> Any:
        return (x - x.mean(axis=-1, keepdims=True)) / xp.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)

    batch, length = tokens.shape
    x = params["tokens"][tokens] + params["positions"][:length]
    attention_in, attention_out, mlp_in, mlp_out = params["layer"]
    mixed = (normalized(x) @ attention_in).reshape(batch, length, 3, HEADS, -1)
    query, key, value = mixed.transpose(2, 0, 3, 1, 4)
    scores = query @ key.swapaxes(-1, -2) / math.sqrt(WIDTH // HEADS)
    weights = xp.exp(scores - scores.max(axis=-1, keepdims=True))
    seen = weights / weights.sum(axis=-1, keepdims=True) @ value
    x = x + seen.transpose(0, 2, 1, 3).reshape(x.shape) @ attention_out
    x = x + xp.maximum(normalized(x) @ mlp_in, 0) @ mlp_out
    return normalized(x).mean(axis=1)


def encode(params: Any, tokens: Any) -> Any:
    return encoder(np, params, tokens)


def random_params(bench: Bench) -> dict[str, Any]:
    shapes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    return {
        "tokens": bench.normal(VOCABULARY, WIDTH),
        "positions": bench.normal(LENGTHS[-1], WIDTH),
        "layer": [bench.normal(*x) / math.sqrt(x[0]) for x in shapes],
    }


class Calls:
    """A contender that makes one call for each batch, and notes how long each took."""

    def __init__(self, fn: Callable[..., Any], params: Any, batches: list[np.ndarray]) -> None:
        self._fn, self._batches = functools.partial(fn, params), batches
        self._rounds: list[list[float]] = []

    def __call__(self) -> list[np.ndarray]:
        results, times = [], [time.perf_counter()]
        for tokens in self._batches:
            results.append(np.asarray(self._fn(tokens)))
            times.append(time.perf_counter())
        self._rounds.append(list(np.diff(times)))
        return results

    def warm_seconds(self) -> np.ndarray:
        return np.median(self._rounds[1:], axis=0)


@row("37")
def changing_shapes(bench: Bench) -> Iterator[Trial]:
    params, rng = random_params(bench), bench.rng
    shapes = zip(rng.choice(BATCHES, CALLS), rng.choice(LENGTHS, CALLS), strict=True)
    batches = [rng.integers(VOCABULARY, size=shape, dtype=np.int32) for shape in shapes]
    sample, close = batches[:SAMPLE], within(1e-5)
    check_sample, results = close([encode(params, tokens) for tokens in sample]), {}

    def check(name: str, found: list[np.ndarray]) -> None:
        check_sample(name, found[:SAMPLE])
        close(results.setdefault("first", found))(name, found)

    ours, dynamic = bench.ours(params), ew.jit(encode, dynamic={"tokens": (0, 1)})
    contenders = {
        "edgewise": Calls(dynamic, ours, batches),
        "jax": Calls(jax.jit(functools.partial(encoder, jnp)), bench.jax(params), batches),
    }
    label = f"{CALLS} calls of an encoder on i32[1 to 64,16 to 512], compiles included"
    yield Trial(label, contenders, check, {"jax": 10}, is_cold=True)

    padded, exact = Calls(dynamic, ours, sample), Calls(ew.jit(encode), ours, sample)

    def remark() -> str:
        ours, theirs = padded.warm_seconds(), exact.warm_seconds()
        return (
            f"Warm, dynamic axes take {ours.sum() / theirs.sum():.2f}x the time of exact shapes in "
            f"total. The mean of the {len(sample)} ratios is {statistics.mean(ours / theirs):.2f}, "
            f"and the largest is {max(ours / theirs):.2f}."
        )

    yield Trial(
        f"{len(sample)} of those calls, warm",
        {"edgewise": padded, "exact": exact},
        check_sample,
        {"exact": 0.5},
        most_samples=5,
        remark=remark,
    )
