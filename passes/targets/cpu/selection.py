"""argmax, argmin, max and min on a CPU.

| operand | schedule |
|---|---|
| under SMALL elements | the plain reduce |
| an axis of at most SHORT | unrolled |
| a longer axis with other axes after it, or a last axis of at least LONG | by blocks |
| a last axis between the two | the plain reduce |
"""

import functools
from collections.abc import Callable

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.ir.keys import EXTREMES, index_dtype_for
from edgewise.passes.legalize.decompose import first_best
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.targets.cpu.axis_view import AxisView, stored

SMALL = 4096
SHORT = 32
LONG = 256
VERY_LONG = 4096
HUGE_BYTES = 2**27

selection = RuleSet()


def _results(
    op: Op, view: AxisView, best: Callable[[], Value], index: Callable[[], Value]
) -> list[Value]:
    """Builds what `op` asks for, from the best key and from the position of the first best rank."""
    if op.kind in (ops.max_, ops.min_):
        found = [view.order.element(best())]
    else:
        position = ops.reshaped(index(), (view.outer, 1, view.inner))
        found = [ops.cast(position, op.attrs["dtype"])]
        if len(op.results) == 2:
            found.insert(0, view.order.element(best() if op.attrs["merged"] else view.at(position)))
    return [ops.reshaped(new, old.shape) for new, old in zip(found, op.results, strict=True)]


@selection.rule(*EXTREMES)
def unroll_short_axis(op: Op) -> Replacement:
    """Compares whole slices. Only a strictly better rank moves the index, so the first stays."""
    view = AxisView.of(op)
    if view is None or view.size < SMALL or view.length > SHORT:
        return None
    slices = [view.span(j, 1) for j in range(view.length)]

    def index() -> Value:
        leader, *others = map(view.order.rank_of, slices)
        position = ops.splat(0, leader.type.with_dtype(index_dtype_for(view.length)))
        for j, rank in enumerate(others, 1):
            position, leader = ops.select(rank > leader, j, position), ops.maximum(leader, rank)
        return position

    def best() -> Value:
        return functools.reduce(ops.maximum, map(view.order.key, slices))

    return _results(op, view, best, index)


def _block_length(view: AxisView) -> int | None:
    """Slices that lie far apart are few, as each is a stream that the cache has to follow."""
    if view.size < SMALL or view.length <= SHORT or (view.inner == 1 and view.length < LONG):
        return None
    if view.length < LONG:
        return 8
    if view.run == 1:
        # The maxima of 8 would be too large for the allocator to keep warm between calls.
        is_huge = view.size * view.x.dtype.itemsize >= HUGE_BYTES and view.length >= VERY_LONG
        return 32 if is_huge else 8
    return view.run * 16 if view.length >= VERY_LONG else min(view.run * 8, 64)


@selection.rule(*EXTREMES)
def select_by_blocks(op: Op) -> Replacement:
    """The first best element is in the first block whose maximum ranks best."""
    view = AxisView.of(op)
    if view is None or (block := _block_length(view)) is None:
        return None
    maxima, rank = view.block_maxima(block), view.order.rank

    def search(keys: Value) -> Value:
        dtype = index_dtype_for(view.length + block)
        if view.inner == 1 and keys.shape[1] <= VERY_LONG:
            # What is left is a small share of the work, and not worth more code to compile.
            found = first_best(rank(ops.reshape(keys, shape=keys.shape[:2])), (1,))[1]
        else:
            found = stored(ops.argmax(stored(rank(keys)), axes=(1,), dtype=dtype))
        return ops.reshape(ops.cast(found, dtype), shape=(view.outer, 1, view.inner))

    def index() -> Value:
        winner = search(maxima)
        # Positions past the end repeat the last element, and so lose their tie with it.
        positions = ops.minimum(view.positions_in(winner, block), view.length - 1)
        return winner * block + search(view.at(positions))

    return _results(op, view, lambda: ops.max_(maxima, axes=(1,)), index)
