"""Traced values that a function leaves outside: under a name, or in an array there."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from edgewise.frontend.capture import facts
from edgewise.frontend.capture.facts import Place
from edgewise.frontend.capture.kinds import Kind, attributes_of, kind_of, slots_of
from edgewise.frontend.capture.outside import Outside
from edgewise.frontend.core.operands import outermost, value
from edgewise.frontend.core.origins import library_of
from edgewise.frontend.mutation.buffers import owner_of
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.errors import TraceError


def _with_items(x: tuple[Any, ...], change: Callable[[Any], Any]) -> tuple[Any, ...]:
    items = list(map(change, x))
    return x if facts.all_same(tuple(items), x) else tuple.__new__(type(x), items)


def replace_leaves(places: Iterable[Place], outside: Outside, new: Callable[[Any], Any]) -> None:
    """Puts `new(x)` in for each x that is no container, in the objects that the trace made too."""
    pending, seen = list(places), set()

    def replaced(x: Any) -> Any:
        kind = kind_of(x)
        if x in outside or id(x) in seen:
            return x
        if kind is Kind.CONTAINER and isinstance(x, tuple):
            return _with_items(x, replaced)
        if kind is Kind.CONTAINER:
            pending.extend(facts.places_in(x, facts.NUMBERS))
        elif kind is Kind.INSTANCE and library_of(type(x)) != "edgewise":
            pending.extend(facts.places_in(attributes_of(x) or {}, facts.NUMBERS))
            pending.extend(facts.Attribute(x, name) for name in slots_of(x))
        else:
            return new(x)
        seen.add(id(x))
        return x

    for place in pending:
        if (after := replaced(before := place.now())) is not before:
            place.write(after)
    del new  # `replaced` is in a cycle, and would keep a call's results from their pool.


class Written:
    """The arrays outside that the function writes traced values into.

    While it is traced, a tracer stands in each place that holds one.
    """

    def __init__(self, arrays: weakref.WeakValueDictionary[int, Any]) -> None:
        self._arrays = arrays
        self.tracers: dict[int, tuple[Any, MutableTracer]] = {}
        self._owners: set[int] = set()

    def add(self, array: Any, outside: Outside) -> bool:
        known = outside.arrays.get(_memory(array), [array] if array in outside else [])
        if len(known) != 1 or id(known[0]) in self._arrays or known[0].ndim == 0:
            return False
        self._arrays[id(known[0])] = known[0]
        return True

    def stand_in(self, place: Place) -> None:
        can_change = self._arrays and not isinstance(place.holder, tuple)
        if can_change and (tracer := self._traced(place.before)) is not place.before:
            place.write(tracer)

    def _traced(self, x: Any) -> Any:
        if issubclass(type(x), tuple):
            return _with_items(x, self._traced)
        if id(x) not in self._arrays:
            return x
        if id(x) not in self.tracers:
            tracer = MutableTracer(value(x))
            tracer._home = outermost()
            tracer._contiguous = not isinstance(x, np.ndarray) or x.flags.c_contiguous
            self.tracers[id(x)] = x, tracer
            self._owners.add(_memory(x))
        return self.tracers[id(x)][1]

    def refuse_stale(self, array: Any) -> None:
        if self._owners and _memory(array) in self._owners:
            raise TraceError(
                "cannot use this array: it shares memory with one that traced values go into",
                "write x = x + y for x += y, or keep no other view of that array",
            )


def _memory(array: Any) -> int:
    return id(owner_of(array) if isinstance(array, np.ndarray) else array)
