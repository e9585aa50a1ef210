"""What the comparison with PyTorch leaves out: special values, initializers and refusals."""

import ml_dtypes
import numpy as np
import pytest

import edgewise as ew
from edgewise import nn

KEY = np.array([0, 3], np.uint32)
NAN, INF = np.nan, np.inf


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def line(*numbers):
    return np.array(numbers, np.float32)[None, :, None]


def with_gradient(fn):
    return ew.jit(lambda x: (fn(x), ew.grad(lambda x: fn(x).sum())(x)))


def test_max_pool_keeps_nan_and_gives_ties_to_the_first():
    x = line(NAN, 1, 2, 1, NAN, 2, 1, 2, NAN, 5, 5, 5, -INF, -INF, -INF, -3, -1, -1)
    y, gradient = with_gradient(lambda x: nn.max_pool(x, 3))(x)
    np.testing.assert_array_equal(y, line(NAN, NAN, NAN, 5, -INF, -1))
    assert np.flatnonzero(gradient).tolist() == [0, 4, 8, 9, 12, 16]


def test_max_pool_keeps_nan_in_a_large_picture():
    x = np.random.default_rng(0).normal(size=(2, 64, 64, 16)).astype(np.float32)
    x[np.random.default_rng(1).random(x.shape) < 0.01] = NAN
    expected = x.reshape(2, 32, 2, 32, 2, 16).max(axis=(2, 4))
    np.testing.assert_array_equal(nn.max_pool(x, 2), expected)


@pytest.mark.parametrize("padding", ["same", "causal", 4])
def test_pooling_a_line_of_any_length(padding):
    def pool(x):
        return nn.max_pool(x, 5, stride=2, padding=padding)

    run = ew.trace(pool, ew.Spec((1, "length", 1), "float32")).compile("reference")
    for length in range(1, 8):
        x = np.cos(np.arange(length, dtype=np.float32) * 2)
        count = (length + (5 if padding == 4 else 1)) // 2
        before = (2 * count + 3 - length) // 2 if padding == "same" else 4
        expected = [x[max(2 * i - before, 0) : 2 * i - before + 5].max() for i in range(count)]
        np.testing.assert_array_equal(run(line(*x)), line(*expected))


def test_named_paddings():
    box, x = {"weight": ones(3, 1, 1)}, line(1, 10, 100, 1000)

    @ew.jit
    def run(x):
        return [
            *(nn.conv(box, x, stride=2, padding=p) for p in ("valid", "same", "causal", [(0, 3)])),
            *(nn.conv_transpose(box, x[:, :2], stride=2, padding=p) for p in ("same", "causal")),
            nn.avg_pool(x, 2, stride=1, padding="causal"),
            nn.max_pool(-x, 3, stride=2, padding="same"),
        ]

    assert [np.ravel(y).tolist() for y in run(x)] == [
        [111],
        [111, 1100],
        [1, 111],
        [111, 1100, 0],
        [1, 1, 11, 10],
        [1, 1, 11, 10],
        [1, 5.5, 55, 550],
        [-1, -100],
    ]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_accumulates_in_float32(dtype):
    @ew.jit
    def run(x, weight):
        norm, state = nn.init_batch_norm(1, dtype=dtype)
        normalized, state = nn.batch_norm(norm, state, 300 * x, training=True, momentum=1)
        return nn.conv({"weight": weight}, x), normalized, state["mean"]

    total, normalized, mean = run(ones(1, 4096, 1, dtype=dtype), ones(4096, 1, 1, dtype=dtype))
    assert (total.dtype, normalized.dtype, mean.dtype) == (dtype, dtype, np.float32)
    assert (total.item(), mean.item()) == (4096, 300) and not np.asarray(normalized).any()


def test_an_empty_batch():
    weight = {"weight": ones(2, 3, 4)}
    y, gradient = ew.jit(
        lambda w, x: (nn.max_pool(nn.conv(w, x), 2), ew.grad(lambda w: nn.conv(w, x).sum())(w))
    )(weight, ones(0, 5, 3))
    assert y.shape == (0, 2, 4)
    np.testing.assert_array_equal(gradient["weight"], np.zeros((2, 3, 4)))


def test_activations_at_the_extremes():
    x = np.array([-INF, -1e30, 1e30, INF, NAN], np.float32)
    functions = [nn.gelu, lambda x: nn.gelu(x, approximate=True), nn.silu, nn.softplus]
    for y, slope in ew.jit(lambda x: [with_gradient(fn)(x) for fn in functions])(x):
        np.testing.assert_array_equal(y, np.maximum(x, 0))
        np.testing.assert_array_equal(np.asarray(slope)[:3], [0, 0, 1])
    assert ew.grad(ew.grad(nn.softplus))(0.0).item() == pytest.approx(0.25)
    assert nn.binary_cross_entropy(np.array([INF, -INF]), np.array([1, 0])).item() == 0


def test_reductions_of_a_loss():
    x, target = np.array([1.0, 4.0]), np.array([0, 2])
    losses = [nn.mean_squared_error(x, target, reduction=r) for r in ("mean", "sum", "none")]
    assert [np.asarray(loss).tolist() for loss in losses] == [2.5, 5, [1, 4]]


def test_causal_queries_are_the_last_positions():
    values = np.arange(4.0)[:, None]
    found = nn.attention(np.zeros((2, 1)), np.zeros((4, 1)), values, causal=True)
    np.testing.assert_allclose(found, [[1], [1.5]])


def test_dropout():
    x = np.full(10_000, 3, np.float32)
    y, gradient = map(
        np.asarray, with_gradient(lambda x: nn.dropout(KEY, x, 0.25, training=True))(x)
    )
    assert set(y) == {0, 4} and np.mean(y == 0) == pytest.approx(0.25, abs=0.015)
    np.testing.assert_allclose(gradient, y / 3)
    np.testing.assert_array_equal(nn.dropout(None, x, 0.25, training=False), x)
    np.testing.assert_array_equal(nn.dropout(KEY, x, 0.0, training=True), x)
    np.testing.assert_array_equal(nn.dropout(KEY, x * INF, 1.0, training=True), 0 * x)


def test_initializers_fit_their_layers():
    @ew.jit(backend="reference")
    def run(key, x):
        layers = {
            "dense": nn.init_dense(key, 4, 500),
            "conv": nn.init_conv(key, 4, 100, 5, groups=2, bias=False),
            "lstm": nn.init_lstm(key, 4, 25),
            "gru": nn.init_gru(key, 4, 25),
            "heads": nn.init_multi_head_attention(key, 4),
            "embedding": nn.init_embedding(key, 100, 50),
        }
        return layers, [
            nn.dense(layers["dense"], x),
            nn.conv(layers["conv"], x, groups=2),
            nn.lstm(layers["lstm"], x)[0],
            nn.gru(layers["gru"], x)[1],
            nn.multi_head_attention(layers["heads"], x, heads=2),
            nn.layer_norm(nn.init_layer_norm(4), x),
        ]

    layers, results = run(KEY, ones(2, 6, 4))
    shapes = [(2, 6, 500), (2, 2, 100), (2, 6, 25), (2, 25), (2, 6, 4), (2, 6, 4)]
    assert [(y.shape, y.dtype) for y in results] == [(shape, np.float32) for shape in shapes]
    for layer, name, fan_in in [
        ("dense", "bias", 4),
        ("conv", "weight", 10),
        ("gru", "state_weight", 25),
    ]:
        assert 0.98 < np.abs(np.asarray(layers[layer][name])).max() * fan_in**0.5 <= 1
    assert np.asarray(layers["embedding"]["weight"]).std() == pytest.approx(1, abs=0.05)
    assert not np.array_equal(*(np.asarray(layers["heads"][n]["weight"]) for n in ("query", "key")))


X = ones(2, 5, 4)
CONV = {"weight": ones(3, 4, 6)}
GRU = {"input_weight": ones(4, 6), "state_weight": ones(2, 6)}
HEADS = {name: {"weight": ones(4, 4)} for name in ("query", "key", "value", "output")}
STATISTICS = {"mean": ones(4), "variance": ones(4)}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.dense(X, {"weight": ones(4, 2)}), ew.TraceError, "has no dict"),
        (lambda: nn.dense({"weight": ones(4, 2), "b": ones(2)}, X), ew.TraceError, "'b'"),
        (lambda: nn.dense({"weight": ones(2, 4)}, X), ew.ShapeError, r"weight of shape \[4, any"),
        (lambda: nn.dense({"weight": ones(4, 2), "bias": ones(1)}, X), ew.ShapeError, "bias"),
        (lambda: nn.embedding({"weight": ones(4, 2)}, [4]), ew.BoundsError, "index 4"),
        (lambda: nn.conv(CONV, X[0]), ew.ShapeError, "batch, positions"),
        (lambda: nn.conv(CONV, X.astype(np.uint8)), ew.DTypeError, "floating-point"),
        (lambda: nn.conv(CONV, X, groups=2), ew.ShapeError, "groups = 2"),
        (lambda: nn.conv(CONV, X, stride=0), ew.ShapeError, "stride = 0"),
        (lambda: nn.conv(CONV, X, stride=(1, 1)), ew.ShapeError, "for 1 axes"),
        (lambda: nn.conv(CONV, X, dilation=3), ew.ShapeError, r"window of \(7\)"),
        (lambda: nn.conv(CONV, X, padding="full"), ew.DTypeError, "'same'"),
        (lambda: nn.conv_transpose(CONV, X, padding=4), ew.ShapeError, "cannot cut"),
        (lambda: nn.init_conv(KEY, 4, 6, 3, groups=4), ew.ShapeError, "4 groups"),
        (lambda: nn.max_pool(X, 2, padding=2), ew.ShapeError, "hold no element"),
        (lambda: nn.batch_norm({}, STATISTICS, X[0, :1], training=True), ew.ShapeError, "2 values"),
        (lambda: nn.batch_norm({}, STATISTICS, X), ew.TraceError, "training"),
        (lambda: nn.dropout(KEY, X, 1.5, training=True), ew.BoundsError, "not from 0 to 1"),
        (lambda: nn.gru(GRU, X, ones(1, 2)), ew.ShapeError, r"state of shape \[2, 2\]"),
        (lambda: nn.lstm(GRU, X), ew.ShapeError, r"state_weight of shape \[2, 8\]"),
        (lambda: nn.lstm(GRU, X, ones(2, 2)), ew.TraceError, "pair"),
        (lambda: nn.attention(X, X, X, mask=ones(5, 5)), ew.DTypeError, "mask of bools"),
        (lambda: nn.attention(X, X, X, mask=ones(3, 5, dtype=bool)), ew.ShapeError, "broadcast"),
        (lambda: nn.attention(X, X, X[:, :2]), ew.ShapeError, "same time"),
        (lambda: nn.multi_head_attention(HEADS, X, heads=3), ew.ShapeError, "among 3 heads"),
        (lambda: nn.mean_squared_error(ones(3, 1), ones(3)), ew.ShapeError, "one shape"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call()
    assert caught.value.location.file.endswith("test_layers.py")


def test_a_named_size_too_small_for_the_window_is_refused_at_the_call():
    program = ew.trace(lambda x: nn.conv(CONV, x), ew.Spec(("batch", "time", 4), "float32"))
    with pytest.raises(ew.ShapeError, match=r"window of \(3\) in f32\[2,2,4\]"):
        program.compile()(ones(2, 2, 4))
