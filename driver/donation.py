"""Fills a call's donated Arrays again if its results never reach the caller.

A signal's handler may raise between any two steps of Python, and just after a call has returned.
So no signal is held back. What mending needs is noted before XLA takes the memory, and it is done
by whoever learns of the exception: `with_donation`, or else the death of an unassigned result.
"""

from __future__ import annotations

import itertools
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType
from typing import Any

from edgewise.driver.array import DeviceArray


class _Current(threading.local):
    donations: list[Donation] | None = None


_current = _Current()


class Donation:
    """The Arrays that one run consumes."""

    __slots__ = ("_donors", "_mend", "_refills", "_watch", "_witness")

    def __init__(self, donors: Mapping[int, DeviceArray], mend: Callable[[], None]) -> None:
        """`mend` leaves the donors whole, however far the run has come."""
        self._donors, self._mend = donors, mend
        self._refills: list[DeviceArray] | None = None
        self._witness: DeviceArray | None = None
        self._watch: list[Any] = []
        if _current.donations is not None:
            _current.donations.append(self)

    def complete(self, results: Sequence[DeviceArray], heirs: Mapping[int, int]) -> None:
        """Empties the donors. Undone, each holds its heir among the results, or its old value."""
        kept, watch = list(results), self._watch
        if results:  # What the function returns comes before what it stores.
            first = min(heirs.values(), default=0)
            self._witness, kept[first] = results[first], _twin(results[first])
        self._refills = [
            kept[heirs[p]] if p in heirs else _twin(x) for p, x in self._donors.items()
        ]
        for donor in self._donors.values():
            donor._buffer, donor._watch = None, watch

    def undo(self) -> None:
        self._watch.clear()
        if self._refills is None:
            self._mend()
        else:
            fill(zip(self._donors.values(), self._refills, strict=True))

    def undo_unless_received(self, caller: FrameType) -> None:
        """Python looks for signals between a call and its assignment, and then drops the results.

        That shows: they die while the caller is still at the instruction that called. Only the
        donors hold the weak reference, so in a loop that replaces them its callback never runs.
        """
        if self._witness is None or (refills := self._refills) is None:
            return
        site = id(caller), caller.f_code, caller.f_lasti
        donors = list(map(weakref.ref, self._donors.values()))

        def witness_died(_: Any) -> None:
            frame = sys._getframe().f_back
            if frame is not None and (id(frame), frame.f_code, frame.f_lasti) == site:
                pairs = zip(donors, refills, strict=True)
                fill((donor, x) for ref, x in pairs if (donor := ref()) is not None)

        self._watch.append(weakref.ref(self._witness, witness_died))


def _twin(x: DeviceArray) -> DeviceArray:
    return DeviceArray(x._buffer, x._placement, x._lease)


def fill(pairs: Iterable[tuple[DeviceArray, DeviceArray]]) -> None:
    """Gives each first the data of its second. All or none: no handler runs in a loop of C's."""
    slots = "_buffer", "_lease", "_placement"
    changes = [(x, slot, getattr(source, slot)) for x, source in pairs for slot in slots]
    deque(itertools.starmap(setattr, changes), 0)


def with_donation(caller: FrameType | None, call: Callable[..., Any], *arguments: Any) -> Any:
    """`call(*arguments)`, for the frame that is to receive its result."""
    donations: list[Donation] = []
    outer = _current.donations
    try:
        _current.donations = donations
        result = call(*arguments)
        _current.donations = outer
        for donation in donations:
            if caller is not None:
                donation.undo_unless_received(caller)
        return result
    except BaseException:
        _current.donations = outer
        for donation in donations:
            donation.undo()
        raise
