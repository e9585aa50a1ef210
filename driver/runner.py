"""Runs an executable on arguments of known types: donation, run-time checks and results."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from edgewise.driver.arguments import Argument
from edgewise.driver.array import SHARED, DeviceArray, Placement, _xla, placement
from edgewise.driver.backends import Built
from edgewise.frontend.core.host import host_array
from edgewise.ir.types import TensorType
from edgewise.passes.legalize.thread_status import STATUS
from edgewise.runtime import memory
from edgewise.runtime.devices import Device
from edgewise.runtime.executable import Buffer

_buffer_of = operator.attrgetter("_buffer")


class Runner:
    def __init__(
        self,
        built: Built,
        device: Device | None,
        names: Sequence[str],
        result_types: Sequence[TensorType],
        donated: Collection[int] = (),
    ) -> None:
        self.built = built
        self.device = device
        self._names = names
        self._results = [placement(type, device) for type in result_types]
        self._donated = sorted(donated)
        self._workspaces = [placement(type, device) for type in built.workspaces]

    def __call__(self, arguments: Sequence[Argument]) -> list[DeviceArray]:
        built, device = self.built, self.device
        failures, aliases, recycled = built.failures, built.aliases, built.recycled
        buffers = [
            x._buffer
            if type(x) is DeviceArray and x._placement.device == device and x._buffer is not None
            else self._foreign(x, i)
            for i, x in enumerate(arguments)
        ]
        given_up = self._give_up(arguments, buffers) if self._donated else {}
        if recycled or self._workspaces:
            buffers += map(
                _spare_buffer, [*(self._results[r] for r in recycled), *self._workspaces]
            )
        outputs = built.executable.run(buffers)
        results = list(map(DeviceArray, outputs, self._results))
        for position, where in enumerate(self._workspaces, len(results)):
            memory.results.give(where, where.type.nbytes, outputs[position])
        for r in recycled:
            where = self._results[r]
            results[r]._lease = memory.Lease(where, where.type.nbytes, outputs[r])
        if failures:
            # Until the status is known, the donors hold the results that took their memory.
            # Those have the old values if a check failed, so even an interrupt loses nothing.
            for p in given_up.keys() & aliases.keys():
                given_up[p]._buffer = outputs[aliases[p]]
            status = placement(STATUS, device)
            code, *details = DeviceArray(outputs[-1], status).tolist()
            if code:
                raise failures[code - 1].exception(details)
        for donor in given_up.values():
            donor._buffer = None
        return results

    def shortcut(self, like: Sequence[Argument]) -> Callable[[Sequence[Any]], DeviceArray] | None:
        """A bare call, for one result and nothing to transfer, donate, recycle or check."""
        built, executable = self.built, self.built.executable
        is_placed = all(type(x) is DeviceArray and x._placement.device == self.device for x in like)
        has_more = built.failures or built.recycled or built.workspaces or self._donated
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

    def _give_up(self, arguments: Sequence[Any], buffers: list[Buffer]) -> dict[int, DeviceArray]:
        """The Arrays that this call consumes. One that is needed elsewhere is copied instead."""
        ids = list(map(id, buffers))
        uses = Counter(ids) if len(set(ids)) < len(ids) else None
        donors = {}
        for p in self._donated:
            x = arguments[p]
            if type(x) is not DeviceArray:
                continue
            if x._lease is SHARED or (uses and uses[ids[p]] > 1):
                buffers[p] = self._copy(x, p)
                continue
            if x._lease is not None:
                x._lease.cancel()
            donors[p] = x
        return donors


def _spare_buffer(where: Placement) -> Buffer:
    return _xla().spare_buffer(where, where.type, where.device)
