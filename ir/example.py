"""Lets a trace with named sizes ask about them, as in `if len(x) > 8` or `range(len(x))`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from edgewise.ir import dims
from edgewise.ir.context import context
from edgewise.ir.dims import Dim
from edgewise.ir.location import Location, user_location


class Condition(NamedTuple):
    left: Dim
    relation: str
    """`==` or `>=`."""
    right: Dim

    def holds(self, sizes: Mapping[str, int]) -> bool:
        left, right = dims.evaluate(self.left, sizes), dims.evaluate(self.right, sizes)
        return left == right if self.relation == "==" else left >= right


class Example:
    """The sizes of one call. They give the answers, and the trace holds where those stay true."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes = sizes
        self.assumed: dict[Condition, None] = {}
        self.fixed: dict[str, Location | None] = {}
        """The names that had to be numbers, and where."""

    def at_least(self, a: Dim, b: Dim) -> bool:
        holds = Condition(a, ">=", b).holds(self.sizes)
        self.assumed.setdefault(Condition(a, ">=", b) if holds else Condition(b, ">=", a + 1))
        return holds

    def equal(self, a: Dim, b: Dim) -> bool:
        if holds := Condition(a, "==", b).holds(self.sizes):
            self.assumed.setdefault(Condition(a, "==", b))
        else:
            self.at_least(*((a, b + 1) if dims.evaluate(a - b, self.sizes) > 0 else (b, a + 1)))
        return holds

    def number(self, size: Dim) -> int:
        for name in dims.names_in(size):
            self.equal(dims.named(name), self.sizes[name])
            self.fixed.setdefault(name, user_location())
        return dims.evaluate(size, self.sizes)


@contextmanager
def following(example: Example) -> Iterator[None]:
    outer, context.example = context.example, example
    try:
        yield
    finally:
        context.example = outer


def stretches(size: Dim, to: Dim) -> bool:
    """Whether a size broadcasts as 1 against another. A name does so only in an example."""
    if isinstance(size, int) or (example := dims.example_for(size, to)) is None:
        return size == 1 and to != 1
    here, there = (dims.evaluate(x, example.sizes) for x in (size, to))
    return here == 1 != there and example.equal(size, 1)
