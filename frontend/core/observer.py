"""What the core tells whoever watches a trace of the user's code. By default nobody does."""

import contextlib
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np


class Observer:
    def listen(self, on: bool) -> bool:
        """Starts or stops following Python's calls. Gives the setting that it replaces."""
        return False

    def read(self, data: Any) -> None:
        """The trace is about to depend on the values in `data`."""

    def opens(self, container: Any) -> None:
        """A dataclass or the like is about to be taken apart."""

    def lend(self, data: Any) -> np.ndarray | None:
        """What a constant holds in place of a copy, if `data` can be passed at each call."""
        return None

    def did(self, what: str, can_repeat: bool = False) -> None:
        """One of our functions has an effect, such as to read a file."""

    def will_write(self, array: Any) -> bool:
        """Whether a tracer will stand for this array from outside, if the trace starts again."""
        return False

    def called(self, arguments: tuple[Any, ...], first_op: int) -> None:
        """The user's call of an array function has built the ops from this position on."""

    @contextlib.contextmanager
    def traced_once(self, construct: str, *functions: Any) -> Iterator[None]:
        """A block traces functions that would run any number of times, so may have no effect."""
        yield

    def text(self, x: Any, field: str, caller: FrameType) -> str | None:
        """What stands for `format` of a traced value, with `field` as in "{0!r:>8}"."""
        return None


class _Watching(threading.local):
    observer = Observer()


watching = _Watching()


class listening:
    """Our own code makes most of a trace's calls, and there is no need to follow those."""

    def __init__(self, on: bool) -> None:
        self._on = on

    def __enter__(self) -> None:
        self._outer = watching.observer.listen(self._on)

    def __exit__(self, *_: object) -> None:
        watching.observer.listen(self._outer)
