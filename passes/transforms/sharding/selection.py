"""Selects on each device with the target's schedules, so that only candidates are exchanged."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op, region
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.keys import EXTREMES, LARGEST, order_of
from edgewise.ir.ops.rules import Axes, pick, replaced
from edgewise.ir.record import OpDef
from edgewise.passes.rewriter import rebuild
from edgewise.passes.transforms.sharding.layouts import Layout


def select_per_shard(
    function: Function,
    mesh: Axes,
    layouts: Mapping[Value, Layout | None],
    schedule: Callable[[Function], Function],
) -> Function:
    """Needs a canonical function. A selection of unknown layout is left to the partitioner."""

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        layout = layouts[op.operands[0]] if Trait.SELECTS in op.kind.traits else None
        if layout is None:
            return copy_op(op, operands)
        select = _extreme if op.kind in EXTREMES else _top_k
        found = select(op, operands[0], _Shards(mesh, layout, schedule))
        return [
            ops.reshaped(ops.cast(new, old.dtype), old.shape)
            for new, old in zip(found, op.results, strict=True)
        ]

    return rebuild(function, build)


@dataclass(frozen=True)
class _Shards:
    mesh: Axes
    layout: Layout
    schedule: Callable[[Function], Function]

    def count(self, axis: int) -> int:
        return math.prod(pick(self.mesh, self.layout[axis]))

    def part(self, x: Value) -> tuple[int, ...]:
        return tuple(size // self.count(axis) for axis, size in enumerate(x.type.static_shape))

    def run(self, body: Callable[..., Sequence[Value]], *arrays: Value) -> tuple[Value, ...]:
        local, _ = region(body, [x.type.with_shape(self.part(x)) for x in arrays])
        over = sum(self.layout, ())
        axes = tuple(axis for axis, mesh_axes in enumerate(self.layout) for _ in mesh_axes)
        return ops.per_shard.many(
            *arrays, mesh=self.mesh, over=over, axes=axes, body=self.schedule(local)
        )


def _extreme(op: Op, x: Value, shards: _Shards) -> Sequence[Value]:
    axes, order = op.attrs["axes"], order_of(op)

    def locally(kind: OpDef, **attrs: Any) -> Sequence[Value]:
        kept = [1 if axis in axes else size for axis, size in enumerate(shards.part(x))]
        return shards.run(lambda part: [ops.reshaped(y, kept) for y in kind.many(part, **attrs)], x)

    if all(shards.count(axis) == 1 for axis in axes):
        return locally(op.kind, **op.attrs)
    if op.kind in (ops.max_, ops.min_):
        return op.kind.many(*locally(op.kind, axes=axes), axes=axes)

    merged = op.attrs.get("merged", False)
    pair = ops.max_with_index if op.kind in LARGEST else ops.min_with_index
    values, local = locally(pair, axes=axes, merged=merged)
    positions, stride = ops.zeros_like(local), 1
    for axis in reversed(axes):
        size = shards.part(x)[axis]
        shard = ops.iota(axis=axis, shape=local.shape, dtype=dtypes.i64)
        positions = positions + (shard * size + ops.rem(local, size)) * stride
        local, stride = local / size, stride * int(x.shape[axis])

    def equals(candidates: Value, best: Value) -> Value:
        return ops.eq(candidates, ops.unreduce(best, candidates.shape, axes))

    keys = order.key(values)
    ranks = order.rank(keys)
    is_best = equals(ranks, ops.max_(ranks, axes=axes))
    index = ops.min_(ops.select(is_best, positions, 2**63 - 1), axes=axes)
    if not merged:
        keys = ops.select(equals(positions, index), keys, order.worst)
    return [order.element(ops.max_(keys, axes=axes)), index][-len(op.results) :]


def _top_k(op: Op, x: Value, shards: _Shards) -> Sequence[Value]:
    """Candidates stay in the order of their shards, so ties still go to the lower index."""
    axis = op.attrs["axis"]
    size = shards.part(x)[axis]
    k = min(op.attrs["k"], size)
    values, local = shards.run(lambda part: ops.top_k.many(part, **{**op.attrs, "k": k}), x)
    if shards.count(axis) == 1:
        return values, local
    positions = local + ops.iota(axis=axis, shape=local.shape, dtype=dtypes.i64) / k * size

    def among_candidates(values: Value, positions: Value) -> list[Value]:
        best, chosen = ops.top_k.many(values, **op.attrs)
        return [best, ops.take_along(positions, chosen, axis)]

    gathered = _Shards(shards.mesh, replaced(shards.layout, axis, ()), shards.schedule)
    return gathered.run(among_candidates, values, positions)
