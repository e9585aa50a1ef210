"""The learning rate, for each coordinate, at which SGD samples an approximate posterior.

After Mandt, Hoffman and Blei, "Stochastic Gradient Descent as Approximate Bayesian Inference"
(2017): the rate is 2 S / (N C), for batches of S among N examples whose gradients have variance C.

Usage: python examples/variational_sgd.py
"""

import numpy as np

import edgewise as ew

DECAY = 0.95


def _updated(mean, variance, gradient):
    deviation = gradient - mean
    return mean + (1 - DECAY) * deviation, DECAY * (variance + (1 - DECAY) * deviation**2)


@ew.jit
def learning_rates(moments, gradient, batch_size, examples):
    """The rates, and the running mean and variance of the batches' gradients.

    With `IndexedSlices`, only the rows that it names update their moments.
    """
    if isinstance(gradient, ew.IndexedSlices):
        rows = gradient.indices
        summed = np.zeros_like(moments[0])
        np.add.at(summed, rows, gradient.values)
        mean, variance = (x.copy() for x in moments)
        mean[rows], variance[rows] = _updated(mean[rows], variance[rows], summed[rows])
    else:
        mean, variance = _updated(*moments, gradient)
    # One example's gradient varies `batch_size` times as much as a batch's.
    noise = batch_size * np.clip(variance, 1e-12, 1e12)
    return 2 * batch_size / (examples * noise), (mean, variance)


def main():
    rng = np.random.default_rng(0)
    data = rng.normal([1, -2], [1, 3], (1000, 2))
    centre, moments, visited = np.zeros(2), (np.zeros(2), np.ones(2)), []
    for _ in range(4000):
        gradient = (centre - rng.choice(data, 20).mean(axis=0)) / data.var(axis=0)
        rates, moments = learning_rates(moments, gradient, 20, len(data))
        centre = centre - np.asarray(rates) * gradient
        visited.append(centre)
    print("spread of the iterates: ", np.std(visited[1000:], axis=0))
    print("spread of the posterior:", data.std(axis=0) / np.sqrt(len(data)))


if __name__ == "__main__":
    main()
