"""Runs a Python function on tracers, to get its IR."""

import functools
import logging
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.capture import facts
from edgewise.frontend.capture.facts import Fact
from edgewise.frontend.capture.printing import has_marker, refuse_text
from edgewise.frontend.capture.refusals import final_refusals
from edgewise.frontend.capture.stored import replace_leaves
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core import trees
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.core.user_code import call_user, flat_values
from edgewise.frontend.mutation import buffers
from edgewise.frontend.mutation.meanings import Meaning
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir import ops
from edgewise.ir.builder import Builder, current
from edgewise.ir.context import context
from edgewise.ir.core import Function, Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import EdgewiseError, TraceError
from edgewise.ir.ops.rules import check_shape
from edgewise.ir.types import TensorType


class Parameter(NamedTuple):
    name: str
    type: TensorType
    weak: bool = False
    meaning: Meaning | None = None
    """For an argument whose class is not NumPy's array."""


class Traced(NamedTuple):
    function: Function
    results: Structure
    captured: list[Value]
    """Values of the enclosing trace. They are the function's last parameters."""


class _Trace(Builder):
    def size_as_number(self, size: Symbolic) -> MutableTracer:
        return MutableTracer(ops.dim(size=size), weak=True)


def trace_nested(fn: Callable[..., Any], parameters: Iterable[Parameter]) -> Traced:
    """Calls `fn` with a tracer for each parameter. It may use the current trace's too."""
    with _Trace(context.builder) as builder:
        result = call_user(fn, *_tracers(builder, parameters))
        values, structure = flat_values(result, "the result")
        return Traced(builder.finish(values), structure, list(builder.captures))


def _tracers(builder: Builder, parameters: Iterable[Parameter]) -> list[MutableTracer]:
    tracers = []
    for p in parameters:
        check_shape(f"argument {p.name}", p.type.shape)
        x = MutableTracer(builder.param(p.type, p.name), p.weak, lent=f"the argument {p.name}")
        tracers.append(p.meaning.put_on(x) if p.meaning else x)
    return tracers


class Memory:
    """What one trace of a function found by starting again, so that the next need not."""

    def __init__(self) -> None:
        self.buffers: set[Hashable] = set()
        self.written: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class Capture:
    """A trace from the top, and its dealings with the world outside.

    `roots` are the user's function and its static arguments. With none, it is one of our own.
    If it is `live`, arrays from outside are lent and not copied, and the function has more results:
    the traced values that it left outside. Whoever runs it then calls `settle` or `abandon`.
    """

    traced: Traced

    def __init__(
        self,
        fn: Callable[..., Any],
        parameters: Iterable[Parameter],
        name: str = "",
        roots: Sequence[Any] = (),
        *,
        live: bool = False,
        memory: Memory | None = None,
    ) -> None:
        memory, self._parameters, self._live = memory or Memory(), list(parameters), live
        self._changed: list[Fact] = []
        self._sources: dict[int, tuple[Tracer, str, int]] = {}
        self.watch = Watch(roots, live, memory.written)

        def attempt() -> None:
            with _Trace() as builder, self.watch:
                self._trace(builder, fn, name)

        def start_again() -> None:
            self._undo_for_restart()
            self.watch = Watch(roots, live, memory.written, self.watch.printer.done)

        try:
            buffers.until_settled(attempt, start_again, memory.buffers)
        except BaseException as error:
            self._changed = self.watch.outside.changed()
            if isinstance(error, EdgewiseError):
                self._undo(self._changed)
            else:
                self.watch.printer.give_up()
                self.abandon()
            raise
        self.effects = self.watch.outside.all_effects(self._changed)

    def _trace(self, builder: Builder, fn: Callable[..., Any], name: str) -> None:
        watch, arguments = self.watch, _tracers(builder, self._parameters)
        watch.start()
        with final_refusals():
            result = call_user(fn, *arguments)
        values, structure = flat_values(result, "the result")
        for leaf in trees.leaves(result):
            watch.printer.refuse_markers(leaf)
        self._changed = watch.outside.changed()
        self._places = [place for fact in self._changed for place in fact.places()]
        if self._live:
            self._keep_stored(arguments, trees.flatten(result)[0], values)
        watch.printer.refuse_unprinted()
        self.traced = Traced(builder.finish(values, name), structure, [])

    def _keep_stored(self, arguments: list[Any], returned: list[Any], values: list[Value]) -> None:
        """Adds to `values` those that are left outside, and notes where each will come from."""
        sources = {id(x): (x, "result", i) for i, x in enumerate(returned)}
        sources |= {id(x): (x, "argument", i) for i, x in enumerate(arguments)}

        def keep(x: Any) -> Any:
            for field in self.watch.printer.fields_in(x) if has_marker(x) else ():
                if not current().sees(field._held):
                    raise refuse_text(field)
                keep(field)
            # One from inside `grad` has no value here. It stays, and raises if it is used.
            if isinstance(x, Tracer) and current().sees(x._held):
                if id(x) not in sources:
                    sources[id(x)] = x, "result", len(values)
                    values.append(x._value)
                self._sources[id(x)] = sources[id(x)]
            return x

        for _, tracer in self.watch.written.tracers.values():
            keep(tracer)
        for record in self.watch.printer.records:
            keep(record.msg)
        replace_leaves(self._places, self.watch.outside, keep)

    def settle(self, arguments: Sequence[Any], results: list[Any]) -> None:
        """Puts real values where traced ones were left, and into the arrays written."""
        for array, tracer in self.watch.written.tracers.values():
            position = self._sources[id(tracer)][2]
            array[...], results[position] = results[position], array

        real = functools.partial(self._real, arguments, results)
        replace_leaves(self._places, self.watch.outside, real)
        for record in self.watch.printer.records:
            record.msg = real(record.msg)
            logging.getLogger(record.name).handle(record)

    def _real(self, arguments: Sequence[Any], results: Sequence[Any], x: Any) -> Any:
        if has_marker(x):
            return self.watch.printer.filled(x, functools.partial(self._real, arguments, results))
        if id(x) not in self._sources:
            return x
        _, side, position = self._sources[id(x)]
        if side == "argument":
            return arguments[position]
        return results[position].item() if x._weak else results[position]

    def abandon(self) -> None:
        """Takes back the changes that left a traced value outside."""
        self._undo([fact for fact in self._changed if self._holds_tracer(fact)])

    def _holds_tracer(self, fact: Fact) -> bool:
        leaves: list[Any] = []

        def gather(x: Any) -> Any:
            leaves.append(x)
            return x

        replace_leaves(fact.places(), self.watch.outside, gather)
        return any(isinstance(x, Tracer) or has_marker(x) for x in leaves)

    def _undo(self, changed: list[Fact]) -> None:
        for fact in reversed(changed):
            if fact.can_undo:
                fact.undo()

    def _undo_for_restart(self) -> None:
        changed = self.watch.outside.changed()
        for effect in self.watch.outside.all_effects(changed):
            if not effect.can_repeat:
                raise TraceError(
                    f"the function {effect.what}, and would do so twice: it is traced again, since "
                    "it then writes traced values into a NumPy array",
                    "make that array with edgewise.zeros or edgewise.asarray, or write x = x + y",
                    effect.location,
                )
        self._undo(changed)

    @property
    def written(self) -> list[Any]:
        """The arrays outside that the function has changed, or that `settle` will."""
        by_numpy = [fact.holder for fact in self._changed if isinstance(fact, facts.Bytes)]
        return [*by_numpy, *(array for array, _ in self.watch.written.tracers.values())]

    def replacements(self) -> dict[int, np.ndarray]:
        return self.watch.loans.before_writes(self._changed)

    def changing_numbers(self) -> list[Any]:
        """Those in the trace that a function with effects may well change at its next call."""
        changed = [x for fact in self._changed for x in (fact.before, fact.now())]
        fixed = self.watch.literals - {x for x in changed if type(x) in (int, float)}
        return [x for x in self.watch.numbers if type(x) not in (int, float) or x not in fixed]
