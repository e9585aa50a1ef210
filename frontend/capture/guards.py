"""Tells at each call whether what a trace read is still the same."""

import contextvars
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.capture import facts
from edgewise.frontend.capture.facts import Fact, Place
from edgewise.frontend.capture.kinds import Kind, kind_of
from edgewise.frontend.core.origins import library_of


def errors_raise() -> bool:
    """Whether NumPy is set to do more than warn of an overflow and the like."""
    return _raises(ERROR_SETTINGS.get(None))


@functools.lru_cache(maxsize=16)
def _raises(current_settings: Any) -> bool:
    return not {"ignore", "warn"}.issuperset(np.geterr().values())


def _error_settings() -> Any:
    np.seterr()
    return next(iter(contextvars.copy_context()))


ERROR_SETTINGS = contextvars.Context().run(_error_settings)
"""Where NumPy keeps `errstate`. A look at it spares each call `np.geterr`, which builds a dict."""


_IF_PRESENT: dict[type[Fact], Any] = {
    facts.Attribute: object.__getattribute__,
    facts.Cell: getattr,
    facts.Item: dict.get,
}
"""Readers that are built in, and so quicker. They fail, or give None, for what is missing."""


def _like_array(now: Any, before: Any) -> bool:
    return type(now) is before[0] and (now.shape, now.dtype, now.strides) == before[1:]


def _like_device_array(now: Any, before: Any) -> bool:
    return getattr(now, "_placement", None) is before[0]


def _like_container(now: Any, before: Any) -> bool:
    return type(now) is before[0] and (facts.Length.read(now, None) > 0) is before[1]


def _like_contents(now: Any, before: Any) -> bool:
    """What is no number or string has a guard of its own."""
    return len(now) == len(before) and all(
        b is facts.MISSING or facts.same(a, b) for a, b in zip(now, before, strict=True)
    )


def _stand_ins(place: Place) -> tuple[Any, Callable[[Any, Any], bool]] | None:
    """How to tell an object that will do as well in this place. With None, no other will."""
    x = place.before
    if isinstance(place, facts.Attribute) and place.key == "__dict__":
        return (), lambda now, before: True
    match kind_of(x):
        case Kind.ARRAY:
            return (type(x), x.shape, x.dtype, x.strides), _like_array
        case Kind.DEVICE_ARRAY:
            return (x._placement,), _like_device_array
        case Kind.CONTAINER:
            return (type(x), facts.Length.read(x, None) > 0), _like_container
        case Kind.INSTANCE if inspect.isfunction(type(x).__eq__) and not library_of(type(x)):
            return (type(x),), lambda now, before: type(now) is before[0]
    return None


class Guards:
    """Reads each fact anew, from the static arguments on and along the same names and keys.

    So a new array or dict that takes the place of one like it needs no new trace.
    """

    def __init__(self, noted: Iterable[Fact], statics: Sequence[Any]) -> None:
        self.has_statics = bool(statics)
        self._objects: list[Any] = [None] * len(statics)
        self._slots = {id(x): position for position, x in enumerate(statics)}
        self._steps: list[tuple[int, Any, Any, Any, Any, int]] = []
        """A holder's slot, how to read it and by which key, the test, and a slot for the value."""
        self._aliases: list[tuple[int, int]] = []
        self._distinct: list[int] = []
        self._settings = ERROR_SETTINGS.get(None)
        self._unused = self._new_slot()
        for fact in noted:
            if not isinstance(fact, facts.Draws):
                self._add(fact)

    def _new_slot(self, x: Any = None) -> int:
        self._objects.append(x)
        return len(self._objects) - 1

    def slot_of(self, x: Any) -> int:
        """Where `check` puts x, or what has taken its place."""
        if id(x) not in self._slots:
            self._slots[id(x)] = self._new_slot(x)
        return self._slots[id(x)]

    def _add(self, fact: Fact) -> None:
        holder, into = self.slot_of(fact.holder), self._unused
        matches: Callable[[Any, Any], bool] = fact.matches
        before = fact.before
        if isinstance(fact, Place) and (test := _stand_ins(fact)):
            (before, matches), into = test, self._new_slot()
            if (first := self._slots.setdefault(id(fact.before), into)) != into:
                self._aliases.append((first, into))
            elif fact.key != "__dict__" and not isinstance(fact.before, tuple):
                self._distinct.append(into)
        elif isinstance(fact, facts.Contents) and (places := facts.places_in(fact.holder)):
            inner = {id(place.before) for place in places}
            keys = len(before) // 2 if isinstance(fact.holder, dict) else 0
            values = (facts.MISSING if id(x) in inner else x for x in before[keys:])
            before, matches = (*before[:keys], *values), _like_contents
        key = frozenset(fact.key) if isinstance(fact, facts.Absent) else fact.key
        read = (
            fact.read
            if before is facts.MISSING or before is None
            else _IF_PRESENT.get(type(fact), fact.read)
        )
        self._steps.append((holder, read, key, before, matches, into))

    def check(self, statics: Sequence[Any] = ()) -> list[Any] | None:
        """The objects as they are now, or None if the trace no longer stands for the function."""
        if ERROR_SETTINGS.get(None) is not self._settings and errors_raise():
            return None
        found = self._objects.copy()
        if statics:
            found[: len(statics)] = statics
        try:
            for holder, read, key, before, matches, into in self._steps:
                now = found[into] = read(found[holder], key)
                if now is not before and not matches(now, before):
                    return None
        except (AttributeError, ValueError):
            return None
        for a, b in self._aliases:
            if found[a] is not found[b]:
                return None
        distinct = self._distinct
        if len(distinct) > 1 and len({id(found[i]) for i in distinct}) < len(distinct):
            return None  # `is` would tell.
        return found
