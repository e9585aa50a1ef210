"""Runs an executable on arguments of known types: donation, run-time checks and results."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.driver.arguments import Argument
from edgewise.driver.array import SHARED, DeviceArray, Placement, _xla, placement
from edgewise.driver.backends import Built
from edgewise.driver.donation import Donation, fill
from edgewise.frontend.core.host import host_array
from edgewise.ir.errors import BackendError
from edgewise.ir.imports import uninterrupted
from edgewise.ir.types import TensorType
from edgewise.passes.legalize.thread_status import STATUS
from edgewise.runtime import memory
from edgewise.runtime.devices import Device
from edgewise.runtime.executable import Buffer, Journal

Run = Callable[[Sequence[Argument]], list[Any]]

_buffer_of = operator.attrgetter("_buffer")


class Runner:
    def __init__(
        self,
        built: Built,
        device: Device | None,
        names: Sequence[str],
        result_types: Sequence[TensorType],
        donated: Collection[int] = (),
        successors: Mapping[int, int] = {},
    ) -> None:
        self.built = built
        self.device = device
        self._names = names
        self._results = [placement(type, device) for type in result_types]
        self.donated = sorted(donated)
        self._heirs = {**built.aliases, **successors} if built.aliases else {}
        """The result that each donor holds after an interrupt. Without aliases, none need."""
        self._workspaces = [placement(type, device) for type in built.workspaces]
        self._spares = [*(self._results[r] for r in built.recycled), *self._workspaces]

    def __call__(self, arguments: Sequence[Argument]) -> list[DeviceArray]:
        device = self.device
        buffers = [
            x._buffer
            if type(x) is DeviceArray and x._placement.device == device and x._buffer is not None
            else self._foreign(x, i)
            for i, x in enumerate(arguments)
        ]
        if self._spares:
            buffers += map(_spare_buffer, self._spares)
        if self.donated:
            return self._run_donating(arguments, buffers)
        return self._received(self.built.executable.run(buffers))

    def _received(self, outputs: Sequence[Buffer]) -> list[DeviceArray]:
        """The results, unless a check has failed."""
        built, results = self.built, list(map(DeviceArray, outputs, self._results))
        if self._spares:
            for position, where in enumerate(self._workspaces, len(results)):
                memory.results.give(where, where.type.nbytes, outputs[position])
            for r in built.recycled:
                where = self._results[r]
                results[r]._lease = memory.Lease(where, where.type.nbytes, outputs[r])
        if built.failures:
            code, *details = self._status(outputs)
            if code:
                raise built.failures[code - 1].exception(details)
        return results

    def _status(self, outputs: Sequence[Buffer]) -> Any:
        return DeviceArray(outputs[-1], placement(STATUS, self.device)).tolist()

    def shortcut(self, like: Sequence[Argument]) -> Callable[[Sequence[Any]], DeviceArray] | None:
        """A bare call, for one result and nothing to transfer, donate, recycle or check."""
        built, executable = self.built, self.built.executable
        is_placed = all(type(x) is DeviceArray and x._placement.device == self.device for x in like)
        has_more = built.failures or self._spares or self.donated
        if has_more or not is_placed or not hasattr(executable, "execute"):
            return None
        execute, (where,) = executable.execute, self._results

        def call(arguments: Sequence[Any]) -> DeviceArray:
            try:
                return DeviceArray(execute(list(map(_buffer_of, arguments)))[0], where)
            except (TypeError, ValueError, RuntimeError, MemoryError):
                pass  # Nothing has changed, and the long way deals with it or explains it.
            return self(arguments)[0]

        return call

    def _foreign(self, argument: Any, position: int) -> Buffer:
        """The buffer for an argument that is not on this device."""
        if isinstance(argument, DeviceArray):
            argument._live_buffer(f"argument {self._names[position]}")
        return host_array(argument) if type(argument) is np.ndarray else np.asarray(argument)

    def _copy(self, argument: DeviceArray, position: int) -> Buffer:
        return np.asarray(argument)

    def _run_donating(self, arguments: Sequence[Any], buffers: list[Buffer]) -> list[DeviceArray]:
        executable: Any = self.built.executable
        donors, heirs = self._give_up(arguments, buffers)
        journal: Journal = []
        donation = Donation(donors, functools.partial(self._mend, donors, buffers, journal))
        try:
            outputs = executable.run(buffers, journal) if heirs else executable.run(buffers)
            results = self._received(outputs)
            donation.complete(results, heirs)
        except BaseException:
            donation.undo()
            raise
        return results

    def _give_up(
        self, arguments: Sequence[Any], buffers: list[Buffer]
    ) -> tuple[dict[int, DeviceArray], Mapping[int, int]]:
        """The Arrays that this call consumes, and their heirs. One needed elsewhere is copied."""
        ids = list(map(id, buffers))
        uses = Counter(ids) if len(set(ids)) < len(ids) else None
        donors = {}
        for p in self.donated:
            x = arguments[p]
            if type(x) is not DeviceArray or (uses and uses[ids[p]] > 1):
                continue
            if x._lease is not None:
                if x._lease is SHARED:
                    continue
                x._lease.cancel()
            donors[p] = x
        if len(donors) == len(self.donated) or self._heirs.keys() <= donors.keys():
            return donors, self._heirs
        # An interrupt would leave that one its old value, so the others must keep theirs too.
        for p in self.built.aliases:
            if type(arguments[p]) is DeviceArray:
                buffers[p] = self._copy(arguments[p], p)
        return donors, {}

    def _mend(
        self, donors: Mapping[int, DeviceArray], buffers: Sequence[Buffer], journal: Journal
    ) -> None:
        """After a run that raised: the old values if a check failed, and otherwise the new."""
        if not journal:
            return
        built: Any = self.built
        with contextlib.suppress(BackendError):  # If XLA itself failed, there is nothing to hold.
            with uninterrupted():
                outputs = built.executable.resume(journal)
                new = list(map(DeviceArray, outputs, self._results))
                heirs = self._heirs
                # A failed run gives each old value as the result that took its memory. So there is
                # mostly no need to wait for the status, which an endless loop would never give.
                is_alike = heirs == built.aliases and all(
                    donors[p]._placement is new[r]._placement for p, r in heirs.items()
                )
                if built.failures and not is_alike and self._status(outputs)[0]:
                    heirs = {p: r for p, r in built.aliases.items() if _is_taken(donors[p])}
                fill((donors[p], new[r]) for p, r in heirs.items())
            if np.ndarray in map(type, buffers):  # The caller may write to those from now on.
                new[0].block_until_ready()


def _is_taken(x: DeviceArray) -> bool:
    return type(x._buffer) is not np.ndarray and x._buffer.is_deleted()


def _spare_buffer(where: Placement) -> Buffer:
    return _xla().spare_buffer(where, where.type, where.device)
