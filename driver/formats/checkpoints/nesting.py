"""A tree as named arrays, and JSON for its containers, numbers and strings."""

import collections
import enum
from typing import Any, NamedTuple

from edgewise.driver.formats.checkpoints.entries import Entry
from edgewise.driver.formats.checkpoints.sources import Source
from edgewise.driver.formats.files import entry_name
from edgewise.driver.formats.namedtuples import namedtuple_class
from edgewise.driver.formats.objects import Unsaved, is_named, is_record, name_of, record_layout
from edgewise.frontend.core import trees
from edgewise.ir.errors import TraceError
from edgewise.ir.parser import MAX_NESTING

_DICTS = {"dict": dict, "ordered": collections.OrderedDict}
_SEQUENCES = {"list": list, "tuple": tuple}
_PLAIN = (type(None), bool, int, float, str)


def child_path(path: str, label: Any) -> str:
    return f"{path}.{label}" if path else str(label)


class _Place(NamedTuple):
    path: str = ""
    depth: int = 0
    in_object: bool = False
    is_static: bool = False


class Encoder:
    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.has_objects = False
        """Whether the JSON has what the format's first version lacks."""

    def encode(self, node: Any, at: _Place = _Place()) -> list[Any]:  # noqa: B008
        """The JSON. The arrays are added to `sources`."""
        if at.depth > MAX_NESTING:
            raise TraceError(
                f"save cannot write a tree that holds itself or is nested over {MAX_NESTING} deep",
                "pass flatter containers",
            )
        if type(node) in _PLAIN:
            return ["plain", node]
        if type(node) is slice or (opened := trees.one_level(node)) is None:
            return self._leaf(node, at)
        structure, children = opened
        assert structure is not None
        if odd := [key for key in children if type(key) not in _PLAIN]:
            message = f"save cannot write the key {odd[0]!r}"
            raise TraceError(message, "use strings or integers as keys")
        static = [key for key, x in children.items() if trees.holds_static(structure[1], key, x)]
        inside = at.depth + 1, at.in_object or trees.is_object(node)
        parts = [
            self.encode(x, _Place(child_path(at.path, key), *inside, at.is_static or key in static))
            for key, x in children.items()
        ]
        labels, name = list(children), type(node).__name__
        if is_record(structure):
            record_layout(name, labels, static)  # What could not be read back is refused now.
            self.has_objects = True
            return ["dataclass", parts, labels, name, static]
        if structure[1] is not None:
            return ["ordered" if type(node) is _DICTS["ordered"] else "dict", parts, labels]
        return ["namedtuple", parts, labels, name] if hasattr(node, "_fields") else [name, parts]

    def _leaf(self, node: Any, at: _Place) -> list[Any]:
        is_enum = isinstance(node, enum.Enum)
        if type(node) is Unsaved or (at.in_object and (is_enum or trees.is_setting(node))):
            if not (at.is_static or is_named(node)):
                raise TraceError(
                    f"save cannot write {at.path}, which is a {type(node).__name__}",
                    'to leave it out, declare it with field(metadata={"static": True})',
                )
            self.has_objects = True
            return ["unsaved", name_of(node)]
        name = entry_name(at.path or "array", self.sources)
        self.sources[name] = source = Source(node, at.path or "array")
        return ["complex" if source.is_complex else "array", name]


def decode(node: Any, entries: dict[str, Entry], depth: int = 0) -> Any:
    """Takes each array out of `entries`, so a file cannot ask for many copies of one.

    Raises KeyError for an entry that is not there, and else ValueError.
    """

    def items(parts: list[Any]) -> list[Any]:
        return [decode(part, entries, depth + 1) for part in parts]

    if depth > MAX_NESTING:
        raise ValueError(f"it is nested over {MAX_NESTING} deep")
    match node:
        case ["plain", plain] if type(plain) in _PLAIN:
            return plain
        case ["array", str(name)]:
            return entries.pop(name)
        case ["complex", str(name)] if entry := entries.pop(name).as_complex():
            return entry
        case [str(kind), list(parts)] if kind in _SEQUENCES:
            return _SEQUENCES[kind](items(parts))
        case [str(kind), list(parts), list(keys)] if kind in _DICTS:
            if all(type(key) in _PLAIN for key in keys) and len(set(keys)) == len(keys):
                return _DICTS[kind](zip(keys, items(parts), strict=True))
        case ["namedtuple", list(parts), list(fields), name] if len(fields) == len(parts):
            return namedtuple_class(name, fields)(*items(parts))
        case ["dataclass", list(parts), fields, name, static]:
            record, layout = record_layout(name, fields, static)
            return layout.holding(record, items(parts))
        case ["unsaved", str(name)]:
            return Unsaved(name)
    raise ValueError(f"{node!r:.80} is no part of one")
