"""Adamax steps, with the parameters and the state donated."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import ml_dtypes
import numpy as np
import optax

import edgewise as ew
from benchmarks.harness import Bench, Trial, jax_temporaries, our_temporaries, row, to_numpy

RATE, EPSILON = 1e-3, 1e-8


class Stepper:
    """Feeds each step's parameters and state to the next."""

    def __init__(self, step: Any, params: Any, state: Any, *fixed: Any) -> None:
        self.step, self.params, self.state, self.fixed = step, params, state, fixed

    def __call__(self) -> Any:
        self.params, self.state = self.step(self.params, self.state, *self.fixed)
        return self.params[-1]  # One computation gives all the results.


def with_edgewise(
    bench: Bench, params: Any, step: Callable[..., Any], *fixed: Any, **settings: Any
) -> dict[str, Stepper]:
    optimizer = ew.optim.Adamax(RATE, epsilon=EPSILON, variant="torch", **settings)

    def stepper(target: str | None) -> Stepper:
        own = bench.ours(params)
        jitted = ew.jit(
            lambda params, state, *rest: step(optimizer, params, state, *rest),
            donate_argnames=("params", "state"),
            target=target,
        )
        return Stepper(jitted, own, optimizer.init(own), *bench.ours(fixed))

    return {name: stepper(target) for name, target in bench.targets.items()}


def with_optax(bench: Bench, params: Any, grads: Any, clip: float | None = None) -> Stepper:
    optimizer = optax.adamax(RATE, eps=EPSILON)
    if clip is not None:
        optimizer = optax.chain(optax.clip_by_global_norm(clip), optimizer)

    def step(params: Any, state: Any, grads: Any) -> Any:
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state

    params = bench.jax(params)
    return Stepper(
        jax.jit(step, donate_argnums=(0, 1)), params, optimizer.init(params), bench.jax(grads)
    )


def with_torch(bench: Bench, params: Any, grads: Any, clip: float | None) -> Callable[[], Any]:
    tensors = [bench.tensor(x).requires_grad_() for x in params]
    for tensor, grad in zip(tensors, grads, strict=True):
        tensor.grad = bench.tensor(grad)
    optimizer = bench.torch.optim.Adamax(tensors, RATE, eps=EPSILON, foreach=True)

    def step() -> Any:
        if clip is not None:
            bench.torch.nn.utils.clip_grad_norm_(tensors, clip, foreach=True)
        optimizer.step()
        return tensors[-1]

    return step


def update(optimizer: Any, params: Any, state: Any, grads: Any) -> Any:
    return optimizer.update(params, grads, state)


def trial(
    label: str,
    ours: dict[str, Stepper],
    theirs: Stepper,
    param: np.ndarray,
    grad: np.ndarray,
    aims: dict[str, float],
    traffic: int,
) -> Trial:
    expected = param - RATE * grad / (np.abs(grad) + EPSILON)

    def check(name: str, result: Any) -> None:
        found = to_numpy(result).astype(np.float32)
        np.testing.assert_allclose(found, expected, atol=RATE / 100, err_msg=name)

    def temporaries() -> dict[str, int]:
        peer = jax_temporaries(theirs.step, theirs.params, theirs.state, *theirs.fixed)
        return {"edgewise": our_temporaries(ours["edgewise"].step), "jax": peer}

    return Trial(label, {**ours, "jax": theirs}, check, aims, traffic, temporaries)


def dense(
    bench: Bench, label: str, count: int, size: int, aim: float, clip: float | None = None
) -> Trial:
    params, grads = ([bench.normal(size) for _ in range(count)] for _ in range(2))
    ours = with_edgewise(bench, params, update, grads, global_clipnorm=clip)
    scale = 1 if clip is None else clip / np.linalg.norm(np.concatenate(grads).astype(np.float64))
    traffic = (7 + (clip is not None)) * 4 * count * size
    made = trial(
        label,
        ours,
        with_optax(bench, params, grads, clip),
        params[-1],
        grads[-1] * scale,
        {"jax": aim},
        traffic,
    )
    if bench.torch:
        made.contenders["torch"] = with_torch(bench, params, grads, clip)
    return made


@row("12")
def one_large_tensor(bench: Bench) -> Iterator[Trial]:
    yield dense(bench, "Adamax, 16777216 parameters", 1, 2**24, 1.4)


@row("13")
def with_a_global_norm_clip(bench: Bench) -> Iterator[Trial]:
    yield dense(bench, "the same with a global norm clip", 1, 2**24, 1.3, clip=1000.0)


@row("14")
def many_small_tensors(bench: Bench) -> Iterator[Trial]:
    yield dense(bench, "Adamax, 200 tensors of 4096", 200, 4096, 1)


@row("15")
def sparse_rows(bench: Bench) -> Iterator[Trial]:
    def given(optimizer: Any, params: Any, state: Any, values: Any, rows: Any) -> Any:
        return optimizer.update(params, [ew.IndexedSlices(values, rows)], state)

    def minimized(optimizer: Any, params: Any, state: Any, values: Any, rows: Any) -> Any:
        def loss(params: Any) -> Any:
            return (params[0][rows] * values).sum()

        return optimizer.minimize(loss, params, state, sparse=True)[:2]

    cases = [
        (2**20, given, "f32"),
        (2**20, minimized, "f32"),
        (2**16, given, "f32"),
        (2**20, given, "bf16"),
    ]
    for height, step, dtype in cases:
        table, values = bench.normal(height, 64), bench.normal(4096, 64)
        rows, grad = bench.rng.integers(0, height, 4096), np.zeros_like(table)
        np.add.at(grad, rows, values)
        label = f"Adamax, 4096 rows of {dtype}[{height},64]" + ", by minimize" * (step is minimized)
        if dtype == "bf16":  # Small enough that a step shows, and the check's tolerance holds.
            table = (table * 1e-4).astype(ml_dtypes.bfloat16)
        ours, wide = with_edgewise(bench, [table], step, values, rows), table.astype(np.float32)
        yield trial(label, ours, with_optax(bench, [wide], [grad]), wide, grad, {"cpu": 2}, 0)
