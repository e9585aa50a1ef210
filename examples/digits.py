"""Trains a relu network on handwritten digits, with Adamax and norm clipping.

Usage: python examples/digits.py [--epochs 60] [--output out/digits]

Interrupt it and run it again: it goes on from its checkpoint, to the same result. The images are
scikit-learn's copy of the UCI optical digits, by E. Alpaydin and C. Kaynak.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm

import edgewise as ew

WIDTHS = (64, 256, 128, 10)
BATCH = 64
EPOCHS = 60

optimizer = ew.optim.Adamax(
    ew.optim.CosineDecay(0.02, decay_steps=1200, warmup_steps=60, final_rate=1e-4),
    weight_decay=0.01,
    global_clipnorm=1.0,
)


def load_data():
    """`(images, labels)` for training, and a quarter of them held out."""
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    x, x_held, y, y_held = train_test_split(images, labels, stratify=labels, random_state=0)
    return (x, y), (x_held, y_held)


def init_params(seed=0):
    rng = np.random.default_rng(seed)
    return [
        {
            "w": rng.normal(0, np.sqrt(2 / inputs), (inputs, outputs)).astype(np.float32),
            "b": np.zeros(outputs, np.float32),
        }
        for inputs, outputs in itertools.pairwise(WIDTHS)
    ]


def logits(params, images):
    *hidden, last = params
    for layer in hidden:
        images = ew.relu(images @ layer["w"] + layer["b"])
    return images @ last["w"] + last["b"]


@ew.jit
def predict(params, images):
    return np.argmax(logits(params, images), axis=-1)


def loss(params, images, labels):
    return ew.nn.cross_entropy(logits(params, images), labels)


@ew.jit(donate_argnames=("params", "state"), check_numerics=True)
def step(params, state, images, labels):
    return optimizer.minimize(loss, params, state, images, labels)


def batches_of(epoch, count):
    """The order depends only on the epoch, so a resumed run sees the same batches."""
    order = np.random.default_rng(epoch).permutation(count)
    return order[: count // BATCH * BATCH].reshape(-1, BATCH)


def train(images, labels, epochs=EPOCHS, checkpoint=None):
    """The parameters and each epoch's mean loss. Goes on from `checkpoint`, if that exists."""
    params = init_params()
    state, losses = optimizer.init(params), []
    if checkpoint and Path(checkpoint).exists():
        like = {"params": params, "state": state, "losses": ew.Spec(("epochs",), "float64")}
        saved = ew.load(checkpoint, like)
        params, state, losses = saved["params"], saved["state"], saved["losses"].tolist()
        print(f"resuming after epoch {len(losses)}")
    remaining = range(len(losses), epochs)
    with tqdm(remaining, initial=len(losses), total=max(epochs, len(losses)), unit="epoch") as bar:
        for epoch in bar:
            batches, total = batches_of(epoch, len(images)), 0.0
            for batch in batches:
                params, state, value = step(params, state, images[batch], labels[batch])
                total += value.item()
            losses.append(total / len(batches))
            bar.set_postfix(loss=f"{losses[-1]:.4f}", refresh=False)
            if checkpoint:
                ew.save(checkpoint, {"params": params, "state": state, "losses": np.array(losses)})
    return params, losses


def accuracy(params, images, labels):
    return np.mean(np.asarray(predict(params, images)) == labels)


def plot(losses, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.5), layout="tight")
    axes = figure.subplots()
    axes.semilogy(range(1, len(losses) + 1), losses)
    axes.set(xlabel="epoch", ylabel="training cross-entropy", title="Digits, with Adamax")
    figure.savefig(path)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--output", type=Path, default=Path("out/digits"), help="a folder")
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    checkpoint, picture = options.output / "model.safetensors", options.output / "loss.png"
    training, held_out = load_data()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        params, losses = train(*training, options.epochs, checkpoint)
    except KeyboardInterrupt:
        sys.exit("interrupted; run it again to go on from the last finished epoch")
    except (ew.EdgewiseError, OSError) as error:
        sys.exit(str(error))
    plot(losses, picture)
    print(f"{accuracy(params, *held_out):.1%} of {len(held_out[1])} held-out images are right")
    print(f"wrote {checkpoint} and {picture}")


if __name__ == "__main__":
    main()
