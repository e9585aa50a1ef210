"""The largest mean of a distribution whose CDF lies within an envelope of a sample's.

With the envelope of the Dvoretzky-Kiefer-Wolfowitz inequality, that is a confidence bound on the
mean of any distribution that stays below `high`.

Usage: python examples/mean_bound.py
"""

import numpy as np

import edgewise as ew


def largest_mean(sample, envelope, high):
    """Moves `envelope` of the probability from the smallest values to `high`."""
    n = len(sample)
    moved = np.clip(envelope, 0, 1)
    weights = np.clip(np.arange(1, n + 1) / n - moved, 0, 1 / n)
    return weights @ np.sort(sample) + moved * high


largest_means = ew.jit(ew.vmap(largest_mean, in_axes=(0, 0, None)))


def main():
    samples = np.random.default_rng(0).beta(2, 6, (3, 1000))
    risks = np.array([0.1, 0.01, 0.001])
    bounds = largest_means(samples, np.sqrt(-np.log(risks) / (2 * samples.shape[1])), 1.0)
    for sample, risk, bound in zip(samples, risks, bounds, strict=True):
        print(f"sample mean {sample.mean():.3f}; the mean is below {bound:.3f}, at risk {risk}")


if __name__ == "__main__":
    main()
