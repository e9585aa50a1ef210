"""Finds the NumPy arrays that a function makes and then fills with traced values.

Such an array cannot turn into a tracer once other names refer to it. So each new array is noted
with the place that made it; when a traced value is written into one, the trace starts again, and
that place gives a tracer. All other arrays stay NumPy's own.
"""

import sys
import threading
import weakref
from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any, NoReturn, TypeVar

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.errors import TraceError

T = TypeVar("T")


class _Search:
    def __init__(self, top: FrameType) -> None:
        self.top = top
        self.traced: set[Hashable] = set()
        self.made: dict[int, tuple[weakref.ref[np.ndarray], Hashable]] = {}

    def place_of(self, owner: np.ndarray) -> Hashable | None:
        reference, place = self.made.get(id(owner), (None, None))
        return place if reference and reference() is owner else None

    def here(self) -> Hashable:
        """The whole chain of calls, so that a helper can make a buffer here and a table there."""
        frame, calls = sys._getframe(1), []
        while frame is not self.top and frame.f_back is not None:
            calls.append((frame.f_code.co_filename, frame.f_lineno, frame.f_lasti))
            frame = frame.f_back
        return tuple(calls)


class _State(threading.local):
    search: _Search | None = None


_state = _State()


class _StartAgain(BaseException):
    """Not an Exception, so that the user's handlers let it pass."""


def until_settled(attempt: Callable[[], T]) -> T:
    """Repeats a trace until it writes traced values into no NumPy array."""
    outer, _state.search = _state.search, _Search(sys._getframe())
    try:
        while True:
            try:
                return attempt()
            except _StartAgain:
                continue
    finally:
        _state.search = outer


def owner_of(array: np.ndarray) -> np.ndarray:
    return owner_of(array.base) if isinstance(array.base, np.ndarray) else array


def will_be_written(array: Any) -> bool:
    """Notes a new array. True if an earlier attempt wrote into the one from this place."""
    search = _state.search
    if search is None or type(array) is not np.ndarray or array.dtype not in dtypes.ALL:
        return False
    owner = owner_of(array)
    if owner.base is not None or not array.flags.writeable or search.place_of(owner):
        return False
    if (place := search.here()) not in search.traced:
        search.made[id(owner)] = weakref.ref(owner), place
    return place in search.traced


def demand_traced(array: np.ndarray) -> NoReturn:
    """For a write of traced values into a NumPy array: starts the trace again, or refuses."""
    search = _state.search
    place = search.place_of(owner_of(array)) if search else None
    if search is None or place is None or not array.flags.writeable:
        raise TraceError(
            f"cannot write traced values into a NumPy array of shape {array.shape}"
            ": it is read-only, or was not seen being made in this function",
            "write x = edgewise.asarray(x) first, which makes a copy that can be changed",
        )
    search.traced.add(place)
    search.made.clear()
    raise _StartAgain
