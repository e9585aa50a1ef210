"""Lists that get the same items in each iteration of a `scan`. Those become its outputs."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from edgewise.frontend.capture.facts import Place
from edgewise.frontend.capture.flow.changes import Recording
from edgewise.frontend.capture.flow.forms import Leaf, Outcome
from edgewise.frontend.capture.flow.rows import rows_of
from edgewise.frontend.core import trees
from edgewise.frontend.core.operands import value
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir import dims
from edgewise.ir.core import Value
from edgewise.ir.errors import TraceError
from edgewise.ir.location import Location


class Tail(Place):
    """One of the last items, such as `ys[-1]`, which an iteration hands to the next."""

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        return holder[key]

    def write(self, value: Any) -> None:
        self.holder[self.key] = value


def tail_length(recording: Recording, items: list[Any], length: int) -> int | None:
    """How many of the last items were read. None if the list's length or more has mattered."""
    reads = recording.scope.reads[id(items)]
    if None in reads:
        return None
    count = min(length, max([0, *(-i for i in reads if i is not None)]))
    return None if any(i is not None and i >= length - count for i in reads) else count


class Appended:
    def __init__(self, items: list[Any], length: int, where: Location) -> None:
        self._list = items
        self.items = items[length:]
        self._outcomes = [Outcome(x, where) for x in self.items]
        self.leaves: list[Leaf] = [
            x for item in self._outcomes for x in item.leaves if _is_output(x)
        ]
        if any(x.unsure or any(map(dims.depends_on_data, x.type.shape)) for x in self.leaves):
            raise TraceError("the items that it appends differ in shape", "")

    def outputs(self) -> list[Value]:
        return [value(x.data) for x in self.leaves]

    def extend(self, stacks: Sequence[MutableTracer], count: int) -> None:
        columns = iter(map(_rows, stacks, self.leaves))
        each = [_items(item, columns, count) for item in self._outcomes]
        self._list += itertools.chain.from_iterable(zip(*each, strict=True))


def _is_output(leaf: Leaf) -> bool:
    if leaf.data is None and not trees.is_fixed(leaf.item):
        raise TraceError(f"it appends a {type(leaf.item).__name__}", "")
    return leaf.data is not None


def _rows(stack: MutableTracer, leaf: Leaf) -> list[MutableTracer]:
    like = MutableTracer(Value(leaf.type, None), leaf.weak)
    like._is_scalar, like._contiguous = not leaf.is_array and not like.ndim, like.ndim < 2
    return rows_of(stack, like)


def _items(item: Outcome, columns: Iterator[list[Any]], count: int) -> list[Any]:
    leaves = [[x.item] * count if x.data is None else next(columns) for x in item.leaves]
    if item.structure is None:
        return leaves[0]
    return [trees.unflatten(item.structure, (x[i] for x in leaves)) for i in range(count)]
