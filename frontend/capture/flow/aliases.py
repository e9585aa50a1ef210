"""Which arrays may be the same after a traced branch, or where an iteration starts.

`best = x` makes no copy, so a later write into either may change both. Those that may be the same
become `_sharers`, and a write into one makes the others unusable.
"""

import itertools
from collections import ChainMap
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.capture.conversion import Conversion
from edgewise.frontend.capture.facts import Bytes, Contents, Fact, all_same
from edgewise.frontend.capture.flow.forms import Form, Leaf
from edgewise.frontend.core import trees
from edgewise.frontend.core.attributes import state_of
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


def mutable_in(tree: Any, but: Collection[int] = ()) -> Iterator[Any]:
    """The containers that have an identity, less those with these ids and all that they hold."""
    if id(tree) not in but and trees.is_container(tree):
        if not isinstance(tree, tuple | slice):
            yield tree
        inner = {*but, id(tree)} if trees.is_object(tree) else but  # It may hold itself.
        for item in trees.items_of(tree):
            yield from mutable_in(item, inner)


def are_shared(nested: Iterable[Any], scopes: Sequence[Container[Any]]) -> bool:
    """Whether a container in them is there twice, or was there before the `scopes`."""
    found = [x for tree in nested for x in mutable_in(tree)]
    return len(set(map(id, found))) < len(found) or any(x in y for x in found for y in scopes)


def freeze(conversion: Conversion, nested: Iterable[Any], form: Form | None = None) -> None:
    """A container that is put together anew does not follow the one that it stands for."""
    kept = {id(x) for x, _ in form.kept.values()} if form else ()
    found = [x for tree in nested for x in mutable_in(tree, kept)]
    kinds = (_State if trees.is_object(x) else Contents for x in found)
    conversion.freeze(
        [kind(x, None, context.location) for kind, x in zip(kinds, found, strict=True)]
    )


class _State(Fact):
    """All that an object stores, and the items of the dicts among that."""

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        state = state_of(holder)
        maps = [
            x
            for x in (holder.maps if isinstance(holder, ChainMap) else state.values())
            if isinstance(x, dict)
        ]
        return (*state, *state.values(), *(y for x in maps for y in Contents.read(x, None)))

    matches = staticmethod(all_same)  # type: ignore[assignment]
