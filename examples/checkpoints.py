"""Finds a published model's files, on Hugging Face or in a folder, and reads them."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.numpy

import edgewise as ew


class Unusable(Exception):
    """The example cannot go on. The message says why, and what to do."""


def find(source: str, name: str) -> Path:
    """The file `name` of a model. `source` is a folder, or a name on Hugging Face."""
    if Path(source).is_dir():
        if not (Path(source) / name).is_file():
            raise Unusable(f"{source} has no {name}; copy it there from the model's page")
        return Path(source) / name
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, name))
    except Exception as error:  # The hub's client raises its transport's errors too.
        reason = str(error).strip().partition("\n")[0]
        raise Unusable(
            f"{source} is no folder, and its {name} cannot be downloaded: {reason}\n"
            f"Check the name and your connection, or put {name} into a folder and name that."
        ) from None


def read(source: str, name: str, parse: Callable[[Path], Any]) -> Any:
    path = find(source, name)
    try:
        return parse(path)
    except Exception as error:  # safetensors and tokenizers raise plain Exceptions.
        raise Unusable(f"cannot read {path}: {error}\nDelete it and fetch it again.") from None


class Entries(dict):
    """What a file holds by name. A missing entry means that the file is another model's."""

    def __missing__(self, name: str) -> Any:
        raise Unusable(f"the model's files have no {name}; is it of this example's architecture?")


def tensors(source: str) -> Entries:
    return Entries(read(source, "model.safetensors", safetensors.numpy.load_file))


def config(source: str) -> Entries:
    return read(source, "config.json", lambda path: Entries(json.loads(path.read_bytes())))


def tokenizer(source: str) -> Any:
    from tokenizers import Tokenizer

    return read(source, "tokenizer.json", lambda path: Tokenizer.from_file(str(path)))


def on_device(tree: dict[str, Any]) -> dict[str, Any]:
    """Nested arrays as float32 on the device, so that no call has to copy them there."""
    return {
        name: on_device(x) if isinstance(x, dict) else ew.asarray(x.astype("float32", copy=False))
        for name, x in tree.items()
    }


def run(main: Callable[[], None]) -> None:
    """Runs an example, and turns the user's mistakes into a message."""
    try:
        main()
    except (Unusable, ew.EdgewiseError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}. Install the extra: pip install '.[models]'")
