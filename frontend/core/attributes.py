"""Reads and writes what an instance stores, and runs none of its class's code."""

import contextlib
import functools
import types
from collections.abc import Mapping
from typing import Any


def attributes_of(x: Any) -> dict[str, Any] | None:
    """An instance's `__dict__`, without a call of its `__getattr__`."""
    try:
        found = object.__getattribute__(x, "__dict__")
    except AttributeError:
        return None
    return found if isinstance(found, dict) else None


def slots_of(x: Any) -> list[str]:
    return _slots(type(x))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1024)
def _slots(kind: type) -> list[str]:
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    ]


def is_all_attributes(kind: type) -> bool:
    """Whether its instances store nothing else, as one of a compiled class may."""
    makers = (vars(base).get("__new__") for base in kind.__mro__[:-1])
    return not any(isinstance(new, types.BuiltinFunctionType) for new in makers)


def state_of(x: Any) -> dict[str, Any]:
    """The attributes and the filled slots, less those that the instance can make again."""
    state = dict(attributes_of(x) or ())
    for name in slots_of(x):
        with contextlib.suppress(AttributeError):
            state[name] = object.__getattribute__(x, name)
    for name in _caches(type(x)):  # type: ignore[arg-type]
        state.pop(name, None)
    return state


@functools.lru_cache(maxsize=1024)
def _caches(kind: type) -> list[str]:
    members = {name: x for base in reversed(kind.__mro__) for name, x in vars(base).items()}
    cached = [name for name, x in members.items() if isinstance(x, functools.cached_property)]
    return [*cached, "__orig_class__"] if hasattr(kind, "__class_getitem__") else cached


def store(x: Any, state: Mapping[str, Any]) -> Any:
    """Sets attributes, also those of a frozen dataclass. Gives x."""
    slots, attributes = slots_of(x), attributes_of(x)
    for name, item in state.items():
        if name in slots or attributes is None:
            object.__setattr__(x, name, item)
        else:
            attributes[name] = item
    return x


def restore(x: Any, state: Mapping[str, Any]) -> None:
    """`store`, and deletes the rest of the instance's state."""
    for name in state_of(x).keys() - state.keys():
        object.__delattr__(x, name)
    store(x, state)
