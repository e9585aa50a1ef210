"""Facts about objects outside a trace, each noted before the traced code can change it.

One that no longer holds when the trace ends shows an effect. The others become guards.
"""

import contextlib
import operator
import pickle
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from edgewise.frontend.core.tracer import Tracer
from edgewise.ir.location import Location

MISSING: Any = object()

ATOMS = frozenset(
    {type(None), type(...), bool, int, float, complex, str, bytes}
    | {kind for kind in np.sctypeDict.values() if kind not in (np.object_, np.void)}
)
"""The types whose instances are compared by value."""
NUMBERS = ATOMS - {str}

CONTAINERS = (dict, list, tuple, set, frozenset, deque)


def same(now: Any, before: Any) -> bool:
    """`==` would merge the two zeros, and part the NaNs."""
    if now is before:
        return True
    if type(now) is not type(before) or type(now) not in ATOMS:
        return False
    is_float = isinstance(now, float | complex | np.inexact)
    return repr(now) == repr(before) if is_float else bool(now == before)


def all_same(now: tuple[Any, ...], before: tuple[Any, ...]) -> bool:
    return len(now) == len(before) and (
        all(map(operator.is_, now, before)) or all(map(same, now, before))
    )


def with_items(x: tuple[Any, ...], change: Callable[[Any], Any]) -> tuple[Any, ...]:
    items = list(map(change, x))
    return x if all_same(tuple(items), x) else tuple.__new__(type(x), items)


def base_of(container: Any) -> Any:
    """The built-in class whose methods a subclass cannot have changed."""
    if type(container) in CONTAINERS:
        return type(container)
    return next(kind for kind in (OrderedDict, *CONTAINERS) if issubclass(type(container), kind))


def items_of(container: Any) -> Iterable[Any]:
    base = base_of(container)
    return base.values(container) if issubclass(base, dict) else base.__iter__(container)


class Fact:
    """`read(holder, key)` gave `before`."""

    what = "changes an object"
    can_undo = True

    def __init__(self, holder: Any, key: Any = None, location: Location | None = None) -> None:
        self.holder, self.key, self.location = holder, key, location
        self.before = self.now()

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        raise NotImplementedError

    @staticmethod
    def matches(now: Any, before: Any) -> bool:
        return same(now, before)

    def write(self, value: Any) -> None:
        raise NotImplementedError

    def now(self) -> Any:
        return self.read(self.holder, self.key)

    def holds(self) -> bool:
        return self.matches(self.read(self.holder, self.key), self.before)

    def undo(self) -> None:
        self.write(self.before)

    def place(self) -> Location | None:
        """A line that may have made the change."""
        return self.location

    def places(self) -> Iterable["Place"]:
        """Where the change may have put new objects."""
        return ()


class Place(Fact):
    """Which object stands under a name or a key."""

    @property
    def what(self) -> str:  # type: ignore[override]
        return f"sets {self.key}" if isinstance(self.key, str) else "sets an item"

    def places(self) -> Iterable["Place"]:
        return [self]

    def undo(self) -> None:
        if not isinstance(self.before, Tracer):  # That is another thread's, which will replace it.
            self.write(self.before)


class Item(Place):
    """Of a dict, which may hold a module's globals or an instance's attributes."""

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        return dict.get(holder, key, MISSING)

    def write(self, value: Any) -> None:
        if value is MISSING:
            base_of(self.holder).pop(self.holder, self.key, None)
        else:
            base_of(self.holder).__setitem__(self.holder, self.key, value)


class Element(Place):
    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        try:
            return holder[key] if type(holder) is list else base_of(holder).__getitem__(holder, key)
        except IndexError:
            return MISSING

    def write(self, value: Any) -> None:
        if value is not MISSING and self.now() is not MISSING:  # The length is another fact.
            base_of(self.holder).__setitem__(self.holder, self.key, value)


class Attribute(Place):
    """One that no `__dict__` holds: a slot, a cell's contents, a function's code."""

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        try:
            return object.__getattribute__(holder, key)
        except (AttributeError, ValueError):
            return MISSING

    def write(self, value: Any) -> None:
        if value is not MISSING:
            object.__setattr__(self.holder, self.key, value)
        elif self.now() is not MISSING:
            object.__delattr__(self.holder, self.key)


class Cell(Attribute):
    what = "sets a variable of an enclosing function"


class ClassAttribute(Place):
    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        return vars(holder).get(key, MISSING)

    def write(self, value: Any) -> None:
        if value is not MISSING:
            type.__setattr__(self.holder, self.key, value)
        elif self.now() is not MISSING:
            type.__delattr__(self.holder, self.key)


class Absent(Fact):
    """A dict of attributes, or a class, has none of the names in `key`. That set may grow."""

    @property
    def what(self) -> str:  # type: ignore[override]
        return " and ".join(place.what for place in self.places())

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        return (vars(holder) if isinstance(holder, type) else holder).keys().isdisjoint(key)

    def places(self) -> list[Place]:
        kind = ClassAttribute if isinstance(self.holder, type) else Item
        return [kind(self.holder, name) for name in self.key if not self.read(self.holder, [name])]

    def place(self) -> Location | None:
        return self.key[self.places()[0].key]

    def undo(self) -> None:
        for place in self.places():
            place.write(MISSING)


class Contents(Fact):
    """All that a container holds, in order. A dict's keys come before its values."""

    @property
    def what(self) -> str:  # type: ignore[override]
        return f"changes a {type(self.holder).__name__}"

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        base = base_of(holder)
        keys = base.__iter__(holder)
        return (*keys, *base.values(holder)) if issubclass(base, dict) else tuple(keys)

    matches = staticmethod(all_same)  # type: ignore[assignment]

    def write(self, value: Any) -> None:
        holder, base, half = self.holder, base_of(self.holder), len(value) // 2
        base.clear(holder)
        if issubclass(base, dict):
            for key, item in zip(value[:half], value[half:], strict=True):
                base.__setitem__(holder, key, item)
        else:
            (base.update if base is set else base.extend)(holder, value)

    def places(self) -> Iterable[Place]:
        return places_in(self.holder, NUMBERS)


class Length(Fact):
    """Of a list or a dict. It is all that an `append` needs, however long the list has grown."""

    what = Contents.what  # type: ignore[assignment]

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        return base_of(holder).__len__(holder)

    def undo(self) -> None:
        if isinstance(self.holder, list):
            del self.holder[self.before :]

    def places(self) -> Iterable[Place]:
        is_list = isinstance(self.holder, list)
        return [Element(self.holder, i) for i in range(self.before, self.now())] if is_list else ()


class Bytes(Fact):
    """An array's elements. A read-only flag proves nothing: a view taken earlier still writes."""

    what = "writes into an array"

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        return np.ascontiguousarray(holder)

    @staticmethod
    def matches(now: Any, before: Any) -> bool:
        return bytearray.__eq__(before, now) is True

    def now(self) -> Any:
        return bytearray(self.read(self.holder, None).reshape(-1).view(np.uint8).data)

    def write(self, value: Any) -> None:
        self.holder[...] = np.frombuffer(value, self.holder.dtype).reshape(self.holder.shape)


class Buffer(Fact):
    """An Array's elements. A write gives it another buffer."""

    what = "writes into an Array"
    can_undo = False
    read = staticmethod(getattr)  # type: ignore[assignment]


class Answer(Fact):
    """What a function says of the key, such as the value of an environment variable."""

    what = "changes a setting"
    can_undo = False

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        return holder(key)


class Pickle(Fact):
    """An object that cannot be looked into, such as a DataFrame. None if it has no pickle."""

    what = Contents.what  # type: ignore[assignment]
    can_undo = False

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        with contextlib.suppress(Exception):
            return pickle.dumps(holder, pickle.HIGHEST_PROTOCOL)


class Draws(Fact):
    """A generator's state. It shows a draw by any code, but is no guard: others may draw too."""

    what = "draws random numbers"

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        return pickle.dumps(holder.__getstate__())

    def write(self, value: Any) -> None:
        self.holder.__setstate__(pickle.loads(value))


def places_in(container: Any, but: frozenset[type] = ATOMS) -> list[Place]:
    """Those that hold something of another type than these."""
    if isinstance(container, set | frozenset) or but.issuperset(map(type, items_of(container))):
        return []
    if isinstance(container, dict):
        return [Item(container, k) for k, x in dict.items(container) if type(x) not in but]
    return [Element(container, i) for i, x in enumerate(items_of(container)) if type(x) not in but]
