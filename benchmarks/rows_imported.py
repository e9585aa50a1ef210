"""Functions and models that were written for JAX, unchanged, against `jax.jit`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

import edgewise as ew
from benchmarks.checks import Comparison, equals, within
from benchmarks.harness import Bench, Trial, row
from benchmarks.rows_selection import describe, pure_trial

WITHIN_A_TENTH = 1 / 1.1


def through_from_jax(
    bench: Bench, label: str, fn: Callable[..., Any], x: np.ndarray, aim: float
) -> Trial:
    functions = {"edgewise": ew.from_jax(fn), "jax": fn}
    label = f"{label}, {describe(x)}"
    return pure_trial(bench, label, [x], functions, equals(jax.jit(fn)(x)), {"jax": aim})


@row("41")
def ranking(bench: Bench) -> Iterator[Trial]:
    for k, shape in [(10, (32, 131072)), (50, (4, 50257))]:
        label = f"from_jax: jnp.argsort(-x)[:, :{k}]"
        x = bench.normal(*shape)
        yield through_from_jax(bench, label, lambda x, k=k: jnp.argsort(-x)[:, :k], x, 20)
    x = bench.normal(64, 131072)
    yield through_from_jax(
        bench, "from_jax: lax.top_k(x, 50)", lambda x: jax.lax.top_k(x, 50), x, 1
    )


@row("42")
def argmax(bench: Bench) -> Iterator[Trial]:
    for shape in [(128, 131072), (8, 50257)]:
        x = bench.normal(*shape)
        yield through_from_jax(
            bench, "from_jax: jnp.argmax(x, -1)", lambda x: jnp.argmax(x, -1), x, 4
        )


@row("from-jax")
def others(bench: Bench) -> Iterator[Trial]:
    """Other things that JAX's users write. Each aims to be level."""
    x, table, start = bench.normal(512, 4096), bench.normal(2**21), np.array(7, np.int32)
    places, ids = (bench.rng.integers(n, size=20_000, dtype=np.int32) for n in (2**21, 1000))
    cases: dict[str, tuple[Any, ...]] = {
        "jnp.median(x, 1)": (lambda x: jnp.median(x, 1), x),
        "jnp.cumsum(x, 1)": (lambda x: jnp.cumsum(x, 1), x),
        "jax.nn.softmax(x)": (jax.nn.softmax, x),
        "jax.nn.gelu(x, approximate=False)": (lambda x: jax.nn.gelu(x, approximate=False), x),
        "jnp.fft.rfft(x)": (jnp.fft.rfft, x),
        "lax.dynamic_update_slice of 512 columns": (
            lambda x, i: jax.lax.dynamic_update_slice(x, x[:, :512], (0, i)),
            *(x, start),
        ),
        "x.at[i].set(y) of 20,000": (lambda x, i: x.at[i].set(x[:20_000]), table, places),
        "segment_sum into 1000": (
            lambda x, i: jax.ops.segment_sum(x, i, 1000),
            *(bench.normal(20_000, 128), ids),
        ),
    }
    for label, (fn, *arrays) in cases.items():
        functions, check = (
            {"edgewise": ew.from_jax(fn), "jax": fn},
            within(1e-4)(jax.jit(fn)(*arrays)),
        )
        label = f"from_jax: {label}, {describe(arrays[0])}"
        yield pure_trial(bench, label, arrays, functions, check, {"jax": WITHIN_A_TENTH})


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens: Any) -> Any:
        x = nn.Embed(8000, 256)(tokens)
        for _ in range(4):
            attention = nn.MultiHeadDotProductAttention(4)
            x += attention(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
            x += nn.Dense(256)(nn.gelu(nn.Dense(1024)(nn.LayerNorm()(x))))
        return nn.Dense(8000)(nn.LayerNorm()(x)[:, -1])


class ResidualNetwork(nn.Module):
    @nn.compact
    def __call__(self, x: Any) -> Any:
        for width in (32, 64, 128):
            x = nn.max_pool(nn.Conv(width, (3, 3))(x), (3, 3), (2, 2), "SAME")
            y = nn.relu(nn.GroupNorm(8)(nn.Conv(width, (3, 3))(x)))
            x = nn.relu(x + nn.Conv(width, (3, 3))(y))
        return nn.Dense(10)(x.mean((1, 2)))


class Recurrent(nn.Module):
    @nn.compact
    def __call__(self, x: Any) -> Any:
        return nn.Dense(10)(nn.RNN(nn.OptimizedLSTMCell(256))(x)[:, -1])


def imported(bench: Bench, label: str, fn: Any, args: Any, compare: Comparison) -> Trial:
    leaves, structure = jax.tree.flatten(args)
    theirs = jax.jit(lambda *xs: jax.tree.leaves(fn(*structure.unflatten(xs))), keep_unused=True)
    program = ew.import_stablehlo(theirs.lower(*leaves).as_text())
    on_ours = bench.ours([np.asarray(x) for x in leaves])
    contenders = {
        name: functools.partial(program.compile(target=target), *on_ours)
        for name, target in bench.targets.items()
    }
    contenders["jax"] = functools.partial(theirs, *bench.jax(leaves))
    check = compare(jax.tree.map(np.asarray, theirs(*leaves)))
    return Trial(f"imported: {label}", contenders, check, {"jax": WITHIN_A_TENTH})


@row("43")
def models(bench: Bench) -> Iterator[Trial]:
    tokens = bench.rng.integers(8000, size=(4, 128), dtype=np.int32)
    for label, model, x in [
        ("a transformer of 4 blocks", Transformer(), tokens),
        ("a residual network", ResidualNetwork(), bench.normal(16, 64, 64, 3)),
        ("an LSTM", Recurrent(), bench.normal(16, 100, 64)),
    ]:
        params = jax.jit(model.init)(jax.random.key(0), x)

        def gradient(params: Any, x: Any, model: Any = model) -> Any:
            grads = jax.grad(lambda p: jnp.mean(jax.nn.logsumexp(model.apply(p, x), -1)))(params)
            return ravel_pytree(grads)[0]

        label = f"{label}, {describe(x)}"
        yield imported(bench, label, model.apply, (params, x), within(1e-4))
        yield imported(bench, f"the gradient of {label}", gradient, (params, x), within(1e-4))
