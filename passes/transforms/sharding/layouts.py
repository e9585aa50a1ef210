"""Works out which axes of each value the mesh shards, from how it shards the arguments.

This is a guess at what XLA's partitioner will do. A wrong one costs traffic, never an answer.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import TypeAlias

from edgewise.ir import ops
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.ops.rules import Axes, pick, replaced, without

Layout: TypeAlias = tuple[Axes, ...]
"""For each axis of a value, the mesh axes that shard it, the coarsest first."""


def whole(x: Value) -> Layout:
    return ((),) * x.rank


def propagate(
    function: Function, mesh: Axes, given: Sequence[Layout]
) -> dict[Value, Layout | None]:
    """Each value's layout, or None where it is not known."""
    found: dict[Value, Layout | None] = dict(zip(function.params, given, strict=True))
    for op in function.ops:
        known = [found[x] for x in op.operands]
        for position, result in enumerate(op.results):
            layout = _layout(op, position, known)
            found[result] = None if layout is None else _possible(layout, result, mesh)
    return found


def _layout(op: Op, position: int, known: list[Layout | None]) -> Layout | None:
    result, attrs = op.results[position], op.attrs
    if all(layout is not None and not any(layout) for layout in known):
        return whole(result)
    if op.kind in (ops.adamax, ops.barrier):
        return known[position]
    first = known[0]
    if op.kind is ops.dot and first is not None and known[1] is not None:
        left, right = attrs["left_batch"], attrs["right_batch"]
        batch = tuple(a or b for a, b in zip(pick(first, left), pick(known[1], right), strict=True))
        return (
            batch + without(first, left + attrs["left"]) + without(known[1], right + attrs["right"])
        )
    if op.kind is ops.gather and first is not None and known[1] is not None:
        return known[1] + without(first, attrs["axes"])
    if first is not None and (layout := _from_first(op, result, first)) is not None:
        return layout
    alike = [k for k, x in zip(known, op.operands, strict=True) if x.shape == result.shape]
    sharded = [layout for layout in alike if layout and any(layout)]
    if not sharded or op.kind is ops.dot:
        return None
    return tuple(max(column, key=len) for column in zip(*sharded, strict=True))


def _from_first(op: Op, result: Value, first: Layout) -> Layout | None:
    x, attrs = op.operands[0], op.attrs
    if op.kind is ops.transpose:
        return pick(first, attrs["axes"])
    if op.kind is ops.broadcast:
        placed = dict(zip(attrs["axes"], first, strict=True))
        return tuple(placed.get(axis, ()) for axis in range(result.rank))
    if op.kind is ops.windows:
        return (*replaced(first, attrs["axis"], ()), ())
    if op.kind is ops.reshape:
        # A sharding stays on the axis that starts after the same number of elements.
        def starts(value: Value) -> list[int]:
            before = itertools.accumulate(value.type.static_shape, operator.mul, initial=1)
            return [n if size > 1 else 0 for n, size in zip(before, value.shape, strict=False)]

        by_start = {start: over for start, over in zip(starts(x), first, strict=True) if over}
        return (
            tuple(by_start.get(n, ()) for n in starts(result))
            if by_start.keys() <= set(starts(result))
            else None
        )
    if Trait.SELECTS in op.kind.traits and "axis" in attrs:
        return replaced(first, attrs["axis"], ())
    if op.kind in (ops.slice_, ops.pad, ops.concat, ops.scatter):
        return first
    if "axes" in attrs and result.rank == x.rank - len(attrs["axes"]):
        return without(first, attrs["axes"])
    return None


def _possible(layout: Layout, x: Value, mesh: Axes) -> Layout:
    """Without shardings that do not divide their axis, or that use a mesh axis again."""
    used: set[int] = set()
    kept = []
    for over, size in zip(layout, x.type.static_shape, strict=True):
        fits = size and size % math.prod(pick(mesh, over)) == 0 and used.isdisjoint(over)
        kept.append(over if fits else ())
        used.update(kept[-1])
    return tuple(kept)
