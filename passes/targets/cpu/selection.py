"""argmax, argmin, max and min on a CPU.

| operand | schedule |
|---|---|
| under SMALL elements | the plain reduce |
| an axis of at most SHORT | unrolled |
| a longer axis with other axes after it, or a last axis of at least LONG | by blocks |
| a last axis between the two | the plain reduce |
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.passes.keys import EXTREMES, index_dtype_for
from edgewise.passes.legalize.decompose import first_best
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.targets.cpu.axis_view import Lanes, stored

SMALL = 4096
SHORT = 32
LONG = 256
VERY_LONG = 4096
HUGE_BYTES = 2**27

selection = RuleSet()


def _results(
    op: Op, lanes: Lanes, best: Callable[[], Value], index: Callable[[], Value]
) -> list[Value]:
    """Builds what `op` asks for, from the best key and from the position of the first best rank."""
    if op.kind in (ops.max_, ops.min_):
        found = [lanes.order.element(best())]
    else:
        position = ops.reshaped(index(), (lanes.outer, 1, lanes.inner))
        found = [ops.cast(position, op.attrs["dtype"])]
        if len(op.results) == 2:
            found.insert(
                0, lanes.order.element(best() if op.attrs["merged"] else lanes.at(position))
            )
    return [ops.reshaped(new, old.shape) for new, old in zip(found, op.results, strict=True)]


@selection.rule(*EXTREMES)
def unroll_short_axis(op: Op) -> Replacement:
    """Compares whole slices. Only a strictly better rank moves the index, so the first stays."""
    lanes = Lanes.of(op)
    if lanes is None or lanes.size < SMALL or lanes.length > SHORT:
        return None
    slices = [lanes.span(j, 1) for j in range(lanes.length)]

    def index() -> Value:
        leader, *others = map(lanes.order.rank_of, slices)
        position = ops.splat(0, leader.type.with_dtype(index_dtype_for(lanes.length)))
        for j, rank in enumerate(others, 1):
            position, leader = ops.select(rank > leader, j, position), ops.maximum(leader, rank)
        return position

    def best() -> Value:
        return functools.reduce(ops.maximum, map(lanes.order.key, slices))

    return _results(op, lanes, best, index)


def _block_length(lanes: Lanes) -> int | None:
    """Slices that lie far apart are few, as each is a stream that the cache has to follow."""
    if lanes.size < SMALL or lanes.length <= SHORT or (lanes.inner == 1 and lanes.length < LONG):
        return None
    if lanes.length < LONG:
        return 8
    if lanes.run == 1:
        # The maxima of 8 would be too large for the allocator to keep warm between calls.
        is_huge = lanes.size * lanes.x.dtype.itemsize >= HUGE_BYTES and lanes.length >= VERY_LONG
        return 32 if is_huge else 8
    return lanes.run * 16 if lanes.length >= VERY_LONG else min(lanes.run * 8, 64)


@selection.rule(*EXTREMES)
def select_by_blocks(op: Op) -> Replacement:
    """The first best element is in the first block whose maximum ranks best."""
    lanes = Lanes.of(op)
    if lanes is None or (block := _block_length(lanes)) is None:
        return None
    maxima, rank = lanes.block_maxima(block), lanes.order.rank

    def search(keys: Value) -> Value:
        dtype = index_dtype_for(lanes.length + block)
        if lanes.inner == 1 and keys.shape[1] <= VERY_LONG:
            # What is left is a small share of the work, and not worth more code to compile.
            found = first_best(rank(ops.reshape(keys, shape=keys.shape[:2])), (1,))[1]
        else:
            found = stored(ops.argmax(stored(rank(keys)), axes=(1,), dtype=dtype))
        return ops.reshape(ops.cast(found, dtype), shape=(lanes.outer, 1, lanes.inner))

    def index() -> Value:
        winner = search(maxima)
        # Positions past the end repeat the last element, and so lose their tie with it.
        positions = ops.minimum(lanes.positions_in(winner, block), lanes.length - 1)
        return winner * block + search(lanes.at(positions))

    return _results(op, lanes, lambda: ops.max_(maxima, axes=(1,)), index)
