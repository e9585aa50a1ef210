"""Lists that get the same items in each iteration of a `scan`. Those become its outputs."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from edgewise.frontend.capture.conversion import Conversion
from edgewise.frontend.capture.facts import Place
from edgewise.frontend.capture.flow import aliases
from edgewise.frontend.capture.flow.changes import Key, Recording, key_of
from edgewise.frontend.capture.flow.forms import Leaf, Outcome
from edgewise.frontend.capture.flow.rows import rows_of
from edgewise.frontend.capture.kinds import has_state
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


def tails_of(recording: Recording, items: list[Any], length: int) -> dict[Key, Place] | None:
    """The last items, as far as they were read. None if the list's length or more has mattered."""
    reads = recording.scope.reads[id(items)]
    indices = [i for i in reads if i is not None]
    count = min(length, max([0, *(-i for i in indices)]))
    if None in reads or any(i >= length - count for i in indices):
        return None
    return {key_of(x): x for x in (Tail(items, -1 - i) for i in range(count))}


class Appended:
    def __init__(
        self, conversion: Conversion, items: list[Any], length: int, where: Location
    ) -> None:
        self._conversion, self._list, self.items = conversion, items, items[length:]
        self._outcomes = [Outcome(x, where) for x in self.items]
        self.leaves = [x for item in self._outcomes for x in item.leaves if _is_output(x)]
        if any(x.unsure or any(map(dims.depends_on_data, x.type.shape)) for x in self.leaves):
            raise TraceError("the items that it appends differ in shape")
        for x in (x for item in self._outcomes for x in trees.settings(item.structure)):
            if has_state(x):  # The items would share it.
                raise TraceError(f"it appends an object that holds a {type(x).__name__}")
        aliases.demand_traced(conversion, (x.host for x in self.leaves if x.owners))

    def outputs(self) -> list[Value]:
        return [value(x.data) for x in self.leaves]

    def extend(self, stacks: Sequence[MutableTracer], count: int) -> None:
        self._conversion.has_rows = True
        for stack in stacks:
            stack._lent = "an item of a list that a compiled loop has filled"
        columns = (rows_of(y, x.weak, x.is_array) for x, y in zip(self.leaves, stacks, strict=True))
        each = [_items(item, columns, count) for item in self._outcomes]
        self._list += itertools.chain.from_iterable(zip(*each, strict=True))


def refuse_changes(
    appended: Sequence[Appended],
    recording: Recording,
    ends: Mapping[Key, Outcome],
    params: Mapping[Any, MutableTracer],
    is_written: bool,
) -> None:
    """An item would show what a later iteration does to it. `is_written` is about the `params`."""
    items = [item for x in appended for item in x.items]
    others = [x.tree for key, x in ends.items() if key[0] is not Tail]
    has_containers = any(True for x in items for _ in aliases.mutable_in(x))
    if has_containers and aliases.are_shared(items + others, [recording.scope]):
        raise TraceError("it appends a container that has another name", "append a copy")
    carried = {id(x) for end in ends.values() for leaf in end.leaves for x in leaf.owners}
    carried |= set(map(id, params.values()))
    for x in (x for each in appended for leaf in each.leaves for x in leaf.owners):
        if id(x) in recording.journal.before or (is_written and id(x) in carried):
            raise TraceError("it appends an array that it also writes into", "append a copy")


def _is_output(leaf: Leaf) -> bool:
    if leaf.data is None and not trees.is_fixed(leaf.item):
        raise TraceError(f"it appends a {type(leaf.item).__name__}")
    return leaf.data is not None


def _items(item: Outcome, columns: Iterator[list[Any]], count: int) -> list[Any]:
    leaves = [[x.item] * count if x.data is None else next(columns) for x in item.leaves]
    if item.structure is None:
        return leaves[0]
    return [trees.unflatten(item.structure, (x[i] for x in leaves)) for i in range(count)]
