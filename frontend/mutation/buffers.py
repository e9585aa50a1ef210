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

from edgewise.frontend.core.observer import watching
from edgewise.ir import dtypes
from edgewise.ir.errors import TraceError

T = TypeVar("T")


class _Search:
    def __init__(self, top: FrameType, traced: set[Hashable]) -> None:
        self.top, self.traced = top, traced
        self.made: dict[int, tuple[weakref.ref[np.ndarray], Hashable]] = {}
        self.must_restart = False

    def place_of(self, owner: np.ndarray) -> Hashable | None:
        reference, place = self.made.get(id(owner), (None, None))
        return place if reference and reference() is owner else None

    def here(self, frame: FrameType) -> Hashable:
        """The whole chain of calls, so that a helper can make a buffer here and a table there."""
        calls = []
        while frame is not self.top and frame.f_back is not None:
            calls.append((frame.f_code.co_filename, frame.f_lineno, frame.f_lasti))
            frame = frame.f_back
        return tuple(calls)


class _State(threading.local):
    search: _Search | None = None


_state = _State()


class _StartAgain(BaseException):
    """Not an Exception, so that the user's handlers let it pass."""


def until_settled(attempt: Callable[[], T], undo: Callable[[], None], traced: set[Hashable]) -> T:
    """Repeats a trace until it writes traced values into no NumPy array.

    `traced` gathers the places that must give a tracer, and spares later traces the search.
    """
    outer, search = _state.search, _Search(sys._getframe(), traced)
    _state.search = search
    try:
        while True:
            search.must_restart = False
            try:
                result = attempt()
                if not search.must_restart:  # A bare `except` may have stopped the signal.
                    return result
            except (_StartAgain, Exception):
                if not search.must_restart:
                    raise
            undo()
    finally:
        _state.search = outer
        del search  # It holds this frame, which would keep those of the callers, and their arrays.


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
    if (place := search.here(sys._getframe())) not in search.traced:
        search.made[id(owner)] = weakref.ref(owner), place
    return place in search.traced


def demand_traced(array: Any) -> NoReturn:
    """For a write of traced values into a real array: starts the trace again, or refuses."""
    search = _state.search
    is_numpy = isinstance(array, np.ndarray)
    place = search.place_of(owner_of(array)) if search and is_numpy else None
    is_writable = not is_numpy or array.flags.writeable
    if search is None or not (is_writable and (place or watching.observer.will_write(array))):
        raise TraceError(
            f"cannot write traced values into this array of shape {array.shape}"
            ": it is read-only, or was not seen being made in this function",
            "write x = x + y for x += y, or x = edgewise.asarray(x) first, which makes a copy",
        )
    demand_places({place})


def demand_places(places: set[Hashable]) -> NoReturn:
    assert _state.search is not None
    _state.search.traced |= places
    start_again()


def place_of(array: np.ndarray) -> Hashable | None:
    """Where the function has made an array, if it was seen doing so."""
    return _state.search and _state.search.place_of(owner_of(array))


def place_at(frame: FrameType) -> Hashable:
    assert _state.search is not None
    return _state.search.here(frame)


def start_again() -> NoReturn:
    assert _state.search is not None
    _state.search.made.clear()
    _state.search.must_restart = True
    raise _StartAgain
