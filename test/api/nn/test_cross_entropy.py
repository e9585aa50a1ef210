"""Class weights, label smoothing and ignored labels, against what PyTorch recorded."""

import ml_dtypes
import numpy as np
import pytest
from pytorch import cases
from safetensors.numpy import load_file

import edgewise as ew
from edgewise import nn

RECORDED = load_file(cases.RECORDED / "cross_entropy.safetensors")
LOGITS = cases.normal("logits", (4, 3))
LABELS = np.array([2, -1, 0, 2])
WEIGHT = np.array([0.5, 2, 3])


def loss_and_gradient(logits, labels, **options):
    def total(logits):
        losses = nn.cross_entropy(logits, labels, axis=1, **options)
        return (losses * cases.probe(losses.shape)).sum(), losses.ravel()

    return ew.grad(total, has_aux=True)(logits)[::-1]


@pytest.mark.parametrize("kind", cases.LABELS)
@pytest.mark.share(2)
def test_every_combination_of_options(on_reference, kind):
    found = [loss_and_gradient(x, y, **options) for x, y, options in cases.cross_entropies(kind)]
    losses, gradients = zip(*found, strict=True)
    np.testing.assert_allclose(np.concatenate(losses), RECORDED[f"{kind}/losses"], 1e-13)
    # PyTorch passes the NaN of an ignored row on to its gradient.
    is_ignored = np.isnan([x for x, *_ in cases.cross_entropies(kind)])
    expected = np.where(is_ignored, 0, RECORDED[f"{kind}/gradients"])
    np.testing.assert_allclose(gradients, expected, 1e-13, 1e-15, equal_nan=False)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_counts_more_rows_than_it_can_hold(dtype):
    logits, labels = np.zeros((140_000, 3), dtype), np.arange(140_000) % 4
    options = {"weight": WEIGHT.astype(dtype), "ignore_index": 3, "label_smoothing": 0.1}
    loss = np.asarray(nn.cross_entropy(logits, labels, **options))
    assert (loss.dtype, loss) == (dtype, dtype(np.log(3)))


def test_masked_classes(on_reference):
    logits, hot = np.array([[0, 0, -np.inf]] * 2), np.eye(3)[[0, 2]]
    for labels in ([0, 2], hot):
        for smoothing in (0, 0.75):
            options = {"weight": [1, 1, 0], "label_smoothing": smoothing, "reduction": "none"}
            losses, gradient = loss_and_gradient(logits, labels, **options)
            np.testing.assert_allclose(
                losses, np.log(2) * np.array([3, 2]) / 4 if smoothing else [np.log(2), 0]
            )
            assert np.isfinite(gradient).all()
        assert nn.cross_entropy(logits, labels, label_smoothing=0.1).item() == np.inf


def test_derivatives_by_weight_and_smoothing():
    def losses(x, weight, smoothing, shares):
        options = {"weight": weight, "label_smoothing": smoothing}
        return (
            nn.cross_entropy(x, LABELS, ignore_index=-1, **options),
            nn.cross_entropy(x, shares, **options),
        )

    arguments = LOGITS, WEIGHT, np.array(0.3), np.cos(LOGITS)
    ew.testing.check_grads(losses, *arguments, order=2, backend="reference")


def test_each_lane_has_its_own_options(on_reference):
    def loss(labels, index, smoothing):
        return nn.cross_entropy(
            [[0.0, 1], [0, 1]], labels, ignore_index=index, label_smoothing=smoothing
        )

    found = ew.vmap(loss)(np.array([[0, 1], [0, 1]]), np.array([0, 1]), np.array([0, 0.5]))
    np.testing.assert_allclose(found, np.log1p(np.e) - [1, 0.25])


def test_a_label_type_that_cannot_hold_ignore_index_ignores_nothing(on_reference):
    loss = nn.cross_entropy(np.zeros((1, 200)), np.uint8([156]), ignore_index=-100)
    assert loss.item() == pytest.approx(np.log(200))


@pytest.mark.parametrize(
    ("labels", "options", "error", "words"),
    [
        (LABELS, {}, ew.BoundsError, "pass ignore_index=-1"),
        (LABELS, {"ignore_index": 2}, ew.BoundsError, "the label -1 is negative"),
        (LABELS + 1, {"ignore_index": 0}, ew.BoundsError, "index 3"),
        (LABELS, {"ignore_index": -1.0}, ew.DTypeError, "ignore_index"),
        (LABELS, {"ignore_index": [-1, 0]}, ew.ShapeError, "one number"),
        (LOGITS, {"ignore_index": -1}, ew.DTypeError, "give integer classes"),
        (LOGITS, {"weight": np.ones(4)}, ew.ShapeError, "one weight for each class"),
        (LOGITS, {"weight": 2.0}, ew.ShapeError, "one weight for each class"),
        (LOGITS, {"label_smoothing": 1.5}, ew.BoundsError, "from 0 to 1"),
        (LOGITS, {"label_smoothing": np.nan}, ew.BoundsError, "from 0 to 1"),
    ],
)
def test_refusals(on_reference, labels, options, error, words):
    with pytest.raises(error, match=words):
        nn.cross_entropy(LOGITS, labels, **options)
    with pytest.raises(error, match=words):
        ew.jit(lambda x, y: nn.cross_entropy(x, y, **options))(LOGITS, labels)
