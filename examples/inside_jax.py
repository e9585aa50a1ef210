"""Swaps edgewise's argmax and Adamax into a plain JAX and optax program, and prints both times.

    python examples/inside_jax.py [--vocabulary 131072] [--repeats 15]

A step decodes a batch of logits greedily, and moves each chosen word's vector toward the features
of its context. The data is random.
"""

import argparse
import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax

import edgewise as ew

BATCH, WIDTH, RATE = 128, 8, 0.05


def make_step(argmax, optimizer):
    """Nothing in here knows of edgewise."""

    @jax.jit
    def step(vectors, state, logits, features):
        chosen = argmax(logits)
        gradient = jax.grad(lambda vectors: jnp.mean((vectors[chosen] - features) ** 2))(vectors)
        updates, state = optimizer.update(gradient, state, vectors)
        return optax.apply_updates(vectors, updates), state, chosen

    return step


VERSIONS = {
    "JAX and optax": (
        lambda x: jnp.argmax(x, axis=-1),
        optax.adamax(RATE),
    ),
    "with edgewise": (
        ew.to_jax(lambda x: np.argmax(x, axis=-1)),
        ew.optim.Adamax(RATE, epsilon=1e-8, variant="torch").to_optax(),
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--vocabulary", type=int, default=131072)
    parser.add_argument("--repeats", type=int, default=15)
    options = parser.parse_args()
    if options.vocabulary < 1 or options.repeats < 1:
        parser.error("--vocabulary and --repeats must be at least 1")

    rng = np.random.default_rng(0)
    logits = jnp.asarray(rng.standard_normal((BATCH, options.vocabulary), np.float32))
    features = jnp.asarray(rng.standard_normal((BATCH, WIDTH), np.float32))
    start = jnp.zeros((options.vocabulary, WIDTH))
    steps = {name: make_step(*parts) for name, parts in VERSIONS.items()}
    states = {name: (start, optimizer.init(start)) for name, (_, optimizer) in VERSIONS.items()}
    times, chosen = {name: [] for name in VERSIONS}, {}

    # The two take turns, so that a busy machine slows both. The first turn compiles.
    for _ in range(1 + options.repeats):
        for name, step in steps.items():
            began = time.perf_counter()
            *states[name], chosen[name] = jax.block_until_ready(
                step(*states[name], logits, features)
            )
            times[name].append(time.perf_counter() - began)

    for name, seconds in times.items():
        print(f"{name}: {statistics.median(seconds[1:]) * 1e3:.2f} ms a step")
    (before, _), (after, _) = states.values()
    print(f"same words: {int(jnp.equal(*chosen.values()).sum())} of {BATCH}")
    print(f"largest difference in a vector: {jnp.abs(before - after).max():.1e}")


if __name__ == "__main__":
    main()
