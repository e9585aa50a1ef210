"""What a traced array knows of the memory that NumPy's would have."""

from __future__ import annotations

from typing import Protocol

from edgewise.frontend.core.tracer import Tracer
from edgewise.ir.context import context
from edgewise.ir.core import Value


class Source(Protocol):
    """Where a tracer that does not own its elements gets them."""

    def read(self, x: InMemory) -> Value: ...

    def write(self, x: InMemory, new: Value) -> None: ...


class InMemory(Tracer):
    """After a write, to it or to what it is a view of, it stands for another value."""

    __slots__ = ("_callers", "_contiguous", "_home", "_is_scalar", "_lent", "_view")

    def __init__(self, value: Value, weak: bool = False, *, lent: str = "") -> None:
        super().__init__(value, weak)
        self._callers = lent
        """What to call it, if its memory is the caller's."""
        self._lent = lent
        """The same, unless it may be written all the same, as an argument of `jit` may."""
        self._home = context.builder
        self._view: Source | None = None
        self._is_scalar = value.rank == 0
        self._contiguous = value.rank <= 1 or bool(lent)
        """Whether NumPy's array is sure to be in C order, which decides what a reshape shares."""

    @property
    def _value(self) -> Value:
        return self._held if self._view is None else self._view.read(self)
