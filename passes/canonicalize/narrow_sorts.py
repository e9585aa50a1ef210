"""Computes of a sort only what is used: an end by `top_k`, and a few places by `kth`.

A *cut* is a slice or a gather that takes part of an axis. Each is followed back, through the ops
that keep the places along that axis apart, to the sorts along it. If a sort has no other use, the
ops on the way are built on the parts alone. They compute the same elements as before, only fewer.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgewise.ir import ops
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.keys import moved_along
from edgewise.ir.ops.rules import replaced
from edgewise.passes.canonicalize.found_values import axis_taken_along
from edgewise.passes.parts.places import (
    Lookup,
    Part,
    Resolve,
    Split,
    in_range,
    index_of,
    split,
    taken,
)
from edgewise.passes.rewriter import rebuild, record, remove_dead_code

NEAR_SHARE, FAR_SHARE = 4, 16
"""An end is worth finding alone if the axis is so many times as long."""
FEW_PLACES = 16
NEAR_END = 64
"""So few places are looked up one by one, unless they lie this near an end."""
MOST_PASSES = 4
"""Each end and each lookup reads the whole operand."""
_FARTHEST = 32
"""How many ops may lie between a sort and a cut."""


class Cut(NamedTuple):
    part: Part
    finish: Callable[[Value], Value] = lambda x: x


def _cuts(op: Op) -> Iterator[Cut]:
    """The ways in which an op can be seen as one."""
    x = op.operands[0]
    if op.kind is ops.slice_:
        for axis, size in enumerate(op.result.type.static_shape):
            if size != x.shape[axis]:
                yield Cut(Part(op.result, axis, range(size)))
    elif len(op.axes) == 1:
        (axis,), index = op.axes, op.operands[1]
        part = Part(x, axis, Lookup(index, int(index.type.size)))
        yield Cut(part, lambda y: ops.reshaped(ops.moved(y, axis, 0), op.result.shape))
    elif (along := axis_taken_along(op)) is not None:
        index = op.operands[1 + along]
        count = int(index.shape[along]) if index.rank == x.rank else 1
        part = Part(x, along, Lookup(index, count, is_shared=False))
        yield Cut(part, lambda y: ops.reshaped(y, op.result.shape))


class Demand:
    """What is wanted of one sort: so many from each end, single places, and lookups."""

    def __init__(self, wanted: Sequence[Part]) -> None:
        self.length, self.ends = wanted[0].length, {False: 0, True: 0}
        self.singles: list[int] = []
        self.lookups = {x.places for x in wanted if isinstance(x.places, Lookup)}
        for places in (x.places for x in wanted if isinstance(x.places, range)):
            if (is_tail := self.end_of(places)) is not None:
                self.ends[is_tail] = max(self.ends[is_tail], self._reach(places, is_tail))
            else:
                self.singles = sorted({*self.singles, *places[: FEW_PLACES + 1]})

    def _reach(self, places: range, is_tail: bool) -> int:
        first, last = sorted((places[0], places[-1]))
        return self.length - first if is_tail else last + 1

    def end_of(self, places: range) -> bool | None:
        """Whether they come from the tail or from the head, or None for neither."""
        is_tail = self._reach(places, True) < self._reach(places, False)
        reach = self._reach(places, is_tail)
        if reach <= NEAR_END:
            return is_tail if reach * NEAR_SHARE <= self.length else None
        return is_tail if len(places) > FEW_PLACES and reach * FAR_SHARE <= self.length else None

    @property
    def is_small(self) -> bool:
        passes = sum(map(bool, (*self.ends.values(), self.singles))) + len(self.lookups)
        places = len(self.singles) + sum(lookup.size for lookup in self.lookups)
        return passes <= MOST_PASSES and places <= min(FEW_PLACES, self.length - 1)


class _Narrowing:
    """The cuts that reach these sorts, and what is still needed whole once they are moved."""

    def __init__(self, function: Function, sorts: set[Op]) -> None:
        self._sorts, self._distance = sorts, dict[Value, int]()
        for op in function.ops:
            before = [self._distance[x] for x in op.operands if x in self._distance]
            distance = 0 if op in sorts else max(before, default=_FARTHEST) + 1
            self._distance.update((x, distance) for x in op.results if distance <= _FARTHEST)
        self._reaches = functools.cache(self._reaches_sort)
        self.cuts: dict[Op, Cut] = {}
        self._wanted: dict[Op, list[Part]] = defaultdict(list)
        self._needed, self._followed = set(function.results), set[Part]()
        for op in reversed(function.ops):
            if op in self._wanted or op.has_effect or not self._needed.isdisjoint(op.results):
                self._note(op)
        self.demands = {op: Demand(wanted) for op, wanted in self._wanted.items()}

    def _is_sorted(self, part: Part) -> bool:
        return (op := part.whole.op) in self._sorts and op is not None and op.axes == (part.axis,)

    def _reaches_sort(self, part: Part) -> bool:
        if self._is_sorted(part):
            return True
        found = split(part) if part.whole in self._distance else None
        return bool(found and any(isinstance(x, Part) and self._reaches(x) for x in found.operands))

    def _split(self, part: Part) -> Split | None:
        is_made_up = part.whole.made_by(ops.constant, ops.iota, ops.broadcast)
        return split(part) if is_made_up or self._reaches(part) else None

    def _note(self, op: Op) -> None:
        is_cut = op.kind in (ops.slice_, ops.gather) and op.operands[0] in self._distance
        cuts = _cuts(op) if is_cut and _is_static(op) else ()
        if cut := next((cut for cut in cuts if self._reaches(cut.part)), None):
            self.cuts[op] = cut
            self._needed.update(op.operands[1:])
            self._follow(cut.part)
        else:
            self._needed.update(op.operands)

    def _follow(self, part: Part | Value) -> None:
        if not isinstance(part, Part):
            self._needed.add(part)
        elif part not in self._followed:
            self._followed.add(part)
            if self._is_sorted(part) and part.whole.op:
                self._wanted[part.whole.op].append(part)
                return
            found = self._split(part)
            for operand in found.operands if found else [part.whole]:
                self._follow(operand)

    def pays_for(self, sort: Op) -> bool:
        is_unused = self._needed.isdisjoint(sort.results)
        return is_unused and sort in self.demands and self.demands[sort].is_small

    def built(self, part: Part | Value, new: dict[Value | Part, Value]) -> Value:
        def resolve(lookup: Lookup) -> Value:
            assert isinstance(part, Part)
            return ops.reshaped(new[lookup.at], [lookup.size] if lookup.is_shared else part.shape)

        if part not in new:
            assert isinstance(part, Part)
            if self._is_sorted(part) and (sort := part.whole.op):
                keys, x = new[sort.operands[0]], new[sort.operands[sort.results.index(part.whole)]]
                new[part] = _selected(sort, self.demands[sort], part, keys, x, resolve)
            elif found := self._split(part):
                new[part] = found.build(*(self.built(x, new) for x in found.operands))
            else:
                new[part] = taken(part, new[part.whole], resolve)
        return new[part]


def _selected(
    sort: Op, demand: Demand, part: Part, keys: Value, x: Value, resolve: Resolve
) -> Value:
    """That part of x, sorted by the keys. Simplifying makes one of the selections that repeat.

    Read backward, a stable sort is the opposite sort of the reversed keys.
    """
    (_, axis, places), descending, last = part, sort.attrs["descending"], part.length - 1
    is_tail = demand.end_of(places) if isinstance(places, range) else None
    backward = descending if is_tail is None else is_tail
    operand = ops.reverse(keys, axes=(axis,)) if backward else keys
    wanted = part.flipped() if backward else part

    def at(index: Value) -> Sequence[Value]:
        shape = replaced(part.shape, axis, index.shape[0]) if index.rank == 1 else part.shape
        return ops.kth.many(operand, ops.spread(index, shape, [axis]), axis=axis)

    if isinstance(wanted.places, Lookup):
        found = at(index_of(wanted, resolve))
    elif is_tail is None:
        singles = sorted(last - n if backward else n for n in demand.singles)
        slots = list(map(singles.index, wanted.places))
        found = [
            ops.concat(*(ops.slice_axis(y, axis, slot, 1) for slot in slots), axis=axis)
            for y in at(ops.literal(np.array(singles, np.int64)))
        ]
    else:
        attrs = {"k": demand.ends[is_tail], "axis": axis, "largest": descending != is_tail}
        found = [in_range(y, axis, wanted.places) for y in ops.top_k.many(operand, **attrs)]
    record("sort_to_kth" if is_tail is None else "sort_to_top_k", sort.location)
    return (
        found[0] if x is keys else moved_along(x, last - found[1] if backward else found[1], axis)
    )


def _is_static(op: Op) -> bool:
    return all(x.type.is_static and x.type.size for x in (*op.operands, *op.results))


def narrow_sorts(function: Function) -> Function:
    """Needs a simplified function. Without a change, it gives the same one."""
    regions = {
        op: narrowed
        for op in function.ops
        if op.kind.has_open_regions
        and (narrowed := {name: narrow_sorts(x) for name, x in op.regions.items()}) != op.regions
    }
    sorts = {op for op in function.ops if op.kind is ops.sort and _is_static(op)}
    while sorts:
        narrowing = _Narrowing(function, sorts)
        if sorts == (sorts := set(filter(narrowing.pays_for, sorts))):
            break
    if not sorts and not regions:
        return function
    new: dict[Value | Part, Value] = {}

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        new.update(zip(op.operands, operands, strict=True))
        if sorts and (cut := narrowing.cuts.get(op)):
            return [cut.finish(narrowing.built(cut.part, new))]
        return op.kind.many(*operands, **{**op.attrs, **regions.get(op, {})})

    return remove_dead_code(rebuild(function, build))
