"""`save` and `load`: nested arrays in a safetensors file.

Each array is an entry named by its path. The metadata holds the format's version, checksums and, as
JSON, the nesting, with the numbers and strings in it. Nothing in a file names code to run.
"""

import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from edgewise.driver.array import DeviceArray, asarray
from edgewise.driver.formats.checkpoints import index, reader, writer
from edgewise.driver.formats.checkpoints.choosing import Choice, as_choice, by_name, choose
from edgewise.driver.formats.checkpoints.entries import Entry
from edgewise.driver.formats.checkpoints.matching import Matcher, nested_like, zeros_for
from edgewise.driver.formats.files import check_suffix, path_text
from edgewise.frontend.core import trees
from edgewise.frontend.core.zero_fields import with_zeros
from edgewise.ir import dtypes
from edgewise.ir.errors import DTypeError

PathLike = str | os.PathLike[str]


def save(path: PathLike, tree: Any, *, metadata: Mapping[str, str] | None = None) -> None:
    """Writes nested arrays, numbers and strings as safetensors. A kill leaves the old file whole.

    `metadata` maps strings to strings, and goes into the file's header.
    """
    path = path_text(path)
    check_suffix(path, "a checkpoint", ".safetensors")
    metadata = {} if metadata is None else metadata
    if not isinstance(metadata, Mapping) or not all(
        isinstance(key, str) and isinstance(text, str) and not key.startswith("edgewise.")
        for key, text in metadata.items()
    ):
        raise DTypeError(
            f"save cannot write the metadata {metadata!r:.200}",
            'map strings to strings, with no key that starts with "edgewise."',
        )
    writer.write(path, tree, metadata)


def load(
    path: PathLike,
    like: Any = None,
    *,
    names: Iterable[str] | Callable[[str], object] | None = None,
    float8: Any = "float32",
    device: str | None = None,
) -> Any:
    """The tree that `save` wrote. Another tool's safetensors file, or index, gives a flat dict.

    `like` is a tree of arrays or Specs that the file must match. Its containers are used, so a
    namedtuple or a dataclass comes back as your own class, and an array is sharded as its model is.

    With `names`, a list or a function that accepts a name, only those are read, into a dict by
    name. float8 is widened exactly: to the type that `like` has for it, or else to `float8`.
    """
    path = path_text(path)
    choice = None if names is None else as_choice(names)
    if (wide := dtypes.as_dtype(float8)) not in (dtypes.bf16, dtypes.f32, dtypes.f64):
        message = f"{wide} does not hold every float8 value"
        raise DTypeError(message, "give `float8` as bfloat16, float32 or float64")

    def readable(x: Any) -> Any:
        if not isinstance(x, Entry):
            return x
        x.check_readable()
        return x.widened(wide)

    def placed(x: Any, model: Any) -> Any:
        sharding = getattr(model, "sharding", None)
        where = sharding if device is None and hasattr(sharding, "mesh") else device
        x = x.read() if isinstance(x, Entry) else x
        x = asarray(x, device=where) if isinstance(x, np.ndarray) else x
        # A copy to a mesh goes on in the background, where the host's arrays would pile up.
        return x.block_until_ready() if isinstance(x, DeviceArray) else x

    with ExitStack() as files:
        tree, is_nested = _contents(path, choice, files)
        leaves, structure = trees.flatten_all(tree)
        leaves = list(map(readable, leaves))
        if like is None:
            return trees.unflatten(structure, list(map(placed, leaves, leaves)))
        tree, matcher = trees.unflatten(structure, leaves), Matcher(path)
        tree = tree if is_nested else nested_like(path, tree, like)
        structure = matcher.fit(with_zeros(tree, like, zeros_for), like, "")
        return trees.unflatten(structure, list(itertools.starmap(placed, matcher.leaves)))


def _contents(path: str, choice: Choice | None, files: ExitStack) -> tuple[Any, bool]:
    """A tree of unread entries, and whether it is nested as it was saved, or a dict by name."""
    file = reader.open_file(path, files)
    if index.is_index(file):
        return index.read_shards(file, choice, files), False
    tree, is_nested = reader.read_tree(file)
    return (tree, is_nested) if choice is None else (choose(path, by_name(tree), choice), False)
