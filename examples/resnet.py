"""Prints the five classes that ResNet-18 finds likeliest for a photograph."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

import checkpoints
import numpy as np

import edgewise as ew
from edgewise import nn

WEIGHTS = "timm/resnet18.a1_in1k"
LABELS = "microsoft/resnet-50"  # Its config.json names the same 1000 ImageNet classes.
SIZE, CROP = 224, 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Tree = dict[str, Any]


def from_checkpoint(tensors: Mapping[str, np.ndarray]) -> tuple[Tree, Tree]:
    """The parameters and the batch statistics, by layer, from tensors under timm's names."""
    params: Tree = {"fc": {"weight": tensors["fc.weight"].T, "bias": tensors["fc.bias"]}}
    state = {}
    for name in (key.removesuffix(".weight") for key in tensors if key.endswith(".weight")):
        if tensors[f"{name}.weight"].ndim == 4:
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            params[name] = {
                "conv": {"weight": tensors[f"{name}.weight"].transpose(2, 3, 1, 0)},
                "norm": {"scale": tensors[f"{norm}.weight"], "bias": tensors[f"{norm}.bias"]},
            }
            state[name] = {
                "mean": tensors[f"{norm}.running_mean"],
                "variance": tensors[f"{norm}.running_var"],
            }
    return checkpoints.on_device(params), checkpoints.on_device(state)


def resnet(params: Tree, state: Tree, pixels: ew.Array, training: bool) -> tuple[ew.Array, Tree]:
    """The logits for pixels [batch, height, width, 3], and the new batch statistics."""
    new_state = dict(state)

    def layer(name: str, x: ew.Array, stride: int = 1) -> ew.Array:
        conv, norm = params[name]["conv"], params[name]["norm"]
        x = nn.conv(conv, x, stride=stride, padding=conv["weight"].shape[0] // 2)
        x, new_state[name] = nn.batch_norm(norm, state[name], x, training=training)
        return x

    x = nn.max_pool(nn.relu(layer("conv1", pixels, 2)), 3, stride=2, padding=1)
    for block in sorted({name.rpartition(".")[0] for name in params if name.endswith(".conv2")}):
        shrinks = f"{block}.downsample.0" in params
        shortcut = layer(f"{block}.downsample.0", x, 2) if shrinks else x
        x = nn.relu(layer(f"{block}.conv1", x, 2 if shrinks else 1))
        x = nn.relu(layer(f"{block}.conv2", x) + shortcut)
    return nn.dense(params["fc"], x.mean(axis=(1, 2))), new_state


def classify(params: Tree, state: Tree, pixels: ew.Array) -> ew.Array:
    return resnet(params, state, pixels, training=False)[0]


def export(params: Tree, state: Tree, path: str, size: int = SIZE) -> None:
    """Saves a program that holds the weights, and takes any number of pictures."""
    pictures = ew.Spec(("batch", size, size, 3), "float32")
    ew.trace(lambda pixels: classify(params, state, pixels), pictures).save(path)


def read_picture(path: str) -> np.ndarray:
    """The middle of a picture as normalized pixels [1, 224, 224, 3]."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise checkpoints.Unusable(f"cannot read {path}: {error}\nGive a JPEG or a PNG.") from None
    (width, height), side = picture.size, CROP * min(picture.size)
    box = (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2
    pixels = np.asarray(picture.resize((SIZE, SIZE), Image.Resampling.BICUBIC, box))
    return ((pixels / 255 - MEAN) / DEVIATION).astype(np.float32)[None]


def class_names(source: str) -> Mapping[str, str]:
    try:
        return checkpoints.config(source)["id2label"]
    except checkpoints.Unusable as error:
        print(f"Classes are shown by number, as {error}", file=sys.stderr)
        return {}


def sample_photograph() -> str:
    from matplotlib import cbook

    return str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="by default, Matplotlib's sample photograph")
    parser.add_argument("--weights", default=WEIGHTS, help="a name on Hugging Face, or a folder")
    parser.add_argument("--labels", default=LABELS, help="likewise, with id2label in config.json")
    parser.add_argument("--backend", help="xla (the default) or iree")
    parser.add_argument("--export", metavar="FILE.ewx", help="save the model, and run that file")
    args = parser.parse_args(argv)

    pixels = read_picture(args.picture or sample_photograph())
    params, state = from_checkpoint(checkpoints.tensors(args.weights))
    if args.export:
        export(params, state, args.export)
        logits = ew.load_program(args.export).compile(backend=args.backend)(pixels)
    else:
        logits = ew.jit(classify, backend=args.backend)(params, state, pixels)
    chances, classes = map(np.asarray, ew.top_k(nn.softmax(np.asarray(logits)[0]), 5))
    names = class_names(args.labels)
    for chance, number in zip(chances, classes, strict=True):
        print(f"{chance:6.1%}  {names.get(str(number), f'class {number}')}")


if __name__ == "__main__":
    checkpoints.run(main)
