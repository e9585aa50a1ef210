"""Arrays outside that a function writes traced values into."""

import weakref
from typing import Any

import numpy as np

from edgewise.frontend.capture import facts
from edgewise.frontend.capture.facts import Place
from edgewise.frontend.capture.outside import Outside
from edgewise.frontend.core.operands import outermost, value
from edgewise.frontend.mutation.buffers import owner_of
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.errors import TraceError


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
            return facts.with_items(x, self._traced)
        if id(x) not in self._arrays:
            return x
        if id(x) not in self.tracers:
            tracer = MutableTracer(value(x))
            tracer._home, tracer._born = outermost().home, 0
            tracer._contiguous = not isinstance(x, np.ndarray) or x.flags.c_contiguous
            self.tracers[id(x)] = x, tracer
            self._owners.add(_memory(x))
        return self.tracers[id(x)][1]

    def original(self, x: Any) -> Any:
        return next((array for array, tracer in self.tracers.values() if tracer is x), x)

    def refuse_ids(self) -> None:
        """For code without source, where `id` would see the tracer."""
        if self.tracers:
            raise TraceError(
                "code without source cannot take the id of an array that traced values go into",
                "keep what belongs to each array in a list, or under a name",
            )

    def refuse_stale(self, array: Any) -> None:
        if self._owners and _memory(array) in self._owners:
            raise TraceError(
                "cannot use this array: it shares memory with one that traced values go into",
                "write x = x + y for x += y, or keep no other view of that array",
            )


def _memory(array: Any) -> int:
    return id(owner_of(array) if isinstance(array, np.ndarray) else array)
