"""Checks what a checkpoint holds against the `like` of `load`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from edgewise.driver.formats.checkpoints.entries import Entry
from edgewise.driver.formats.checkpoints.layout import FLOAT8
from edgewise.driver.formats.checkpoints.nesting import child_path
from edgewise.driver.formats.objects import Unsaved, name_of
from edgewise.driver.spec import Spec
from edgewise.frontend.core import trees
from edgewise.frontend.core.layouts import Layout
from edgewise.frontend.core.statics import Static
from edgewise.frontend.core.zero_fields import with_nones
from edgewise.ir import dtypes
from edgewise.ir.errors import DTypeError, ShapeError
from edgewise.ir.types import TensorType


def nested_like(path: str, entries: dict[str, Any], like: Any) -> Any:
    """Another tool's entries, or chosen parts, placed where their names are paths in `like`."""
    whole = {name for name, x in entries.items() if not isinstance(x, Entry)}
    structure = _cut_at(whole, trees.flatten(with_nones(like))[1], "")
    if len(trees.leaf_names(structure)) < len(entries):  # So the file has the remainders too.
        structure = _cut_at(whole, trees.flatten(like)[1], "")
    names = trees.leaf_names(structure)
    Matcher(path).same_labels(entries, dict.fromkeys(names), "")
    return trees.unflatten(structure, map(entries.__getitem__, names))


def _cut_at(paths: set[str], structure: trees.Structure, path: str) -> trees.Structure:
    """`structure`, with a leaf at each of these paths."""
    if structure is None or path in paths:
        return None
    if isinstance(structure[1], Layout):  # Entries do not go into the user's classes.
        structure = dict, tuple(structure[1]), structure[2]
    branches = trees.branches(structure).items()
    children = tuple(_cut_at(paths, child, child_path(path, label)) for label, child in branches)
    return structure[0], structure[1], children


def zeros_for(like: Any) -> np.ndarray | None:
    """What stands for an array that was not saved. None, unless `like` fixes its shape."""
    is_fixed = hasattr(like, "shape") and all(isinstance(size, int) for size in like.shape)
    return np.zeros(like.shape, like.dtype) if is_fixed else None


class Matcher:
    """A named dimension has one size throughout."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._sizes: dict[str, int] = {}
        self.leaves: list[tuple[Any, Any]] = []
        """What was saved and what `like` has, for each leaf of what `fit` gave."""

    def _refuse(self, error: Any, path: str, fault: str) -> Exception:
        return error(
            f"{self._file}: {f'entry {path}' if path else 'the tree'} {fault}",
            "pass a `like` that matches what was saved, or leave it out to see what that was",
        )

    def same_labels(self, saved: Mapping[Any, Any], like: Mapping[Any, Any], path: str) -> None:
        for label in like:
            if label not in saved:
                raise self._refuse(ShapeError, child_path(path, label), "is missing")
        for label in saved:
            if label not in like:
                raise self._refuse(ShapeError, child_path(path, label), "is not in like")

    def fit(self, saved: Any, like: Any, path: str) -> trees.Structure:
        """The containers of `like`, with a leaf for all else. A static field may be unsaved."""
        if not ((found := trees.one_level(saved)) and (wanted := trees.one_level(like))):
            self.leaves.append((self._leaf(saved, like, path), like))
            return None
        (_, have), (container, want) = found, wanted
        assert container is not None
        unsaved = {}
        if trees.is_object(like) and (lacking := want.keys() - have.keys()):
            parts = trees.branches(trees.flatten(like)[1])
            unsaved = {key: want[key] for key in lacking if trees.is_static(parts[key])}
        self.same_labels(have | unsaved, want, path)
        children = [
            (Static, Static(x, by_identity=True), ())
            if key in unsaved
            else self.fit(have[key], x, child_path(path, key))
            for key, x in want.items()
        ]
        return container[0], container[1], tuple(children)

    def _leaf(self, saved: Any, like: Any, path: str) -> Any:
        if type(saved) is Unsaved:
            if saved.name != name_of(like):
                fault = f"was {saved.name:.200}, but like has {name_of(like):.200}"
                raise self._refuse(DTypeError, path, fault)
            return like
        is_array = hasattr(like, "shape") and hasattr(like, "dtype")
        if is_array and isinstance(saved, Entry | np.ndarray):
            spec = like if isinstance(like, Spec) else Spec(like.shape, like.dtype)
            saved = saved.widened(spec.dtype) if isinstance(saved, Entry) else saved
            self._check_array(saved, spec, path)
        elif type(saved) is not type(like):
            fault = f"is {_kind_of(saved)}, but like has {_kind_of(like)}"
            raise self._refuse(DTypeError, path, fault)
        return saved

    def _check_array(self, saved: Entry | np.ndarray, spec: Spec, path: str) -> None:
        sizes = [
            self._sizes.setdefault(dim, size) if isinstance(dim, str) else dim
            for dim, size in zip(spec.shape, saved.shape, strict=False)
        ]
        has_shape = len(spec.shape) == len(saved.shape) and all(
            dim in (None, size) for dim, size in zip(sizes, saved.shape, strict=True)
        )
        if has_shape and saved.dtype == spec.dtype:
            return
        found = str(TensorType(saved.shape, saved.dtype))
        if isinstance(saved, Entry) and saved.checksum is not None:
            saved.read()  # If damage is the cause, this says so.
        if isinstance(saved, Entry) and saved.code in FLOAT8:
            found += f", widened from {saved.code}"
        wanted = f"{dtypes.SHORT_NAMES[spec.dtype]}[{','.join(map(str, spec.shape))}]"
        error = ShapeError if saved.dtype == spec.dtype else DTypeError
        raise self._refuse(error, path, f"is {found}, but like has {wanted}")


def _kind_of(node: Any) -> str:
    return "an array" if hasattr(node, "shape") else f"a value of type {type(node).__name__}"
