"""Runs a Python function on tracers, to get its IR."""

import inspect
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.capture import facts
from edgewise.frontend.capture.effects import Effect
from edgewise.frontend.capture.facts import Fact
from edgewise.frontend.capture.flow.attempt import converting
from edgewise.frontend.capture.flow.results import with_columns
from edgewise.frontend.capture.kinds import LOCKS, Kind, has_state, kind_of
from edgewise.frontend.capture.refusals import final_refusals
from edgewise.frontend.capture.stored import Stored, holds_traced
from edgewise.frontend.capture.watch import Memory, Watch
from edgewise.frontend.core import trees
from edgewise.frontend.core.origins import library_of
from edgewise.frontend.core.sizes import leaving
from edgewise.frontend.core.trees import Static, Structure
from edgewise.frontend.core.user_code import call_user, flat_values
from edgewise.frontend.mutation import buffers
from edgewise.frontend.mutation.foreign import Meaning
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir import ops
from edgewise.ir.builder import Builder
from edgewise.ir.context import context
from edgewise.ir.core import Function, Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import EdgewiseError, TraceError
from edgewise.ir.ops.rules import check_shape
from edgewise.ir.types import TensorType

_ORDER_OF_A_PROGRAM = 2
"""A snapshot may be differentiated later, so it keeps custom rules for that many derivatives."""


class Parameter(NamedTuple):
    name: str
    type: TensorType
    weak: bool = False
    meaning: Meaning | None = None
    """For an argument whose class is not NumPy's array."""
    is_writable: bool = False

    def tracer(self, x: Value) -> MutableTracer:
        tracer = MutableTracer(x, self.weak, lent=f"the argument {self.name}")
        if self.is_writable:
            tracer._lent = ""
        return self.meaning.put_on(tracer) if self.meaning else tracer


class Traced(NamedTuple):
    function: Function
    results: Structure
    captured: list[Value]
    """Values of the enclosing trace. They are the function's last parameters."""


class _Trace(Builder):
    def size_as_number(self, size: Symbolic) -> MutableTracer:
        return MutableTracer(ops.dim(size=size), weak=not size.is_numpys)


def trace_nested(
    fn: Callable[..., Any], parameters: Iterable[Parameter], fixed_for: str = ""
) -> Traced:
    """Calls `fn` with a tracer for each parameter. It may use the current trace's too.

    `fixed_for` names a caller that cannot take results whose size depends on the data.
    """
    with _Trace(context.builder) as builder:
        result = call_user(fn, *_tracers(builder, parameters))
        values, structure = flat_values(result, "the result")
        values = [leaving(x, f"a result of {fixed_for}") for x in values] if fixed_for else values
        return Traced(builder.finish(values), structure, list(builder.captures))


def _tracers(builder: Builder, parameters: Iterable[Parameter]) -> list[MutableTracer]:
    tracers = []
    for p in parameters:
        check_shape(f"argument {p.name}", p.type.shape)
        tracers.append(p.tracer(builder.param(p.type, p.name)))
    return tracers


class Capture:
    """A trace from the top, and its dealings with the world outside.

    `roots` are the user's function and its static arguments. With none, it is one of our own.
    With `given`, which `fn` fills with the parts of the user's arguments, it is *live*: arrays from
    outside are lent and not copied, and the traced values that it leaves outside are more results.
    Whoever runs it then settles those, or calls `abandon`.
    """

    traced: Traced
    stored: Stored
    failure: Exception | None
    """What the function raised after it had printed, stored or written traced values."""

    def __init__(
        self,
        fn: Callable[..., Any],
        parameters: Iterable[Parameter],
        name: str = "",
        roots: Sequence[Any] = (),
        *,
        given: Sequence[Any] | None = None,
        memory: Memory | None = None,
    ) -> None:
        memory, live = memory or Memory(), given is not None
        self._parameters, self._live, self._roots = list(parameters), live, roots
        self._given = () if given is None else given
        self.changed: list[Fact] = []
        self.watch = Watch(roots, live, memory)

        def attempt() -> None:
            with _Trace() as builder, self.watch:
                builder.order = None if live else _ORDER_OF_A_PROGRAM
                try:
                    self._trace(builder, fn, name)
                except EdgewiseError as error:
                    self.watch.conversion.blame(error)
                    raise

        def start_again() -> None:
            self._undo_for_restart()
            self.watch = Watch(roots, live, memory, self.watch.printer.done)

        try:
            buffers.until_settled(attempt, start_again, memory.buffers)
        except BaseException as error:
            if isinstance(error, EdgewiseError):
                self.watch.outside.undo()
            else:
                self.abandon()
            raise
        self.effects = self.watch.outside.all_effects(self.changed)
        raises = None if self.failure is None else Effect(f"raises {self.failure!r}", None)
        self.obstacle = next(iter(self.effects), self.watch.outside.doubt or raises)
        """Why the function has to be traced again at its next call, if it has to."""

    def _trace(self, builder: Builder, fn: Callable[..., Any], name: str) -> None:
        watch, arguments = self.watch, _tracers(builder, self._parameters)
        pairs = enumerate(zip(self._parameters, arguments, strict=True))
        before = {i: x._held for i, (p, x) in pairs if p.is_writable}
        watch.start()
        result, self.failure = None, None
        try:
            with converting(watch.conversion), final_refusals():
                result = call_user(fn, *arguments)
        except Exception as error:
            if isinstance(error, EdgewiseError) or not self._live:
                raise
            self.failure = error
        result = self._with_outer_objects(result)
        if watch.conversion.lists or (self._live and watch.conversion.has_rows):
            result = with_columns(result)
        values, structure = flat_values(result, "the result")
        self._check_settings(structure)
        if not self._live:  # Only `jit` can cut a result after the call.
            values = [leaving(x, "a result of this program") for x in values]
        for leaf in trees.leaves(result):
            watch.printer.refuse_markers(leaf)
        self.changed = watch.outside.changed()
        if self._live:
            written = {i: arguments[i] for i, x in before.items() if arguments[i]._value is not x}
            returned = trees.flatten(result)[0]
            self.stored = Stored(watch, self.changed, self._given, written, returned, values)
            self._refuse_under_lock()
        if self.failure is None:
            watch.printer.refuse_unprinted()
        elif not (self.stored.count or self.stored.written or watch.printer.is_waiting):
            raise self.failure
        self.traced = Traced(builder.finish(values, name), structure, [])

    def _refuse_under_lock(self) -> None:
        kinds = map(type, self.watch.outside.objects.values())
        if (
            self.stored.count
            and any(kind in LOCKS for kind in kinds)
            and threading.active_count() > 1
        ):
            raise TraceError(
                "the function stores traced values, which arrive only after its lock is released",
                "take the lock around the call of the compiled function",
            )

    def _with_outer_objects(self, result: Any) -> Any:
        """An instance from outside, as in `return self`, is handed back as it is."""
        outside = self.watch.outside

        def is_outer(x: Any) -> bool:
            return x in outside and kind_of(x) is Kind.INSTANCE and not hasattr(x, "__array__")

        def is_leaf(x: Any) -> bool:
            return is_outer(x) or type(x) is Static  # Putting it together would drop a mark.

        leaves, structure = trees.flatten(result, is_leaf=is_leaf) if self._live else ([], None)
        if not (found := list(filter(is_outer, leaves))):
            return result
        kinds = (kind for kind in map(type, found) if not library_of(kind))
        if any(inspect.isfunction(kind.__eq__) for kind in kinds):  # An equal one passes guards.
            outside.cast_doubt("returns an object from outside")
        marked = (Static(x, by_identity=True) if is_outer(x) else x for x in leaves)
        return trees.unflatten(structure, marked)

    def _check_settings(self, results: Structure) -> None:
        """What a returned object holds besides its data is given out again at each call."""
        outside, given = self.watch.outside, set(map(id, self._roots))
        for x in trees.settings(results):
            if type(x) is Symbolic or holds_traced(facts.Contents([x]), outside):
                is_ours = library_of(type(x)) == "edgewise"
                what = "a traced value" if is_ours else f"a {type(x).__name__} with traced values"
                raise TraceError(
                    f"an object in the result holds {what} where it is static",
                    "use a field that is not static, and edgewise.tree.register for your class",
                )
            is_guarded = x in outside and type(x).__hash__ is not None
            if has_state(x) and not (is_guarded or id(x) in given):
                outside.cast_doubt(f"returns a {type(x).__name__} in a static field")

    def abandon(self) -> None:
        """Takes back the changes that left a traced value outside."""
        self.watch.outside.undo(lambda fact: holds_traced(fact, self.watch.outside))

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
        self.watch.outside.undo()

    @property
    def written(self) -> list[Any]:
        """The arrays outside that the function has changed, or that it will when it runs."""
        by_numpy = [fact.holder for fact in self.changed if isinstance(fact, facts.Bytes)]
        return [*by_numpy, *(array for array, _ in self.watch.written.tracers.values())]

    @property
    def used(self) -> list[Any]:
        """The arrays outside whose elements the function reads."""
        noted = self.watch.outside.facts
        read = [fact.holder for fact in noted if isinstance(fact, facts.Bytes | facts.Buffer)]
        return [*read, *(loan.source for loan in self.watch.loans.by_constant.values())]

    def replacements(self) -> dict[int, np.ndarray]:
        return self.watch.loans.before_writes(self.changed)

    def changing_numbers(self) -> list[Any]:
        """Those in the trace that a function with effects may well change at its next call."""
        changed = [x for fact in self.changed for x in (fact.before, fact.now())]
        fixed = self.watch.literals - {x for x in changed if type(x) in (int, float)}
        return [x for x in self.watch.numbers() if type(x) not in (int, float) or x not in fixed]
