"""A normalized cumulative histogram, counted in a `while_loop` with `one_hot`.

Usage: python examples/cumulative_histogram.py
"""

import numpy as np

import edgewise as ew

BINS = 255


@ew.jit
def cumulative_histogram(values, low, high):
    """The share of values in or below each of 255 equal bins. Outliers count in the end bins."""
    scaled = np.floor((values.ravel() - low) / (high - low) * BINS)
    bins = np.clip(scaled, 0, BINS - 1).astype(np.int32)

    def count(carry):
        i, counts = carry
        return i + 1, counts + ew.one_hot(bins[i], BINS, dtype=np.int64)

    _, counts = ew.while_loop(lambda c: c[0] < bins.size, count, (0, np.zeros(BINS, np.int64)))
    return np.cumsum(counts) / bins.size


def main():
    values = np.random.default_rng(0).standard_normal(10_000)
    shares = cumulative_histogram(values, -3.0, 3.0)
    for last in (84, 169, 254):
        print(f"up to bin {last}: {shares[last]:.3f}")


if __name__ == "__main__":
    main()
