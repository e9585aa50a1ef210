"""What a traced array knows of the memory that NumPy's would have."""

from __future__ import annotations

import itertools
import threading
from typing import Any, NamedTuple, Protocol

from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import ops
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.location import located, user_location


class Source(Protocol):
    """Where a tracer that does not own its elements gets them."""

    def read(self, x: InMemory) -> Value: ...

    def write(self, x: InMemory, new: Value) -> None: ...


class Unsure(NamedTuple):
    """For a variable that only some paths set."""

    is_set: Value
    is_none: bool
    """What it is on the others: None, or unbound."""
    name: str

    def require(self) -> None:
        error, state = ("TypeError", "is None") if self.is_none else ("NameError", "has no value")
        message, hint = f"{self.name} {state} here", "give it a value of one type on every path"
        with located(context.location or user_location()):
            ops.check.many(self.is_set, error=error, message=message, hint=hint)


_clock = itertools.count(1)


class InMemory(Tracer):
    """After a write, to it or to what it is a view of, it stands for another value."""

    __slots__ = (
        "_born", "_callers", "_contiguous", "_home", "_is_integer", "_is_pythons", "_is_scalar",
        "_lent", "_sharers", "_unsure", "_view",
    )  # fmt: skip

    def __init__(self, value: Value, weak: bool = False, *, lent: str = "") -> None:
        super().__init__(value, weak)
        self._callers = lent
        """What to call it, if its memory is the caller's."""
        self._lent = lent
        """The same, unless it may be written all the same, as an argument of `jit` may."""
        self._home = context.builder and context.builder.home
        self._born = next(_clock)
        self._sharers: tuple[InMemory, ...] = ()
        """The arrays that it may or may not be, since a traced branch or a loop decides."""
        self._unsure: Unsure | None = None
        self._is_pythons: Value | None = None
        """For a narrow integer that is a Python number on some paths: whether this is one."""
        self._is_integer: Value | None = None
        """For a float that is a Python integer on some paths: whether it is printed as one."""
        self._view: Source | None = None
        self._is_scalar = value.rank == 0
        self._contiguous = value.rank <= 1 or bool(lent)
        """Whether NumPy's array is sure to be in C order, which decides what a reshape shares."""

    @property
    def _value(self) -> Value:
        if self._unsure is not None and context.builder is not None:
            self._unsure.require()
        return self._held if self._view is None else self._view.read(self)


class Journal:
    """What the arrays that were there before it held, until they changed."""

    def __init__(self) -> None:
        self._start = next(_clock)
        self.before: dict[int, tuple[InMemory, Value, Any]] = {}

    def is_older(self, x: InMemory) -> bool:
        return x._born < self._start


class _Journals(threading.local):
    open: tuple[Journal, ...] = ()


journals = _Journals()


def change(x: InMemory, held: Value, view: Source | None) -> None:
    for journal in journals.open:
        if journal.is_older(x):
            journal.before.setdefault(id(x), (x, x._held, x._view))
    x._held, x._view = held, view
