"""Traces a call of the user's function and runs it, with the effects that the function has."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from edgewise.driver import write_back
from edgewise.driver.array import SHARED, DeviceArray
from edgewise.driver.compile_log import stage
from edgewise.driver.containers import parts_of, refuse_shared
from edgewise.driver.signature import Call
from edgewise.driver.traces import Found, Trace
from edgewise.frontend.capture import facts
from edgewise.frontend.capture.facts import ATOMS
from edgewise.frontend.capture.guards import Guards
from edgewise.frontend.capture.watch import Memory
from edgewise.ir.errors import TraceError
from edgewise.runtime import memory


class LiveCall:
    def __init__(
        self, call: Call, recall: Memory | None = None, *, passes_arrays: bool = False
    ) -> None:
        """With `passes_arrays`, no array is compiled in."""
        self._call = call
        with stage("tracing"):
            self._capture = call.capture(live=True, memory=recall)
        self._outside = self._capture.watch.outside
        self.obstacle, self.effects = self._capture.obstacle, self._capture.effects
        self.failure = self._capture.failure
        self.undo = self._outside.undo
        with self._undone_on_failure():
            self._refuse_shared_arguments()
            self.trace = Trace(self._capture, passes_arrays)

    @contextlib.contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.undo()
            raise

    def compile(self, find: Callable[[Trace], Found]) -> Found:
        with self._undone_on_failure():
            return find(self.trace)

    def run(self, found: Found) -> Any:
        leaves, arguments = self._call.leaves, self._call.arguments
        if writes := found.entry.writes:
            with self._undone_on_failure():
                write_back.check(writes, leaves, arguments, self._capture.used)
        if self.failure is not None:  # The call will raise, so it must consume nothing.
            arguments = [
                DeviceArray(x._buffer, x._placement, SHARED) if type(x) is DeviceArray else x
                for x in arguments
            ]
        try:
            results = found.entry.run([*arguments, *self.trace.hidden(found)], leaves)
        except BaseException:
            self._capture.abandon()
            raise
        if self._capture.stored.count or self._capture.watch.printer.records:
            given = list(parts_of(self._call.structure, self._call.given))
            self._capture.stored.settle(given, results)
        self.count_garbage(found.constants)
        if self.failure is not None:
            raise self.failure
        return found.entry.nested(results)

    def count_garbage(self, constants: Sequence[np.ndarray]) -> None:
        copies = (x.before for x in self._outside.facts if isinstance(x, facts.Bytes))
        memory.garbage.count([*map(np.asarray, copies), *self.trace.sources(constants)])

    def _refuse_shared_arguments(self) -> None:
        changed = [fact.holder for fact in self._capture.changed]
        refuse_shared(
            self._capture.traced.results,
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

    def guards(self) -> Guards:
        """For later calls. Needs a trace that had no obstacle."""
        signature = self._call.signature
        statics = [] if signature.is_ours else signature.statics(self._call.structure)
        return Guards(self._outside.facts, [] if ATOMS.issuperset(map(type, statics)) else statics)
