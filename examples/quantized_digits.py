"""Trains the network of digits.py for int8, with the rounding in the loop and float16 arithmetic.

Usage: python examples/quantized_digits.py [--epochs 60] [--output out/quantized_digits]

Interrupt it and run it again: it goes on from its checkpoint, to the same bits. At the end it
classifies with integers alone in its products, and trains the float model to compare.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import digits
import numpy as np
from tqdm import tqdm

import edgewise as ew

LEVELS = 127


@dataclass(frozen=True)
class Layer:
    w: np.ndarray
    b: np.ndarray
    log_range: np.ndarray
    """Of the inputs, which are clipped to that range. It is learned too."""

    @property
    def input_step(self):
        return np.exp(self.log_range) / LEVELS

    @property
    def weight_steps(self):
        return ew.stop_gradient(np.abs(self.w).max(axis=0)) / LEVELS


def init_layers():
    ranges = np.log(np.float32([1, 4, 8]))
    pairs = zip(digits.init_params(), ranges, strict=True)
    return [Layer(p["w"], p["b"], np.array(log_range)) for p, log_range in pairs]


optimizer = ew.optim.Adamax(
    digits.optimizer.learning_rate,
    weight_decay=[Layer(w=0.01, b=0, log_range=0)] * 3,
    global_clipnorm=1.0,
    loss_scale=ew.optim.DynamicScale(growth_interval=100),
)


def levels(x, step):
    """The int8 numbers that stand for x, as floats. The gradient ignores the rounding."""
    scaled = np.clip(x / step, -LEVELS, LEVELS)
    return ew.straight_through(scaled, np.round(scaled))


def in_float16(layer, x):
    def rounded(x, step):
        return (levels(x, step) * step).astype(np.float16)

    product = rounded(x, layer.input_step) @ rounded(layer.w, layer.weight_steps)
    return product + layer.b.astype(np.float16)


def in_int8(layer, x):
    x = levels(x, layer.input_step).astype(np.int8)
    w = levels(layer.w, layer.weight_steps).astype(np.int8)
    product = x.astype(np.int32) @ w.astype(np.int32)
    return product.astype(np.float32) * (layer.input_step * layer.weight_steps) + layer.b


def logits(layers, x, apply):
    *hidden, last = layers
    for layer in hidden:
        x = ew.relu(apply(layer, x))
    return apply(last, x)


def loss(layers, images, labels):
    return ew.nn.cross_entropy(logits(layers, images, in_float16).astype(np.float32), labels)


@ew.jit(donate_argnames=("layers", "state"))
def step(layers, state, images, labels):
    return optimizer.minimize(loss, layers, state, images, labels)


@ew.jit
def predict(layers, images):
    return np.argmax(logits(layers, images, in_int8), axis=-1)


def train(images, labels, epochs, checkpoint):
    """The layers and the optimizer's state. Goes on from `checkpoint`, if that exists."""
    layers = ew.tree.map(ew.asarray, init_layers())
    run = {"layers": layers, "state": optimizer.init(layers), "epochs": np.int64(0)}
    if checkpoint.exists():
        run = ew.load(checkpoint, like=run)
        print(f"resuming after epoch {run['epochs']}")
    layers, state, done = run["layers"], run["state"], int(run["epochs"])
    for epoch in tqdm(range(done, epochs), initial=done, total=max(epochs, done), unit="epoch"):
        for batch in digits.batches_of(epoch, len(images)):
            layers, state, _ = step(layers, state, images[batch], labels[batch])
        ew.save(checkpoint, {"layers": layers, "state": state, "epochs": np.int64(epoch + 1)})
    return layers, state


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--epochs", type=int, default=digits.EPOCHS)
    parser.add_argument(
        "--output", type=Path, default=Path("out/quantized_digits"), help="a folder"
    )
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    training, (images, labels) = digits.load_data()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        layers, state = train(*training, options.epochs, options.output / "model.safetensors")
        floats, _ = digits.train(*training, options.epochs)
    except KeyboardInterrupt:
        sys.exit("interrupted; run it again to go on from the last finished epoch")
    except (ew.EdgewiseError, OSError) as error:
        sys.exit(str(error))
    print(f"{state.step} steps, {state.skipped} more skipped; the loss scale is {state.loss_scale}")
    print(
        f"int8: {np.mean(predict(layers, images) == labels):.1%} of {len(labels)} held-out images"
    )
    print(f"float32: {digits.accuracy(floats, images, labels):.1%}")


if __name__ == "__main__":
    main()
