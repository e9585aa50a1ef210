"""`save` and `load`: nested arrays in a safetensors file.

Each array is an entry named by its path. The metadata holds the format's version and, as JSON, the
nesting, with the numbers and strings in it. Nothing in a file names code to import or run.
"""

from __future__ import annotations

import collections
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from edgewise import _arguments, optim
from edgewise._array import asarray, whole_on_host
from edgewise._spec import Spec
from edgewise.frontend import trees
from edgewise.frontend.host import host_array
from edgewise.frontend.slices import IndexedSlices
from edgewise.ir import dtypes
from edgewise.ir.errors import DTypeError, ParseError, ShapeError, TraceError
from edgewise.ir.types import TensorType
from edgewise.runtime.files import atomic_write

PathLike = str | os.PathLike[str]

FORMAT_VERSION = "1"
_VERSION_KEY, _TREE_KEY = "edgewise.format", "edgewise.tree"

_PLAIN = (type(None), bool, int, float, str)
_SEQUENCES = {"list": list, "tuple": tuple}
_DICTS = {"dict": dict, "ordered": collections.OrderedDict}
_new_namedtuple: Any = collections.namedtuple
_OWN_TUPLES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (optim.AdamaxState, optim.AdamState, optim.SGDState, IndexedSlices)
}


def save(path: PathLike, tree: Any, *, metadata: Mapping[str, str] | None = None) -> None:
    """Writes nested arrays, numbers and strings as safetensors. A kill leaves the old file whole.

    `metadata` maps strings to strings, and goes into the file's header.
    """
    metadata = {} if metadata is None else metadata
    if not isinstance(metadata, Mapping) or not all(
        isinstance(key, str) and isinstance(text, str) and not key.startswith("edgewise.")
        for key, text in metadata.items()
    ):
        raise DTypeError(
            f"save cannot write the metadata {metadata!r}",
            'map strings to strings, with no key that starts with "edgewise."',
        )
    trees.flatten(tree)  # Refuses a tree that holds itself.
    entries: dict[str, np.ndarray] = {}
    nesting = json.dumps(_encode(tree, "", entries))
    header = {**metadata, _VERSION_KEY: FORMAT_VERSION, _TREE_KEY: nesting}
    try:
        with atomic_write(_checked_path(path)) as file:
            file.write(safetensors.numpy.save(entries, header))
    except OSError as error:  # It would name the temporary file.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _checked_path(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise DTypeError(f"expected a path, but got a {type(path).__name__}", "give the path first")
    return os.fspath(path)


def _child(path: str, label: Any) -> str:
    return f"{path}.{label}" if path else str(label)


def _is_namedtuple(node: Any) -> bool:
    return isinstance(node, tuple) and hasattr(node, "_fields")


def _children(node: Any) -> dict[Any, Any] | None:
    if isinstance(node, dict):
        return node
    if _is_namedtuple(node):
        return dict(zip(node._fields, node, strict=True))
    return dict(enumerate(node)) if type(node) in (list, tuple) else None


def _encode(node: Any, path: str, entries: dict[str, np.ndarray]) -> list[Any]:
    if type(node) in _PLAIN:
        return ["plain", node]
    children = _children(node)
    if children is None:
        return _encode_array(node, path or "array", entries)
    if odd := [key for key in children if type(key) not in _PLAIN]:
        raise TraceError(f"save cannot write the key {odd[0]!r}", "use strings or integers as keys")
    parts = [_encode(child, _child(path, key), entries) for key, child in children.items()]
    if _is_namedtuple(node):
        return ["namedtuple", parts, list(children), type(node).__name__]
    if isinstance(node, dict):
        return ["ordered" if type(node) is _DICTS["ordered"] else "dict", parts, list(children)]
    return [type(node).__name__, parts]


def _encode_array(leaf: Any, name: str, entries: dict[str, np.ndarray]) -> list[Any]:
    leaf = _arguments.read(leaf, name)
    array = np.asarray(host_array(whole_on_host(leaf), name), order="C")
    while name in entries or name == "__metadata__":
        name += "_"
    if array.dtype in dtypes.COMPLEX:  # safetensors has no complex128.
        entries[name] = np.stack([array.real, array.imag], axis=-1)
        return ["complex", name]
    entries[name] = array
    return ["array", name]


def load(path: PathLike, like: Any = None, *, device: str | None = None) -> Any:
    """The tree that `save` wrote. Another tool's safetensors file gives a flat dict.

    `like` is a tree of arrays or Specs that the file must match. Its containers are used, so a
    namedtuple comes back as your own class, and an array is sharded as its model is.
    """
    path = _checked_path(path)
    entries, header = _read(path)
    if _VERSION_KEY in header:
        tree = _decode_file(path, entries, header)
    else:
        tree = entries if like is None else _nested(path, entries, like)
    if like is not None:
        tree = _Matcher(path).fit(tree, like, "")

    def placed(x: Any, model: Any) -> Any:
        sharding = getattr(model, "sharding", None)
        where = sharding if device is None and hasattr(sharding, "mesh") else device
        return asarray(x, device=where) if isinstance(x, np.ndarray) else x

    return trees.map_leaves(placed, tree, tree if like is None else like)


def _read(path: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    with open(path, "rb"):  # Python's own errors name the file and the cause.
        pass
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            names = file.keys()
            return {name: _entry(path, file, name) for name in names}, file.metadata() or {}
    except (safetensors.SafetensorError, OSError) as error:
        raise ParseError(
            f"{path} is not a whole safetensors file: {error}",
            "it is cut short or in another format; pickles and .npz files are not read",
        ) from None


def _entry(path: str, file: Any, name: str) -> np.ndarray:
    try:
        return host_array(file.get_tensor(name))
    except (safetensors.SafetensorError, TypeError, AttributeError, ValueError):
        raise ParseError(
            f"{path}: cannot read entry {name}, of type {file.get_slice(name).get_dtype()}",
            "convert it to a supported type with the tool that wrote it",
        ) from None


def _decode_file(path: str, entries: dict[str, np.ndarray], header: dict[str, str]) -> Any:
    if header[_VERSION_KEY] != FORMAT_VERSION:
        raise ParseError(
            f"{path} has format {header[_VERSION_KEY]}, but this edgewise reads {FORMAT_VERSION}",
            "upgrade edgewise",
        )
    try:
        return _decode(json.loads(header[_TREE_KEY]), entries)
    except KeyError as error:
        fault = f"it has no entry {error.args[0]}"
    except (ValueError, TypeError, IndexError, RecursionError):
        fault = f"its entry {_TREE_KEY} does not describe a tree"
    raise ParseError(f"{path} is damaged: {fault}", "restore it from a copy")


def _decode(node: Any, entries: dict[str, np.ndarray]) -> Any:
    match node:
        case ["plain", plain] if type(plain) in _PLAIN:
            return plain
        case ["array", name]:
            return entries[name]
        case ["complex", name] if entries[name].dtype in (dtypes.f32, dtypes.f64):
            return entries[name].view(dtypes.complex_like(entries[name].dtype)).squeeze(-1)
        case [kind, parts] if kind in _SEQUENCES:
            return _SEQUENCES[kind](_decode(part, entries) for part in parts)
        case [kind, parts, keys] if kind in _DICTS:
            return _DICTS[kind](zip(keys, _decode(["list", parts], entries), strict=True))
        case ["namedtuple", parts, fields, name]:
            own: Any = _OWN_TUPLES.get(name)
            if own is None or list(own._fields) != fields:
                own = _new_namedtuple(name, fields, rename=True)
            return own(*_decode(["list", parts], entries))
    raise ValueError(node)


def _nested(path: str, entries: dict[str, np.ndarray], like: Any) -> Any:
    """Another tool's entries, placed where their names are paths in `like`."""
    structure = trees.flatten(like)[1]
    names = trees.leaf_names(structure)
    _Matcher(path).same_labels(entries, dict.fromkeys(names), "")
    return trees.unflatten(structure, map(entries.__getitem__, names))


class _Matcher:
    """Checks what a file holds against `like`. A named dimension has one size throughout."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._sizes: dict[str, int] = {}

    def _refuse(self, error: Any, path: str, fault: str) -> Exception:
        return error(
            f"{self._file}: {f'entry {path}' if path else 'the tree'} {fault}",
            "pass a `like` that matches what was saved, or leave it out to see what that was",
        )

    def same_labels(self, saved: Mapping[Any, Any], like: Mapping[Any, Any], path: str) -> None:
        for label in like:
            if label not in saved:
                raise self._refuse(ShapeError, _child(path, label), "is missing")
        for label in saved:
            if label not in like:
                raise self._refuse(ShapeError, _child(path, label), "is not in like")

    def fit(self, saved: Any, like: Any, path: str) -> Any:
        have, want = _children(saved), _children(like)
        if have is not None and want is not None:
            self.same_labels(have, want, path)
            parts = [self.fit(have[key], want[key], _child(path, key)) for key in want]
            if isinstance(like, dict):
                kind = type(like) if type(like) in _DICTS.values() else dict
                return kind(zip(want, parts, strict=True))
            return type(like)(*parts) if _is_namedtuple(like) else type(like)(parts)
        if isinstance(saved, np.ndarray) and hasattr(like, "shape") and hasattr(like, "dtype"):
            self._check_array(saved, like, path)
        elif type(saved) is not type(like):
            fault = f"is {_kind_of(saved)}, but like has {_kind_of(like)}"
            raise self._refuse(DTypeError, path, fault)
        return saved

    def _check_array(self, saved: np.ndarray, like: Any, path: str) -> None:
        spec = like if isinstance(like, Spec) else Spec(like.shape, like.dtype)
        wanted = f"{dtypes.SHORT_NAMES[spec.dtype]}[{','.join(map(str, spec.shape))}]"
        fault = f"is {TensorType(saved.shape, saved.dtype)}, but like has {wanted}"
        if saved.dtype != spec.dtype:
            raise self._refuse(DTypeError, path, fault)
        sizes = [
            self._sizes.setdefault(dim, size) if isinstance(dim, str) else dim
            for dim, size in zip(spec.shape, saved.shape, strict=False)
        ]
        if len(spec.shape) != saved.ndim or any(
            dim not in (None, size) for dim, size in zip(sizes, saved.shape, strict=True)
        ):
            raise self._refuse(ShapeError, path, fault)


def _kind_of(node: Any) -> str:
    return "an array" if hasattr(node, "shape") else f"a value of type {type(node).__name__}"
