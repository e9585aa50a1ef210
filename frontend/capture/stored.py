"""Traced values that a function leaves outside, and the real ones that take their places."""

import functools
import operator
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.capture import facts
from edgewise.frontend.capture.facts import Fact, Place
from edgewise.frontend.capture.flow.lists import TracedList
from edgewise.frontend.capture.kinds import Kind, kind_of
from edgewise.frontend.capture.outside import Outside
from edgewise.frontend.capture.printing import has_marker, refuse_text
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.attributes import attributes_of, slots_of
from edgewise.frontend.core.operands import PYTHON_DTYPES
from edgewise.frontend.core.origins import library_of
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.meanings import meaning_of
from edgewise.frontend.mutation.views import View, is_strided
from edgewise.ir.builder import current
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic, depends_on_data
from edgewise.ir.errors import TraceError
from edgewise.ir.interpreter import evaluate


class _Replacing:
    def __init__(
        self, outside: Outside, new: Callable[[Any], Any], whole: Container[int] = ()
    ) -> None:
        """Puts `new(x)` in for each x that holds no other, or whose id is in `whole`."""
        self._outside, self._new, self._whole = outside, new, whole
        self._seen: set[int] = set()

    def within(self, places: Iterable[Place]) -> None:
        self._pending = list(places)
        for place in self._pending:
            if (after := self._replaced(before := place.now())) is not before:
                place.write(after)

    def _replaced(self, x: Any) -> Any:
        kind = kind_of(x)
        if x in self._outside or id(x) in self._seen:
            return x
        if id(x) in self._whole:
            return self._new(x)
        if kind is Kind.CONTAINER and isinstance(x, tuple):
            return facts.with_items(x, self._replaced)
        if kind is Kind.CONTAINER:
            self._pending += facts.places_in(x, facts.NUMBERS)
        elif kind is Kind.INSTANCE and library_of(type(x)) != "edgewise":
            self._pending += facts.places_in(attributes_of(x) or {}, facts.NUMBERS)
            self._pending += (facts.Attribute(x, name) for name in slots_of(x))
        elif kind is Kind.FUNCTION and not library_of(x):
            self._pending += (facts.Cell(cell, "cell_contents") for cell in x.__closure__ or ())
        else:
            return self._new(x)
        self._seen.add(id(x))
        return x


def holds_traced(fact: Fact, outside: Outside) -> bool:
    leaves: list[Any] = []

    def gather(x: Any) -> Any:
        leaves.append(x)
        return x

    _Replacing(outside, gather).within(fact.places())
    return any(isinstance(x, Tracer | TracedList) or has_marker(x) for x in leaves)


def _as_view(view: View, parent: np.ndarray) -> np.ndarray | None:
    """The same part of the real array, unless a traced index picks it."""
    if view.index is not None:
        is_traced = any(
            isinstance(x, Tracer) or depends_on_data(x) for x in trees.outer_leaves(view.index)
        )
        return None if is_traced else parent[view.index]
    if view.path is None or not all(map(is_strided, view.path)):
        return None
    return functools.reduce(lambda array, op: evaluate(op, [array], {})[0], view.path, parent)


def _refuse_named_sizes(view: View) -> None:
    """`_as_view` is not told the sizes of its call."""
    steps = [op.attrs for op in view.path or ()] if view.index is None else view.index
    sizes = [x for x in trees.outer_leaves(steps) if type(x) is Symbolic]
    if sizes and not any(map(depends_on_data, sizes)):
        raise TraceError("it returns a view whose place is made from a size")


def _part_of(view: View, whole: Callable[..., Any], own: int, results: Sequence[Any]) -> Any:
    parent = whole(results)
    part = _as_view(view, parent) if isinstance(parent, np.ndarray) else None
    return results[own] if part is None and own >= 0 else part


def finisher(x: Any) -> Callable[[Any], Any] | None:
    """What makes of NumPy's value the one that the function has: a Python number, or a table."""
    is_size = type(x) is Symbolic and not x.is_numpys
    if is_size or type(x) in PYTHON_DTYPES or getattr(x, "_weak", False):
        return operator.methodcaller("item")
    meaning = meaning_of(x) if hasattr(x, "ndim") else None
    return meaning.maker() if meaning else None


class Stored:
    """Made when a trace ends. Adds to `results` the values that no argument or result has yet."""

    def __init__(
        self,
        watch: Watch,
        changed: Iterable[Fact],
        arguments: Sequence[Any],
        written: Mapping[int, Tracer],
        returned: Sequence[Any],
        results: list[Value],
    ) -> None:
        """`written` has the parameters that the function has written into, by their positions."""
        self._watch, self._results = watch, results
        self._places = [place for fact in changed for place in fact.places()]
        self._arguments = {id(x): i for i, x in enumerate(arguments) if type(x) is not tuple or x}
        self._positions = {id(x): i for i, x in enumerate(returned)}
        self._returned = returned
        self._kept = [*arguments, *written.values(), *returned]  # Their ids must stay theirs.
        self.count = 0
        self.finishers = dict(enumerate(map(finisher, returned)))
        self.written = {i: self._result_for(x) for i, x in written.items()}
        """The result that has each one's new elements."""
        for fact in watch.outside.facts:  # Such as a Queue, whose changes no fact shows.
            if isinstance(fact, facts.Pickle):
                self._places += facts.places_in(attributes_of(fact.holder) or {}, facts.NUMBERS)
        for _, tracer in watch.written.tracers.values():
            self._keep(tracer)
        for _, record in watch.printer.records:
            self._keep(record.msg)
        _Replacing(watch.outside, self._keep, self._arguments).within(self._places)

    def sharing(self, first_kept: int | None) -> list[tuple[int, Callable[[Sequence[Any]], Any]]]:
        """For the results that are a written argument, one from `first_kept` on, or their views."""
        stored = [] if first_kept is None else list(enumerate(self._returned))[first_kept:]
        kept = {id(x): i for i, x in stored}
        written = set(self.written.values())
        kept |= {key: i for key, i in self._positions.items() if i in written}

        def source(x: Any, own: int) -> Callable[[Sequence[Any]], Any] | None:
            view = getattr(x, "_view", None)
            if isinstance(view, View) and (whole := source(view.parent, -1)):
                _refuse_named_sizes(view)
                return functools.partial(_part_of, view, whole, own)
            return operator.itemgetter(kept[id(x)]) if kept.get(id(x), own) != own else None

        tracers = ((i, x) for i, x in enumerate(self._returned) if isinstance(x, Tracer))
        return [(i, found) for i, x in tracers if (found := source(x, i))]

    def _keep(self, x: Any) -> Any:
        if type(x) is TracedList:
            raise TraceError("cannot store a list that the data decides", "store np.array(items)")
        for field in self._watch.printer.fields_in(x) if has_marker(x) else ():
            if not current().sees(field._held):
                raise refuse_text(field)
            self._keep(field)
        self.count += id(x) in self._arguments
        # One from inside `grad` has no value here. It stays, and raises if it is used.
        if isinstance(x, Tracer) and current().sees(x._held):
            self.count += 1
            self._kept.append(x)
            if id(x) not in self._arguments:
                self._result_for(x)
        return x

    def _result_for(self, x: Tracer) -> int:
        if id(x) not in self._positions:
            self.finishers[len(self._results)] = finisher(x)
            self._positions[id(x)] = len(self._results)
            self._results.append(x._value)
        return self._positions[id(x)]

    def settle(self, arguments: Sequence[Any], results: list[Any]) -> None:
        """Puts real values where traced ones were left, and into the arrays written."""
        for array, tracer in self._watch.written.tracers.values():
            position = self._positions[id(tracer)]
            array[...], results[position] = results[position], array
        real = functools.partial(self._real, arguments, results)
        _Replacing(self._watch.outside, real, self._arguments).within(self._places)
        for logger, record in self._watch.printer.records:
            record.msg = real(record.msg)
            logger.handle(record)

    def _real(self, arguments: Sequence[Any], results: Sequence[Any], x: Any) -> Any:
        if has_marker(x):
            return self._watch.printer.filled(x, functools.partial(self._real, arguments, results))
        if id(x) in self._arguments:
            return arguments[self._arguments[id(x)]]
        if not isinstance(x, Tracer):
            return x
        if isinstance(view := getattr(x, "_view", None), View):
            parent = self._real(arguments, results, view.parent)
            if type(parent) is np.ndarray and (part := _as_view(view, parent)) is not None:
                return part
        found: Any = results[self._positions[id(x)]] if id(x) in self._positions else x
        is_on_device = found is not x and issubclass(type(found), Array)
        return found.item() if x._weak and is_on_device else found
