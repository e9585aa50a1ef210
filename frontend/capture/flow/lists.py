"""Stands in for a list whose length, or whose changed item, only the data can tell.

Like a NumPy array that is written into, Python's list cannot turn into one. The trace starts again,
and the place that made it gives a `TracedList`.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from edgewise.frontend.capture.conversion import Conversion
from edgewise.frontend.capture.flow import aliases
from edgewise.frontend.capture.flow.forms import Leaf, Outcome, Slot
from edgewise.frontend.core import sizes, trees
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.origins import library_at
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.mutation import buffers
from edgewise.frontend.mutation.memory import Journal, change
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.numpy.indexing.analysis import known_range
from edgewise.frontend.numpy.indexing.bounds import from_front
from edgewise.ir import dims, ops
from edgewise.ir.core import Value
from edgewise.ir.errors import Misuse, TraceError
from edgewise.ir.location import user_location
from edgewise.ir.types import SIZE

MOST_ITEMS, MOST_ELEMENTS = 2**16, 2**22
"""For a list that a loop without a bound appends to."""

_STATIC_FORM = "fill an array that is large enough: out[count] = item; count += 1; then out[:count]"


@dataclass
class Plan:
    structure: Structure
    examples: list[list[Leaf]]
    """For each leaf of an item, one of each type that it has had."""
    capacity: int = MOST_ITEMS
    is_sized: bool = False

    @property
    def slots(self) -> list[Slot]:
        return [Slot.of("an item of this list", x) for x in self.examples]

    def take_in(self, item: Outcome) -> bool:
        """Whether a type has changed."""
        if item.structure != self.structure or any(x.data is None for x in item.leaves):
            raise TraceError(
                "the data decides what this list holds, so its items must be alike, and numbers",
                "append numbers, arrays of one shape, or tuples of those",
            )
        if any(dims.depends_on_data(size) for x in item.leaves for size in x.type.shape):
            raise TraceError("the data decides the shapes of this list's items", _STATIC_FORM)
        before = all(self.examples) and self.slots
        for known, leaf in zip(self.examples, item.leaves, strict=True):
            if not any((x.type, x.weak) == (leaf.type, leaf.weak) for x in known):
                known.append(Leaf(MutableTracer(Value(leaf.type, None), leaf.weak), leaf.where))
        return before != self.slots


def made(conversion: Conversion, items: list[Any]) -> Any:
    """A new list, or what stands in for it."""
    place = buffers.place_at(sys._getframe())
    if place not in conversion.traced:
        conversion.made_lists[id(items)] = items, place
        return items
    found = TracedList(conversion, conversion.lessons.lists[place])
    conversion.lists.append(found)
    found.fill(items)
    return found


def demand_traced(conversion: Conversion, lists: Iterable[Sequence[Any]], *more: Any) -> None:
    """`more` is about to be stored in them."""
    places: set[Hashable] = set()
    for items in lists:
        if id(items) not in conversion.made_lists:
            message = "the data decides how this list changes, but it was not seen being made"
            raise TraceError(message, f"start with items = [] in this function, or {_STATIC_FORM}")
        outcomes = [Outcome(x, user_location()) for x in (*items[:8], *items[-8:], *more)]
        plan = Plan(outcomes[0].structure, [[] for _ in outcomes[0].leaves])
        for item in outcomes:
            plan.take_in(item)
        places.add(place := conversion.made_lists[id(items)][1])
        conversion.lessons.lists[place] = plan
    if places:
        buffers.demand_places(places)


def settle(conversion: Conversion) -> None:
    """When the trace ends, it is known how long each list can get."""
    plans = {id(x.plan): x.plan for x in conversion.lists}.values()
    needs = [(p, max(1, *(x.most for x in conversion.lists if x.plan is p))) for p in plans]
    if wrong := [(p, n) for p, n in needs if n > p.capacity or not p.is_sized]:
        for plan, most in wrong:
            plan.capacity, plan.is_sized = most, True
        buffers.start_again()


def _array(x: Value) -> MutableTracer:
    found = MutableTracer(x)
    found._is_scalar = False
    return found


def _as_index(index: Any) -> Any:
    if isinstance(index, slice):
        return index
    if isinstance(index, tuple) or np.ndim(index):
        raise Misuse("a list takes one integer or a slice for a subscript", "make an array of it")
    return index + 0  # A bool is 0 or 1 here.


class TracedList(trees.Data):
    """Each leaf of the items is a column, with room for the most that there can be."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, conversion: Conversion, plan: Plan) -> None:
        self._conversion, self.plan, self._slots = conversion, plan, plan.slots
        self._depth = len(conversion.trips)
        self.most = 0
        with on_behalf_of("list"):
            types = (x.type.with_shape((plan.capacity, *x.type.shape)) for x in self._slots)
            self._columns = [_array(ops.splat(0, type)) for type in types]
            self._size = _array(ops.splat(0, SIZE))

    def _packed(self, item: Any) -> list[Value]:
        if self.plan.take_in(outcome := Outcome(item, user_location())):
            buffers.start_again()
        aliases.freeze(self._conversion, [item])
        aliases.demand_traced(self._conversion, (x.host for x in outcome.leaves))
        for leaf, column in zip(outcome.leaves, self._columns, strict=True):
            for owner in leaf.owners:  # The list would see a later write.
                owner._sharers += (column,)
        return [
            value(x.data, s.type.dtype) for x, s in zip(outcome.leaves, self._slots, strict=True)
        ]

    def _put(self, at: Value, item: Any) -> None:
        for column, x in zip(self._columns, self._packed(item), strict=True):
            change(column, ops.scatter(column._value, x, at, axes=(0,), unique=True), None)

    def _hold(self, columns: Sequence[Any]) -> None:
        for column, x in zip(self._columns, map(value, columns), strict=True):
            change(column, sizes.to_bounds(x, column.shape), None)
        change(self._size, ops.dim(size=columns[0].shape[0]), None)

    def columns(self) -> list[Tracer]:
        size, capacity = self._size._value, self.plan.capacity
        if (known := known_range(size)) and known[0] == known[1]:
            length = known[0]
        else:
            length = sizes.size_for(("list", size), lambda: size, capacity)
        return [Tracer(sizes.to_sizes(x._value, (length, *x.shape[1:]))) for x in self._columns]

    def fill(self, items: list[Any]) -> None:
        if len(items) < 8 or set(map(type, items)) - {bool, int, float}:
            return self.extend(items)
        with on_behalf_of("list"):
            for kind in set(map(type, items)):
                self._packed(kind())
            self.most, self.plan.capacity = len(items), max(len(items), self.plan.capacity)
            self._columns = [
                _array(ops.splat(0, self._slots[0].type.with_shape([self.plan.capacity])))
            ]
            self._hold([Tracer(value(np.array(items, self._slots[0].type.dtype)))])

    def append(self, item: Any, /) -> None:
        trips = self._conversion.trips[self._depth :]
        with on_behalf_of("append"):
            size = self._size._value
            if None in trips:
                elements = sum(int(dims.upper_bound(x.type.size)) for x in self._slots)
                self.most += max(1, min(MOST_ITEMS, MOST_ELEMENTS // max(elements, 1)))
                message = f"a loop without a bound can append only {self.plan.capacity} items"
                ok = size < self.plan.capacity
                ops.check.many(ok, error="TraceError", message=message, hint=_STATIC_FORM)
            else:
                self.most += math.prod(x or 0 for x in trips)
            self._put(size, item)
            change(self._size, size + 1, None)

    def extend(self, items: Iterable[Any], /) -> None:
        for item in items:
            self.append(item)

    def __iadd__(self, items: Iterable[Any]) -> TracedList:  # type: ignore[misc]
        self.extend(items)
        return self

    def pop(self, index: int = -1, /) -> Any:
        if type(index) is not int or index not in (0, -1):
            self._refuse("pop from the middle of")
        item = self[index]
        with on_behalf_of("pop"):
            if index == 0:
                self._hold([x[1:] for x in self.columns()])
            else:
                change(self._size, self._size._value - 1, None)
        return item

    def insert(self, index: int, item: Any, /) -> None:
        if type(index) is not int or index != 0:
            self._refuse("insert into the middle of")
        self.append(item)
        with on_behalf_of("insert"):
            self._hold([np.roll(x, 1, 0) for x in self.columns()])

    def reverse(self) -> None:
        with on_behalf_of("reverse"):
            self._hold([x[::-1] for x in self.columns()])

    def copy(self) -> TracedList:
        return self[:]

    @property
    def length(self) -> dims.Dim:
        with on_behalf_of("len"):
            return self.columns()[0].shape[0]

    def __iter__(self) -> Iterator[Any]:
        for i in itertools.count():
            if not isinstance(length := self.length, int):
                raise TraceError(
                    "cannot take all the items of a list that the data decides",
                    "make an array of it; if the loop appends to it, write while i < len(items)",
                )
            if i >= length:
                return
            yield self[i]

    def is_resized_in(self, journal: Journal) -> bool:
        return id(self._size) in journal.before

    def __getitem__(self, index: Any) -> Any:
        with on_behalf_of("index"):
            parts = [x[_as_index(index)] for x in self.columns()]
            if isinstance(index, slice):
                part = TracedList(self._conversion, self.plan)
                part.most = self.most
                self._conversion.lists.append(part)
                part._hold(parts)
                return part
            lent = "an item of a list that the data decides"
            pairs = zip(parts, self._slots, strict=True)
            leaves = [MutableTracer(value(x), s.weak, lent=lent * (x.ndim > 0)) for x, s in pairs]
            aliases.freeze(self._conversion, [item := trees.unflatten(self.plan.structure, leaves)])
            return item

    def __setitem__(self, index: Any, item: Any) -> None:
        if isinstance(index, slice):
            self._refuse("assign to a slice of")
        with on_behalf_of("assignment"):
            self._put(from_front(value(_as_index(index)), self.length, 0, check=True), item)

    def as_array(self) -> MutableTracer:
        """What `np.array` makes of it."""
        with on_behalf_of("array"):
            columns = self.columns()
            if self.plan.structure is not None and len({x.shape for x in columns}) > 1:
                self._refuse("make one array of")
            return MutableTracer(
                value(self._stacked(trees.unflatten(self.plan.structure, columns)))
            )

    def _stacked(self, tree: Any) -> Any:
        if isinstance(tree, dict):
            self._refuse("make one array of")
        return tree if isinstance(tree, Tracer) else np.stack(list(map(self._stacked, tree)), 1)

    @property
    def weak_leaves(self) -> tuple[bool, ...]:
        return tuple(x.weak for x in self._slots)

    def _refuse(self, action: str) -> NoReturn:
        raise TraceError(
            f"cannot {action} a list that the data decides", "make an array of it first"
        )

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(list, name):
            self._refuse(f"call {name} of")
        raise AttributeError(f"'list' object has no attribute {name!r}")

    def __repr__(self) -> str:
        return "<traced list>" if library_at(sys._getframe(1)) else self._refuse("make text of")

    def _refuse_any(self, *_: Any, **__: Any) -> NoReturn:
        self._refuse("do this with")

    __len__ = __bool__ = __array__ = __contains__ = __reversed__ = _refuse_any
    __add__ = __radd__ = __mul__ = __rmul__ = __delitem__ = __str__ = __format__ = _refuse_any
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __reduce_ex__ = _refuse_any  # type: ignore[assignment]


def with_arrays(tree: Any) -> Any:
    if TracedList not in map(type, trees.leaves(tree)):
        return tree
    leaves, structure = trees.flatten(tree)
    return trees.unflatten(
        structure, (x.as_array() if type(x) is TracedList else x for x in leaves)
    )
