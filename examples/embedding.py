"""Trains an embedding table with sparse Adamax steps, which touch only the rows of each batch.

Usage: python examples/embedding.py [--rows 200000]

The data is synthetic. A few hundred of the table's items each belong to a hidden topic. The model
sees pairs of items, and whether their topics are the same.
"""

import argparse

import numpy as np

import edgewise as ew

WIDTH, ITEMS, TOPICS = 16, 400, 8
BATCH, STEPS = 512, 300

# In a sparse step, the constraint is given just the rows that change.
optimizer = ew.optim.Adamax(0.05, constraint=lambda rows: ew.clip_by_norm(rows, 3.0, axis=-1))


def loss(table, pairs, same):
    scores = (table[pairs[:, 0]] * table[pairs[:, 1]]).sum(axis=-1)
    return ew.nn.cross_entropy(np.stack([-scores, scores], axis=-1), same)


@ew.jit(donate_argnames=("table", "state"))
def step(table, state, pairs, same):
    return optimizer.minimize(loss, table, state, pairs, same, sparse=True)


@ew.jit
def nearest(table, items):
    """For each item, the position of the most similar other one."""
    similarity = table[items] @ table[items].T
    return np.argmax(similarity.at[np.arange(ITEMS), np.arange(ITEMS)].set(-np.inf), axis=-1)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=200_000)
    rows = parser.parse_args(arguments).rows
    if rows < ITEMS:
        parser.error(f"--rows must be at least {ITEMS}")
    rng = np.random.default_rng(0)
    items, topics = rng.choice(rows, ITEMS, replace=False), rng.integers(TOPICS, size=ITEMS)
    start = rng.standard_normal((rows, WIDTH), np.float32) / 10
    table, state = ew.asarray(start), optimizer.init(start)
    for count in range(STEPS + 1):
        chosen = rng.integers(ITEMS, size=(BATCH, 2))
        same = (topics[chosen[:, 0]] == topics[chosen[:, 1]]).astype(np.int32)
        table, state, value = step(table, state, items[chosen], same)
        if count % 100 == 0:
            print(f"step {count:3}: loss {value:.4f}")
    agree = np.mean(topics[np.asarray(nearest(table, items))] == topics)
    print(f"{agree:.0%} of the items have a nearest neighbour of their own topic")
    print(f"{(np.asarray(table) != start).any(axis=1).sum()} of {rows} rows changed")


if __name__ == "__main__":
    main()
