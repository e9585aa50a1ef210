"""The small random checkpoints that pytorch/record.py ran, and what PyTorch made of them."""

from pytorch import cases
from safetensors.numpy import load_file

RECORDED = load_file(cases.RECORDED / "tiny.safetensors")


def checkpoint(model):
    prefix = f"{model} shape/"
    shapes = {k.removeprefix(prefix): tuple(x) for k, x in RECORDED.items() if k.startswith(prefix)}
    return cases.random_tensors(shapes)
