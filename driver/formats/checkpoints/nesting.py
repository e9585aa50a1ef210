"""A tree as named arrays, and JSON for its containers, numbers and strings."""

import collections
from typing import Any

from edgewise.driver.formats.checkpoints.entries import Entry
from edgewise.driver.formats.checkpoints.sources import Source
from edgewise.driver.formats.files import entry_name
from edgewise.driver.formats.namedtuples import namedtuple_class
from edgewise.frontend.core import trees
from edgewise.ir.errors import TraceError
from edgewise.ir.parser import MAX_NESTING

_DICTS = {"dict": dict, "ordered": collections.OrderedDict}
_SEQUENCES = {"list": list, "tuple": tuple}
_PLAIN = (type(None), bool, int, float, str)


def child_path(path: str, label: Any) -> str:
    return f"{path}.{label}" if path else str(label)


def encode(node: Any, entries: dict[str, Source], path: str = "", depth: int = 0) -> list[Any]:
    """The JSON. The arrays are added to `entries`."""
    if depth > MAX_NESTING:
        message = f"save cannot write a tree that holds itself or is nested over {MAX_NESTING} deep"
        raise TraceError(message, "pass flatter containers")
    if type(node) in _PLAIN:
        return ["plain", node]
    if type(node) is slice or (opened := trees.one_level(node)) is None:
        name = entry_name(path or "array", entries)
        entries[name] = Source(node, path or "array")
        return ["complex" if entries[name].is_complex else "array", name]
    children = opened[1]
    if odd := [key for key in children if type(key) not in _PLAIN]:
        raise TraceError(f"save cannot write the key {odd[0]!r}", "use strings or integers as keys")
    parts = [encode(x, entries, child_path(path, key), depth + 1) for key, x in children.items()]
    if hasattr(node, "_fields"):
        return ["namedtuple", parts, list(children), type(node).__name__]
    if isinstance(node, dict):
        return ["ordered" if type(node) is _DICTS["ordered"] else "dict", parts, list(children)]
    return [type(node).__name__, parts]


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
    raise ValueError(f"{node!r:.80} is no part of one")
