"""Traces a call of the user's function and runs it, with the effects that the function has."""

import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from edgewise.driver.arguments import Argument, strides_of
from edgewise.driver.array import to_device
from edgewise.driver.compile_log import stage
from edgewise.driver.compiled import Entry
from edgewise.driver.containers import count_returned, parts_of, refuse_shared
from edgewise.driver.hidden import Compile, Executables, Passing, with_hidden
from edgewise.driver.signature import Call
from edgewise.frontend.capture import facts
from edgewise.frontend.capture.guards import Guards
from edgewise.frontend.capture.lending import Loan, View
from edgewise.frontend.capture.watch import Memory
from edgewise.frontend.core.operands import kind_rank
from edgewise.ir import dtypes
from edgewise.ir.calls import inline_calls
from edgewise.ir.errors import TraceError
from edgewise.passes.transforms.lift_constants import outline
from edgewise.passes.transforms.prints import prints_as_results
from edgewise.runtime import memory

_VALUES = (facts.Bytes, facts.Buffer, facts.Pickle)


class Guarded:
    """Stands for the function while the guards hold."""

    def __init__(self, entry: Entry, guards: Guards) -> None:
        self.entry, self.guards = entry, guards
        self.hidden: list[tuple[int, View | None, Passing | None]] = []
        """For each, its slot among the guards' objects, and the way from there to the argument."""

    def arguments(self, found: list[Any]) -> list[Any]:
        return [
            how.argument(view.of(found[slot]) if view else found[slot]) if how else found[slot]
            for slot, view, how in self.hidden
        ]


class LiveCall:
    def __init__(
        self, call: Call, recall: Memory | None = None, *, passes_arrays: bool = False
    ) -> None:
        """With `passes_arrays`, no array is compiled in."""
        self._call, self._passes_arrays = call, passes_arrays
        with stage("tracing"):
            self._capture = call.capture(live=True, memory=recall)
        self._outside = self._capture.watch.outside
        self._loans = self._capture.watch.loans.by_constant
        self.obstacle = self._capture.obstacle
        self.results = self._capture.traced.results

    def run(
        self,
        executables: Executables,
        key: Hashable,
        compile: Compile,
        as_numpy: bool,
    ) -> Any:
        try:
            self._refuse_shared_arguments()
            self._find(executables, key, compile, as_numpy)
        except BaseException:
            self._outside.undo()
            raise
        try:
            results = self._entry.run([*self._call.arguments, *self._hidden()])
        except BaseException:
            self._capture.abandon()
            raise
        if self._capture.stored.count or self._capture.watch.printer.records:
            given = list(parts_of(self._call.structure, self._call.given))
            self._capture.stored.settle(given, results)
        copies = (x.before for x in self._outside.facts if isinstance(x, facts.Bytes))
        sources = (getattr(self._loans.get(id(x)), "source", x) for x in self._constants)
        memory.garbage.count([*map(np.asarray, copies), *sources])
        if self._capture.failure is not None:
            raise self._capture.failure
        return self._entry.nested(results)

    def _refuse_shared_arguments(self) -> None:
        changed = [fact.holder for fact in self._capture.changed]
        refuse_shared(
            self.results,
            self._call.structure,
            self._call.given,
            self._outside.objects.values(),
            changed,
        )
        for array in self._capture.written:
            for x in self._call.arguments:
                is_numpy = isinstance(array, np.ndarray) and isinstance(x, np.ndarray)
                if x is array or (is_numpy and np.may_share_memory(array, x)):
                    raise TraceError(
                        "the function writes into an array outside it that is also an argument",
                        "pass a copy",
                    )

    def _find(
        self,
        executables: Executables,
        key: Hashable,
        compile: Compile,
        as_numpy: bool,
    ) -> None:
        whole = inline_calls(self._capture.traced.function)
        function, lines = prints_as_results(whole)
        shape = outline(function)
        self._constants = constants = shape.constants
        self._replaced = self._capture.replacements()
        places = tuple(
            (self._is_live(x), strides_of(x.constant)) if isinstance(x.source, np.ndarray) else None
            for x in self._loans.values()
        )
        lent = {
            i: self._is_live(loan) and isinstance(loan.source, np.ndarray)
            for i, x in enumerate(constants)
            if (loan := self._loans.get(id(x)))
        }
        likely = list(self._likely_to_change())
        self._lifted = executables.find(function, shape, (key, places), lent, likely, compile)
        passed = self._lifted.passed
        printing = with_hidden(whole, constants, passed) if lines and function.has_effect else None
        finishers = [(i, x) for i, x in self._capture.stored.finishers.items() if x]
        returned = count_returned(self.results)
        sharing = [] if returned is None else self._capture.stored.sharing(returned)
        self._entry = Entry(
            self._lifted.runner, self.results, as_numpy, lines, printing, finishers, sharing
        )

    def _likely_to_change(self) -> Iterator[int]:
        """Large arrays count too, as XLA takes long to compile them in."""
        varies = self.obstacle or any(isinstance(x, _VALUES) for x in self._outside.facts)
        numbers = self._capture.changing_numbers() if varies else []
        as_bytes = functools.cache(functools.partial(_converted, numbers))
        for i, x in enumerate(self._constants):
            is_array_to_pass = varies or self._passes_arrays or x.nbytes >= memory.SMALLEST_KEPT
            if is_array_to_pass if x.ndim else x.tobytes() in as_bytes(x.dtype):
                yield i

    def _is_live(self, loan: Loan) -> bool:
        """Otherwise its values went into the trace, and a guard keeps them as they are."""
        return not self._outside.fact(facts.Bytes, loan.source)

    def _hidden(self) -> list[Argument]:
        arrays = []
        for i, how in self._lifted.passed.items():
            x, loan = self._constants[i], self._loans.get(id(self._constants[i]))
            is_on_device = loan is not None and not isinstance(loan.source, np.ndarray)
            x = loan.source if loan and is_on_device else self._replaced.get(id(x), x)
            arrays.append(how.argument(x))
        return arrays

    def guarded(self, statics: Sequence[Any], keeps_on_device: bool) -> Guarded:
        """What serves later calls. Needs a call that has run, and had no obstacle."""
        guarded = Guarded(self._entry, guards := Guards(self._outside.facts, statics))
        device = self._lifted.runner.device if keeps_on_device else None
        for i, how in self._lifted.passed.items():
            loan = self._loans.get(id(self._constants[i]))
            if loan and self._is_live(loan):
                guarded.hidden.append((guards.slot_of(loan.source), loan.view, how))
            else:
                x = how.argument(self._constants[i])
                fixed = to_device(x, device) if device else x.copy()
                guarded.hidden.append((guards.slot_of(fixed), None, None))
        return guarded


def _converted(numbers: Sequence[Any], dtype: Any) -> set[bytes]:
    arrays = (x for x in map(np.asarray, numbers) if x.dtype in dtypes.ALL)
    arrays = (x for x in arrays if kind_rank(x.dtype) <= kind_rank(dtype))
    with np.errstate(all="ignore"):
        return {x.astype(dtype).tobytes() for x in arrays}
