"""The conv op with every attribute at once. The layers are compared with PyTorch elsewhere."""

import numpy as np
import pytest

import edgewise as ew
from edgewise import nn

pytestmark = pytest.mark.share(4)

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(2, 6, 5, 4)), RNG.normal(size=(3, 2, 2, 6))
OPTIONS = {"stride": (2, 3), "dilation": (1, 2), "padding": ((3, 0), 1), "groups": 2}


def energy(layer):
    return lambda x, w: ew.sum(ew.sin(layer({"weight": w}, x, **OPTIONS) / 4))


def gradient_norm(fn):
    return lambda x, w: sum(ew.sum(g * g) for g in ew.grad(fn, (0, 1))(x, w))


@pytest.mark.parametrize("layer", [nn.conv, nn.conv_transpose])
def test_third_derivatives_agree_with_finite_differences(layer):
    second = gradient_norm(gradient_norm(energy(layer)))
    forward = ew.jit(second, backend="reference")
    dx, dw, step = RNG.normal(size=X.shape), RNG.normal(size=W.shape), 1e-6
    ahead, behind = (forward(X + s * dx, W + s * dw).item() for s in (step, -step))
    gx, gw = map(np.asarray, ew.jit(ew.grad(second, (0, 1)))(X, W))
    assert np.sum(gx * dx) + np.sum(gw * dw) == pytest.approx((ahead - behind) / (2 * step), 1e-6)


def test_vmap_over_pictures_and_over_kernels():
    def layer(x, w):
        return nn.conv({"weight": w}, x, **OPTIONS)

    @ew.jit(backend="reference")
    def run(xs, ws):
        mapped = ew.vmap(layer, (0, None))(xs, ws[0]), ew.vmap(layer)(xs, ws)
        return mapped, ([layer(x, ws[0]) for x in xs], list(map(layer, xs, ws)))

    for found, each in zip(*run(np.stack([X, X**2, -X]), np.stack([W, 1 - W, W**2])), strict=True):
        np.testing.assert_allclose(found, np.stack(list(map(np.asarray, each))), atol=1e-12)


def test_text_round_trips_and_a_wrong_type_is_refused():
    pictures = ew.Spec(("batch", "height", 5, 4), "float64")
    text = str(ew.trace(ew.grad(energy(nn.conv), (0, 1)), pictures, W))
    assert str(ew.parse(text)) == text
    with pytest.raises(ew.EdgewiseError, match="groups = 3"):
        ew.parse(text.replace("groups = 2", "groups = 3"))


@pytest.mark.parametrize("channels", [(1, 1), (1, 3), (3, 1)])
def test_a_weight_of_zero_keeps_nan(jit, channels):
    def products(x, weight):
        return ew.nn.conv({"weight": weight}, x), x @ weight[0]

    x, weight = np.full((4, 2, channels[0]), np.nan), np.zeros((1, *channels))
    assert all(np.isnan(np.asarray(y)).all() for y in jit(products)(x, weight))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.share(3)
def test_an_infinite_weight_times_padding_is_nan(on_target, dtype):
    def run(x, w):
        return (
            nn.conv({"weight": w}, x, padding="same")[0, :, 0],
            nn.conv_transpose({"weight": w}, x, stride=2)[0, :, 0],
        )

    w = np.array([np.inf, 1, 1], dtype).reshape(3, 1, 1)
    padded, spaced = on_target(run)(np.ones((1, 3, 1), dtype), w)
    np.testing.assert_array_equal(padded, [np.nan, np.inf, np.inf])
    np.testing.assert_array_equal(spaced, [np.inf, np.nan] * 3 + [np.nan])


@pytest.mark.parametrize("taps", [1, 2])
def test_a_short_kernel_multiplies_its_padding(on_target, taps):
    def run(x, w):
        return nn.conv({"weight": w}, x, padding=1)[0, :, 0]

    got = on_target(run)(np.ones((1, 4, 1), np.float32), np.full((taps, 1, 1), np.inf, np.float32))
    np.testing.assert_array_equal(got, [np.nan, *[np.inf] * (5 - taps), np.nan])


def test_an_empty_signal_still_has_its_padding(on_target):
    def run(x, w):
        return nn.conv({"weight": w}, x, padding=1)[0]

    got = on_target(run)(np.ones((1, 0, 1), np.float32), np.float32([[[np.inf, 1]]]))
    np.testing.assert_array_equal(got, [[np.nan, 0]] * 2)
