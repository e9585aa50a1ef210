"""The nesting of a program's arguments and results, as JSON that names no code to run."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from edgewise.driver.formats.namedtuples import namedtuple_class
from edgewise.driver.formats.objects import Unsaved, is_record, name_of, record_layout
from edgewise.frontend.core import trees
from edgewise.frontend.core.layouts import Layout
from edgewise.frontend.core.trees import Static, Structure
from edgewise.ir.errors import TraceError
from edgewise.ir.parser import MAX_NESTING

_SEQUENCES = {"tuple": tuple, "list": list, "slice": slice}
_MAPPINGS = {"dict": dict, "ordered_dict": OrderedDict}
_TAGS: dict[type, str] = {kind: tag for tag, kind in (_SEQUENCES | _MAPPINGS).items()}


class Encoder:
    has_objects = False
    """Whether the JSON has what the format's first version lacks."""

    def call(self, arguments: Mapping[str, Structure], results: Structure) -> dict[str, Any]:
        """A static argument that is not plain data is left out: the program has no use for it."""
        encoded = []
        for name, part in arguments.items():
            try:
                encoded.append([name, self._encode(part)])
            except TraceError:
                if not trees.is_static(part):
                    raise
        return {"arguments": encoded, "results": self._encode(results)}

    def _encode(self, structure: Structure, in_object: bool = False) -> Any:
        if structure is None:
            return "array"
        kind, keys, children = structure
        if kind is Static:
            return self._static(keys.value, in_object)
        items = [self._encode(child, in_object or isinstance(keys, Layout)) for child in children]
        if is_record(structure):
            self.has_objects = True
            fixed = [x for x, child in zip(keys, children, strict=True) if trees.is_static(child)]
            marked = [x for x in fixed if x in keys.static or x in keys.undeclared]
            names = {"name": kind.__name__, "fields": list(keys), "marked": marked}
            return {"type": "dataclass", **names, "items": items}
        if keys is not None:
            tag = _TAGS.get(kind, "dict")
            return {"type": tag, "keys": list(map(_encode_value, keys)), "items": items}
        if kind in _TAGS:
            return {"type": _TAGS[kind], "items": items}
        fields = list(kind._fields)  # type: ignore[attr-defined]
        return {"type": "namedtuple", "name": kind.__name__, "fields": fields, "items": items}

    def _static(self, value: Any, in_object: bool) -> Any:
        try:
            return {"static": _encode_value(value)}
        except TraceError:
            if not (in_object or type(value) is Unsaved):
                raise
        self.has_objects = True
        return {"unsaved": name_of(value)}


class _ByName(Static):
    """A call must have a value of this name here."""

    __slots__ = ()

    def accepts(self, given: Any) -> bool:
        return bool(name_of(given) == self.value.name)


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


def _decode(data: Any, depth: int = 0) -> Structure:
    def children(items: list[Any]) -> tuple[Structure, ...]:
        return tuple(_decode(item, _deeper(depth)) for item in items)

    match data:
        case "array":
            return None
        case {"static": value}:
            return Static, Static(_decode_value(value, depth)), ()
        case {"unsaved": str(name)}:
            return Static, _ByName(Unsaved(name)), ()
        case {"type": "dataclass", "name": name, "fields": fields, "items": list(items)}:
            record, layout = record_layout(name, fields, data.get("marked"))
            if len(layout) == len(items):
                return record, layout, children(items)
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
