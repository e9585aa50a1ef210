"""softmax, log_softmax, sigmoid and cross_entropy against SciPy, on extreme logits too."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import edgewise as ew
from edgewise import nn

LABELS = np.array([0, 2, 2, 0, 1])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_extreme_logits(jit, dtype):
    info = ml_dtypes.finfo(dtype)
    top = float(info.max) / 4
    rows = [[1, 2, 3], [1000, 0, -1000], [top, -top, 0], [0, -np.inf, 1], [-top, -top, -top]]
    x = np.array(rows).astype(dtype)
    wide, hot = x.astype(float), np.eye(3)[LABELS]

    def everything(x, labels, hot):
        losses = [nn.cross_entropy(x, y, reduction="none") for y in (labels, hot)]
        gradient = ew.grad(nn.cross_entropy)(x, labels, reduction="sum")
        return nn.softmax(x), nn.log_softmax(x.T, 0).T, nn.sigmoid(x), *losses, gradient

    logs, probabilities = special.log_softmax(wide, -1), special.softmax(wide, -1)
    losses = -logs[np.arange(5), LABELS]
    expected = probabilities, logs, special.expit(wide), losses, losses, probabilities - hot
    for got, want in zip(jit(everything)(x, LABELS, hot), expected, strict=True):
        assert got.dtype == x.dtype
        tolerance = 4 * float(info.eps)
        np.testing.assert_allclose(np.asarray(got, float), want, tolerance, tolerance / 16)


def test_sigmoid_keeps_its_digits_in_the_tail_and_its_slope_at_zero(on_reference):
    x = np.array([-80, 0, 1e4, -np.inf], np.float32)
    expected = special.expit(x.astype(float))
    np.testing.assert_allclose(nn.sigmoid(x), expected, rtol=1e-6)
    slopes = ew.grad(lambda x: nn.sigmoid(x).sum())(x)
    np.testing.assert_allclose(slopes, expected * (1 - expected), rtol=1e-6)


def test_gradients():
    def everything(x, weights):
        losses = nn.cross_entropy(x, LABELS), nn.cross_entropy(x, weights, axis=0)
        return nn.softmax(x, None), nn.log_softmax(x), nn.sigmoid(x), losses

    x, weights = np.random.default_rng(0).normal(size=(2, 5, 3))
    ew.testing.check_grads(everything, x, weights, order=2, backend="reference")


def test_mean_empty_input_and_refusals(on_reference):
    assert nn.cross_entropy(np.zeros((5, 3)), LABELS).item() == pytest.approx(np.log(3))
    assert nn.softmax(np.ones((2, 0))).shape == (2, 0)
    with pytest.raises(ew.BoundsError, match="index 3"):
        nn.cross_entropy(np.zeros((5, 3)), LABELS + 1)
    with pytest.raises(ew.ShapeError, match="cannot pair logits"):
        nn.cross_entropy(np.zeros((5, 3)), LABELS[:, None])
    with pytest.raises(ew.DTypeError, match="softmax does not take c128"):
        nn.softmax(np.ones(2, complex))
