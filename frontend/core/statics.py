"""Values that are part of a tree's structure, and what makes two of them the same."""

import contextlib
import dataclasses
import enum
from collections.abc import Hashable
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.frontend.core.origins import library_of

STATIC_FIELD = 'a dataclass\'s field is static with field(metadata={"static": True})'
"""For the hints of errors about a number that was not meant as data."""


class Static:
    """Marks a value as part of the structure. Equal values of different types stay different."""

    __slots__ = ("_key", "_value")

    def __init__(self, value: Any, *, by_identity: bool = False) -> None:
        self._value = value
        self._key = id(value) if by_identity else typed(value)

    @property
    def value(self) -> Any:
        return self._value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def accepts(self, given: Any) -> bool:
        """Whether another tree may have `given` in this place."""
        return type(given) is type(self._value) and Static(given) == self


class Setting(Static):
    """What an object holds besides its data. It need have no hash, and may change later."""

    __slots__ = ()

    def __init__(self, value: Any) -> None:
        self._value, self._key = _copied(value), _identity(value)

    @property
    def value(self) -> Any:
        return _copied(self._value)

    def accepts(self, given: Any) -> bool:
        if _identity(given) == self._key:
            return True
        with contextlib.suppress(Exception):  # Not every `==` gives a truth value.
            return type(given) is type(self._value) and bool(given == self._value)
        return False


def typed(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value), tuple(map(typed, value))
    if isinstance(value, float | complex | np.inexact):
        return type(value), repr(value)  # `==` would merge the zeros and part the NaNs.
    if isinstance(value, frozenset):
        return type(value), frozenset(map(typed, value))
    if _is_frozen(value):
        parts = (getattr(value, f.name, None) for f in dataclasses.fields(value) if f.compare)
        return type(value), value, typed(tuple(filter(_has_hash, parts)))
    return type(value), value if isinstance(value, Hashable) else object()


def _is_frozen(value: Any) -> bool:
    options = getattr(type(value), "__dataclass_params__", None)
    return bool(options and options.eq and options.frozen)


def _has_hash(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _identity(value: Any) -> Any:
    """A user's `==` may overlook what a function reads, so such an object stands for itself."""
    kind = type(value)
    if kind is dict:
        return kind, tuple(map(_identity, value.items()))
    if kind is list or issubclass(kind, tuple):
        return kind, tuple(map(_identity, value))
    if kind in (set, frozenset):
        return kind, frozenset(map(_identity, value))
    if _is_frozen(value):
        return kind, *(_identity(getattr(value, f.name, None)) for f in dataclasses.fields(value))
    is_trusted = issubclass(kind, enum.Enum) or (library_of(kind) and not issubclass(kind, Array))
    return typed(value) if is_trusted and _has_hash(value) else id(value)


def _copied(value: Any) -> Any:
    """With lists, dicts and sets of its own, since those are compared by what they hold."""
    kind = type(value)
    if kind is dict:
        return {key: _copied(x) for key, x in value.items()}
    if kind is list or kind is tuple:
        return kind(map(_copied, value))
    return set(value) if kind is set else value
