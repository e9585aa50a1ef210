"""What a file holds of a dataclass, and of a static value that is code. Nothing is imported."""

import dataclasses
import enum
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core import trees
from edgewise.frontend.core.layouts import Fields


def is_record(structure: trees.Structure) -> bool:
    """Whether a container is stored as a dataclass. Other objects are stored as dicts."""
    return bool(
        structure and type(structure[1]) is Fields and not issubclass(structure[0], Mapping)
    )


def record_layout(name: Any, fields: Any, static: Any) -> tuple[type, Fields]:
    """A new dataclass with this name and these fields. Raises ValueError."""
    are_lists = type(fields) is type(static) is list
    if not are_lists or not all(type(word) is str for word in (name, *fields, *static)):
        raise ValueError("a dataclass's name and fields must be strings")
    if not set(static) <= set(fields) or any(field.startswith("__") for field in fields):
        raise ValueError(f"a dataclass cannot have the fields {fields!r:.80}")
    return _class(name, tuple(fields), frozenset(static)), Fields(fields).having(static=set(static))


@functools.lru_cache(maxsize=256)
def _class(name: str, fields: tuple[str, ...], static: frozenset[str]) -> type:
    declared = [(x, Any, dataclasses.field(metadata={"static": x in static})) for x in fields]
    # No module has the class, so a pickle has to make it again.
    methods = {"__reduce__": lambda x: (empty_record, (name, fields, sorted(static)), vars(x))}
    try:  # It takes only identifiers as fields.
        kind = dataclasses.make_dataclass(name, declared, namespace=methods)
    except (TypeError, SyntaxError) as error:
        raise ValueError(error) from None
    kind.__module__ = "types"  # One of edgewise's own would be a leaf.
    return kind


def empty_record(name: str, fields: Sequence[str], static: Sequence[str]) -> Any:
    """Pickles name this function."""
    return object.__new__(_class(name, tuple(fields), frozenset(static)))


@dataclasses.dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands for a static value, such as a function, of which a file has only the name."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, which was not saved>"


def is_named(value: Any) -> bool:
    """Whether its name says what it is."""
    return callable(value) or isinstance(value, np.dtype | enum.Enum | Unsaved)


def name_of(value: Any) -> str:
    """The same in every process, so it has no address in it."""
    if isinstance(value, Unsaved):
        return value.name
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, np.dtype | np.generic | range):
        return str(value)
    if value is None or type(value) in (bool, int, float, complex, str, bytes):
        return repr(value)
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(name_of, value)))}}}"
    if opened := trees.one_level(value):
        items = (f"{name_of(label)}: {name_of(x)}" for label, x in opened[1].items())
        return f"{type(value).__name__}({', '.join(items)})"
    return str(getattr(value, "__name__", type(value).__name__))
