"""The nesting of a program's arguments and results, as JSON that names no code to run."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from edgewise.driver.formats.namedtuples import namedtuple_class
from edgewise.frontend.core import trees
from edgewise.frontend.core.trees import Static, Structure
from edgewise.ir.errors import TraceError
from edgewise.ir.parser import MAX_NESTING

_SEQUENCES = {"tuple": tuple, "list": list, "slice": slice}
_MAPPINGS = {"dict": dict, "ordered_dict": OrderedDict}
_TAGS: dict[type, str] = {kind: tag for tag, kind in (_SEQUENCES | _MAPPINGS).items()}


def encode_call(arguments: Mapping[str, Structure], results: Structure) -> dict[str, Any]:
    """A static argument that is not plain data is left out: the program has no more use for it."""
    encoded = []
    for name, part in arguments.items():
        try:
            encoded.append([name, _encode(part)])
        except TraceError:
            if not trees.is_static(part):
                raise
    return {"arguments": encoded, "results": _encode(results)}


def decode_call(data: Any) -> tuple[dict[str, Structure], Structure]:
    """Raises ValueError."""
    match data:
        case {"arguments": list(arguments), "results": results}:
            return dict(map(_decode_argument, arguments)), _decode(results)
    raise ValueError("it does not say how its arguments are nested")


def _decode_argument(data: Any) -> tuple[str, Structure]:
    match data:
        case [str(name), part]:
            return name, _decode(part)
    raise ValueError(f"{data!r:.80} is not an argument")


def _encode(structure: Structure) -> Any:
    if structure is None:
        return "array"
    kind, keys, children = structure
    if kind is Static:
        return {"static": _encode_value(keys.value)}
    items = list(map(_encode, children))
    if keys is not None:
        return {"type": _TAGS[kind], "keys": list(map(_encode_value, keys)), "items": items}
    if kind in _TAGS:
        return {"type": _TAGS[kind], "items": items}
    fields = list(kind._fields)  # type: ignore[attr-defined]
    return {"type": "namedtuple", "name": kind.__name__, "fields": fields, "items": items}


def _decode(data: Any, depth: int = 0) -> Structure:
    def children(items: list[Any]) -> tuple[Structure, ...]:
        return tuple(_decode(item, _deeper(depth)) for item in items)

    match data:
        case "array":
            return None
        case {"static": value}:
            return Static, Static(_decode_value(value, depth)), ()
        case {"type": str(tag), "keys": list(keys), "items": list(items)} if tag in _MAPPINGS:
            labels = tuple(_decode_value(key, depth) for key in keys)
            if len(set(labels)) == len(labels) == len(items):
                return _MAPPINGS[tag], labels, children(items)
        case {"type": "namedtuple", "name": name, "fields": list(fields), "items": list(items)}:
            if len(fields) == len(items):
                kind: Any = namedtuple_class(name, fields)
                absent = [{"static": None}] * (len(kind._fields) - len(fields))
                return kind, None, children(items + absent)
        case {"type": str(tag), "items": list(items)} if tag in _SEQUENCES:
            if tag != "slice" or len(items) == 3:
                return _SEQUENCES[tag], None, children(items)
    raise ValueError(f"{data!r:.80} is not a nesting")


def _encode_value(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return {"float": value.hex()}
    if kind is tuple:
        return list(map(_encode_value, value))
    raise TraceError(
        f"cannot save the dict key {value!r:.80}, a {kind.__name__}",
        "use strings, numbers or tuples of them as keys",
    )


def _decode_value(data: Any, depth: int) -> Any:
    match data:
        case None | bool() | int() | str():
            return data
        case {"float": str(digits)}:
            return float.fromhex(digits)
        case list():
            return tuple(_decode_value(item, _deeper(depth)) for item in data)
    raise ValueError(f"{data!r:.80} is not a key or a static value")


def _deeper(depth: int) -> int:
    if depth == MAX_NESTING:
        raise ValueError(f"its arguments or results are nested over {MAX_NESTING} deep")
    return depth + 1
