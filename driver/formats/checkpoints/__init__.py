"""`save` and `load`: nested arrays in a safetensors file.

Each array is an entry named by its path. The metadata holds the format's version, checksums and, as
JSON, the nesting, with the numbers and strings in it. Nothing in a file names code to run.
"""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from edgewise.driver.array import asarray
from edgewise.driver.formats.checkpoints import nesting
from edgewise.driver.formats.checkpoints.matching import Matcher, nested_like, zeros_for
from edgewise.driver.formats.checkpoints.nesting import Entries
from edgewise.driver.formats.files import check_suffix, opened, path_text, writing
from edgewise.frontend.core import trees
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.zero_fields import with_zeros
from edgewise.ir.errors import DTypeError, EdgewiseError, ParseError, ShapeError, TraceError
from edgewise.ir.ops.rules import within_limits
from edgewise.runtime.files import atomic_write

PathLike = str | os.PathLike[str]

FORMAT_VERSION = "1"
_VERSION_KEY, _TREE_KEY, _SUMS_KEY = "edgewise.format", "edgewise.tree", "edgewise.crc32"
_LONGEST_HEADER = 100_000_000  # safetensors reads no more, though some versions write more.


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
    data = _serialized(tree, metadata)
    with writing(path), atomic_write(path) as file:
        file.write(data)


def _serialized(tree: Any, metadata: Mapping[str, str]) -> bytes:
    entries: Entries = {}
    try:
        described = json.dumps(nesting.encode(tree, entries))
        header = {**metadata, _VERSION_KEY: FORMAT_VERSION, _TREE_KEY: described}
        header[_SUMS_KEY] = " ".join(text for _, text in _checksums(described, entries))
        data = safetensors.numpy.save(entries, header)
        if int.from_bytes(data[:8], "little") > _LONGEST_HEADER:
            raise ValueError("the header is over 100 MB")
    except EdgewiseError:
        raise
    except (safetensors.SafetensorError, ValueError, TypeError) as error:
        raise TraceError(
            f"save cannot write the text and numbers of this tree or its metadata: {error!s:.200}",
            "keep text to valid Unicode, and put long lists of numbers into arrays",
        ) from None
    return data


def _checksums(described: str, entries: Entries) -> Iterator[tuple[str, str]]:
    """Of the nesting, and then of each array in the order of their names."""
    yield _TREE_KEY, f"{zlib.crc32(described.encode()):08x}"
    for name in sorted(entries):
        x = entries[name]
        heading = zlib.crc32(f"{name} {x.dtype.name} {list(x.shape)}".encode())
        yield name, f"{zlib.crc32(x.reshape(-1).view(np.uint8).data, heading):08x}"


def load(path: PathLike, like: Any = None, *, device: str | None = None) -> Any:
    """The tree that `save` wrote. Another tool's safetensors file gives a flat dict.

    `like` is a tree of arrays or Specs that the file must match. Its containers are used, so a
    namedtuple comes back as your own class, and an array is sharded as its model is.
    """
    path = path_text(path)
    entries, header = _read(path)
    if _VERSION_KEY in header:
        tree = _decoded(path, dict(entries), header)
        _verify(path, entries, header)
    else:
        tree = entries if like is None else nested_like(path, entries, like)
    if like is not None:
        tree = Matcher(path).fit(with_zeros(tree, like, zeros_for), like, "")
    leaves, structure = trees.flatten(tree)
    _check_shapes(path, leaves)

    def placed(x: Any, model: Any) -> Any:
        sharding = getattr(model, "sharding", None)
        where = sharding if device is None and hasattr(sharding, "mesh") else device
        return asarray(x, device=where) if isinstance(x, np.ndarray) else x

    models = leaves if like is None else trees.flatten(like)[0]
    return trees.unflatten(structure, map(placed, leaves, models))


def _read(path: str) -> tuple[Entries, dict[str, str]]:
    """safetensors sees to it that the entries fill the file and do not overlap."""
    with opened(path):
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                names = file.keys()
                return {name: _entry(path, file, name) for name in names}, file.metadata() or {}
        except (safetensors.SafetensorError, OSError) as error:
            raise ParseError(
                f"{path} is not a whole safetensors file: {error!s:.200}",
                "it is cut short or in another format; pickles and .npz files are not read",
            ) from None


def _entry(path: str, file: Any, name: str) -> np.ndarray:
    try:
        return host_array(file.get_tensor(name))
    except (safetensors.SafetensorError, TypeError, AttributeError, ValueError, OverflowError):
        declared = file.get_slice(name)
        raise ParseError(
            f"{path}: cannot read entry {name:.80}, "
            f"of type {declared.get_dtype()} and shape {declared.get_shape()!s:.80}",
            "convert it to a supported type and shape with the tool that wrote it",
        ) from None


def _check_shapes(path: str, leaves: list[Any]) -> None:
    """An empty array takes no room in a file, whatever its other sizes are."""
    try:
        for leaf in leaves:
            within_limits("load", getattr(leaf, "shape", ()))
    except ShapeError as error:
        raise ParseError(f"{path}: {error.message}", error.hint) from None


def _decoded(path: str, entries: Entries, header: dict[str, str]) -> Any:
    if (version := header[_VERSION_KEY]) != FORMAT_VERSION:
        message = f"{path} has format {version:.40}, but this edgewise reads {FORMAT_VERSION}"
        raise ParseError(message, "upgrade edgewise")
    try:
        return nesting.decode(json.loads(header[_TREE_KEY]), entries)
    except KeyError as error:
        fault = f"it has no entry {error.args[0]:.80}, or names it twice"
    except (ValueError, RecursionError) as error:
        fault = f"its entry {_TREE_KEY} does not describe a tree: {error!s:.200}"
    raise ParseError(f"{path} is damaged: {fault}", "restore it from a copy")


def _verify(path: str, entries: Entries, header: dict[str, str]) -> None:
    if _SUMS_KEY not in header:
        return
    stored = iter(header[_SUMS_KEY].split())
    for name, found in _checksums(header[_TREE_KEY], entries):
        if found != next(stored, None):
            raise ParseError(
                f"{path} is damaged: entry {name:.80} does not match its checksum",
                f"restore it from a copy; if you changed it, drop its metadata key {_SUMS_KEY}",
            )
