"""The inputs on which edgewise is compared with PyTorch. Both sides import this file.

Layouts are edgewise's. RandomState's streams never change, so the inputs need not be stored.
"""

import itertools
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

RECORDED = Path(__file__).parent / "recorded"


def normal(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)


def probe(shape):
    """The weights of the sum that is differentiated."""
    return np.cos(np.arange(np.prod(shape, dtype=int))).reshape(shape)


class Case(NamedTuple):
    layer: str
    shapes: dict
    options: dict

    def inputs(self, dtype="float64"):
        return {name: normal(name, shape).astype(dtype) for name, shape in self.shapes.items()}


def conv(x, weight, layer="conv", **options):
    return Case(layer, {"x": x, "weight": weight, "bias": weight[-1:]}, options)


def alone(layer, x=(2, 7), **options):
    return Case(layer, {"x": x}, options)


def batch_norm(**options):
    vectors = dict.fromkeys(["scale", "bias", "mean", "deviation"], (3,))
    return Case("batch_norm", {"x": (2, 4, 3), **vectors}, options)


def recurrent(layer, gates, states, **options):
    width = 3 * gates
    weights = {"input_weight": (4, width), "state_weight": (3, width), "bias": (width,)}
    states = dict.fromkeys(states, (2, 3))
    return Case(layer, {"x": (2, 5, 4), **weights, "state_bias": (width,), **states}, options)


def multi_head(keys, **options):
    shapes = {"x": (2, 3, 4), "context": (2, keys, 4), "weights": (4, 4, 4), "biases": (4, 4)}
    return Case("multi_head_attention", shapes, {"heads": 2, **options})


def loss(layer, **options):
    return Case(layer, {"x": (2, 7), "target": (2, 7)}, options)


MASK = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [1, 1, 1, 0, 1]], bool)
ROWS = np.array([[0, 3], [3, 1]])
CLASS_WEIGHTS = np.array([0.5, 2, 0, 1.25])

CASES = {
    "dense": Case("dense", {"x": (2, 3, 4), "weight": (4, 5), "bias": (5,)}, {}),
    "embedding": Case("embedding", {"weight": (4, 3)}, {}),
    "conv1d": conv((2, 9, 3), (3, 3, 2), stride=2, padding=1),
    "conv1d causal": conv((2, 6, 2), (3, 2, 2), padding="causal", dilation=2),
    "conv2d": conv((2, 7, 6, 2), (3, 2, 2, 3), stride=(2, 1), padding=(2, 0), dilation=(1, 2)),
    "conv2d same": conv((2, 4, 5, 2), (2, 3, 2, 2), padding="same"),
    "conv2d pointwise": conv((2, 4, 4, 2), (1, 1, 2, 3), stride=2, padding=(0, 1)),
    "conv2d groups": conv((3, 5, 4, 4), (2, 2, 2, 6), stride=2, groups=2),
    "conv2d depthwise": conv((2, 4, 4, 3), (3, 3, 1, 3), padding=1, groups=3),
    "transposed 1d": conv((2, 4, 3), (3, 3, 2), "conv_transpose", stride=2, padding=3),
    "transposed 2d": conv(
        (2, 3, 2, 4),
        (2, 3, 2, 6),
        "conv_transpose",
        stride=(3, 2),
        padding=(0, 1),
        output_padding=(2, 1),
        dilation=(2, 1),
        groups=2,
    ),
    "max_pool 1d": alone("max_pool", (2, 7, 2), window=2),
    "max_pool 2d": alone("max_pool", (2, 6, 5, 2), window=3, stride=2, padding=1),
    "avg_pool 1d": alone("avg_pool", (2, 7, 2), window=3, stride=1),
    "avg_pool 2d": alone("avg_pool", (2, 6, 5, 2), window=(3, 2), stride=2, padding=1),
    "batch_norm training": batch_norm(training=True, momentum=0.25),
    "batch_norm inference": batch_norm(training=False, epsilon=0.01),
    "layer_norm": Case("layer_norm", {"x": (2, 3, 5), "scale": (5,), "bias": (5,)}, {}),
    "lstm": recurrent("lstm", 4, ["output", "cell"]),
    "lstm clipped": recurrent("lstm", 4, ["output", "cell"], cell_clip=0.5, reverse=True),
    "gru": recurrent("gru", 3, ["output"]),
    "attention": Case("attention", {"x": (2, 3, 4), "key": (2, 5, 4), "value": (2, 5, 2)}, {}),
    "multi_head masked": multi_head(5, mask=MASK[[0, 2, 0]]),
    "multi_head causal": multi_head(3, causal=True),
    "gelu": alone("gelu"),
    "gelu tanh": alone("gelu", approximate=True),
    "silu": alone("silu"),
    "elu": alone("elu", alpha=0.5),
    "leaky_relu": alone("leaky_relu", slope=0.2),
    "softplus": alone("softplus"),
    "binary_cross_entropy": loss("binary_cross_entropy"),
    "cross_entropy": Case("cross_entropy", {"x": (2, 4, 3)}, {"label_smoothing": 0.1}),
    "mean_squared_error": loss("mean_squared_error"),
    "mean_absolute_error": loss("mean_absolute_error"),
    "huber_loss": loss("huber_loss", delta=0.7),
}

# Each combination of cross_entropy's options. The classes are on axis 1.

CLASSES = np.array([[0, 3], [2, 1], [3, 3]])
LABELS = {
    "classes": (CLASSES, None),
    "padded": (np.where(CLASSES == 3, -100, CLASSES), -100),
    "one class ignored": (CLASSES, 0),
    "all ignored": (np.full((3, 2), 255, np.uint8), 255),
    "probabilities": (np.cos(normal("probabilities", (3, 4, 2))) ** 2 / 2, None),
}


def cross_entropies(kind):
    """The logits, labels and options of each call. What PyTorch can take is masked or NaN."""
    labels, ignore_index = LABELS[kind]
    for weight, smoothing in itertools.product([None, CLASS_WEIGHTS], [0, 0.2, 1]):
        logits = 3 * normal("logits", (3, 4, 2))
        if kind != "probabilities":
            if not smoothing:
                logits[0, 1:3] = -np.inf
            logits = np.where(labels[:, None] == ignore_index, np.nan, logits)
        for reduction in ("mean", "sum", "none"):
            options = {"weight": weight, "label_smoothing": smoothing, "reduction": reduction}
            yield logits, labels, {**options, "ignore_index": ignore_index}


# The models

PROMPTS = [
    "The quick brown fox",
    "In the beginning, the universe was",
    "A compiler is a program that",
    "My favourite recipe for soup starts with",
    "1, 2, 3, 4,",
]
NEW_TOKENS = 32

TEXTS = [
    "The ferry does not sail in a storm.",
    "Yes",
    "",
    "Zoë paid €12.50 for a crème brûlée in 東京 — unbelievably overpriced!",
    "A compiler turns source code into machine instructions.",
    "The tide came in, and the tide went out again. " * 30,
]
LONGEST_TEXT = 256
"""The tokens at which sentence-transformers cuts a text off, for this model."""

TINY_GPT2 = {"vocab_size": 50, "n_positions": 24, "n_embd": 8, "n_layer": 2, "n_head": 2}
TINY_PROMPT = [3, 41, 7, 7, 20]
TINY_NEW_TOKENS = 12
TINY_RESNET = {"widths": (4, 6), "depths": (2, 1), "classes": 5}
TINY_BERT = {
    "vocab_size": 50,
    "max_position_embeddings": 16,
    "hidden_size": 8,
    "intermediate_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
TINY_TEXTS = np.array([[1, 41, 7, 7, 20, 2], [1, 9, 2, 0, 0, 0], [1, 30, 4, 49, 2, 0]])
"""0 is padding."""


def picture(size, batch=2):
    """Normalized pixels [batch, size, size, 3]: waves with some noise."""
    y, x, channel = np.indices((size, size, 3))
    waves = [np.sin(x / (9 + 4 * i) + channel) * np.cos(y / 13 + i) for i in range(batch)]
    return (1.5 * np.stack(waves) + 0.3 * normal("picture", (batch, size, size, 3))).astype("f4")


def random_tensors(shapes):
    """A checkpoint of these shapes, in which signals neither die out nor blow up."""

    def tensor(name, shape):
        x = normal(name, shape)
        if name.endswith("running_var") or (len(shape) == 1 and name.endswith("weight")):
            return 1 + 0.2 * np.tanh(x)
        return x * (0.1 if len(shape) == 1 else np.prod(shape[1:]) ** -0.5)

    return {name: tensor(name, shape).astype("float32") for name, shape in shapes.items()}
