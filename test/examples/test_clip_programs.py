"""The five examples built on clip, against plain NumPy."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import linprog

import edgewise as ew

pytestmark = pytest.mark.share(2)

rng = np.random.default_rng(4)


def example(name):
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_brightness():
    adjust = example("brightness").adjust_brightness
    image = rng.permutation(np.arange(768) % 256).astype(np.uint8).reshape(16, 16, 3)
    for levels in (-400, -51, 0, 1, 77, 255):
        expected = np.clip(image.astype(int) + levels, 0, 255).astype(np.uint8)
        np.testing.assert_array_equal(adjust(image, levels / 255), expected, strict=True)


def lstm_loss(w, b, xs, targets):
    h, c, total, largest = np.zeros((2, 2)), np.zeros((2, 2)), 0, 0
    for x, target in zip(xs, targets, strict=True):
        z = np.hstack([x, h]) @ w + b
        gates = 1 / (1 + np.exp(-z))
        c = gates[:, 2:4] * c + gates[:, :2] * np.tanh(z[:, 6:])
        c = np.minimum(np.maximum(c, -50), 50)
        h = gates[:, 4:6] * np.tanh(c)
        total += ((h - target) ** 2 + 1e-4 * c**2).mean() / len(xs)
        largest = max(largest, abs(c).max())
    return total, largest


def test_clipped_lstm():
    w, b = rng.standard_normal((5, 8)) / 4, np.array([6.0, 0, 9, 0, 0, 0, -3, 0])
    data = rng.standard_normal((80, 2, 3)), rng.standard_normal((80, 2, 2))
    value, gradient = example("clipped_lstm").loss_and_gradient({"w": w, "b": b}, *data)
    expected, largest = lstm_loss(w, b, *data)
    assert largest == 50
    np.testing.assert_allclose(value, expected, 1e-12)
    for _ in range(3):
        dw, db = rng.standard_normal(w.shape) * 1e-6, rng.standard_normal(b.shape) * 1e-6
        change = lstm_loss(w + dw, b + db, *data)[0] - lstm_loss(w - dw, b - db, *data)[0]
        predicted = (np.asarray(gradient["w"]) * dw).sum() + np.asarray(gradient["b"]) @ db
        np.testing.assert_allclose(2 * predicted, change, 1e-5)


def test_cumulative_histogram():
    values = np.append(rng.standard_normal(500) * 2, [np.inf, -np.inf, 3, -3])
    counts, _ = np.histogram(np.clip(values, -3, 3), 255, (-3, 3))
    got = example("cumulative_histogram").cumulative_histogram(values, -3.0, 3.0)
    np.testing.assert_allclose(got, counts.cumsum() / len(values), 1e-14, strict=True)


def test_mean_bound_is_the_optimum_of_its_linear_program():
    samples, envelopes = rng.random((4, 9)), np.array([0, 0.05, 0.4, 1.5])
    got = np.asarray(example("mean_bound").largest_means(samples, envelopes, 2.0))
    for sample, envelope, bound in zip(samples, envelopes, got, strict=True):
        # The unknowns are the probabilities of the sorted values, and of the upper bound.
        floor = np.arange(1, 10) / 9 - envelope
        best = linprog(-np.append(np.sort(sample), 2), -np.tri(9, 10), -floor, [[1] * 10], [1])
        assert bound == pytest.approx(-best.fun)


@pytest.mark.parametrize("sparse", [False, True])
def test_variational_sgd(sparse):
    learning_rates = example("variational_sgd").learning_rates
    mean, variance = np.zeros((5, 3)), np.zeros((5, 3))
    moments = mean.copy(), variance.copy()
    for rows in ([0, 2, 2], [2, -1, 4], [1, 0, 2]):
        values, dense = rng.standard_normal((3, 3)) * [1e-9, 1, 1e9], np.zeros((5, 3))
        np.add.at(dense, rows, values)
        for row in {r % 5 for r in rows} if sparse else range(5):
            second_moment = 0.95 * (variance[row] + mean[row] ** 2) + 0.05 * dense[row] ** 2
            mean[row] = 0.95 * mean[row] + 0.05 * dense[row]
            variance[row] = second_moment - mean[row] ** 2
        gradient = ew.IndexedSlices(values, np.array(rows)) if sparse else dense
        rates, moments = learning_rates(moments, gradient, 10, 1000)
        np.testing.assert_allclose(rates, 2 / 1000 / np.clip(variance, 1e-12, 1e12), 1e-10)
        np.testing.assert_allclose(moments[0], mean, 1e-10)
