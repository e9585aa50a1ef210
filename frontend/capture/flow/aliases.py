"""Which arrays may be the same after a traced branch, or where an iteration starts.

`best = x` makes no copy, so a later write into either may change both. Those that may be the same
become `_sharers`, and a write into one makes the others unusable.
"""

import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.capture.conversion import Conversion
from edgewise.frontend.capture.facts import Bytes, Contents
from edgewise.frontend.capture.flow.forms import Leaf
from edgewise.frontend.core import trees
from edgewise.frontend.mutation import buffers
from edgewise.frontend.mutation.memory import InMemory
from edgewise.ir.context import context

Position = tuple[Any, int]
"""Of a leaf: the key of its place, and its number there."""


class Aliases:
    def __init__(self) -> None:
        self.outer: dict[tuple[Position, int], InMemory] = {}
        self.pairs: set[frozenset[Position]] = set()
        self._lent: dict[Position, str] = {}

    def __len__(self) -> int:
        return len(self.outer) + len(self.pairs) + len(self._lent)

    def add(self, leaves: Mapping[Position, Leaf], is_outer: Callable[[InMemory], bool]) -> None:
        """For the leaves of one side, or of one iteration."""
        for position, leaf in leaves.items():
            self.outer |= {(position, id(x)): x for x in leaf.owners if is_outer(x)}
            if lent := next((x._lent for x in leaf.owners if x._lent), ""):
                self._lent.setdefault(position, f"what may be {lent.removeprefix('what may be ')}")
            elif leaf.host is not None:
                self._lent.setdefault(position, "what may be an array from outside")
        for (a, first), (b, second) in itertools.combinations(leaves.items(), 2):
            if any(x is y for x in first.owners for y in second.owners[:1]):
                self.pairs.add(frozenset([a, b]))

    def link(self, arrays: Mapping[Position, InMemory]) -> None:
        outer = [(arrays[position], x) for (position, _), x in self.outer.items()]
        for a, b in [*outer, *([arrays[x] for x in pair] for pair in self.pairs)]:
            a._sharers, b._sharers = (*a._sharers, b), (*b._sharers, a)
        for position, lent in self._lent.items():
            arrays[position]._lent = lent


def demand_traced(conversion: Conversion, arrays: Iterable[Any]) -> None:
    """NumPy could change its own array unseen. One that the function has made is traced instead."""
    found = [(x, buffers.place_of(x)) for x in arrays if type(x) is np.ndarray]
    if places := {place for _, place in found} - {None}:
        buffers.demand_places(places)
    for x, _ in found:
        conversion.freeze([Bytes(x, None, context.location)])


def mutable_in(tree: Any) -> Iterator[Any]:
    if opened := trees.one_level(tree):
        if not isinstance(tree, tuple | slice):
            yield tree
        for item in opened[1].values():
            yield from mutable_in(item)


def are_shared(nested: Iterable[Any], scopes: Sequence[Container[Any]]) -> bool:
    """Whether a list or a dict in them is there twice, or was there before the `scopes`."""
    found = [x for tree in nested for x in mutable_in(tree)]
    return len(set(map(id, found))) < len(found) or any(x in y for x in found for y in scopes)


def freeze(conversion: Conversion, nested: Iterable[Any]) -> None:
    """A list or a dict that is put together anew does not follow the one that it stands for."""
    conversion.freeze([Contents(x, None, context.location) for y in nested for x in mutable_in(y)])
