"""top_k: one pass finds a bound that few elements meet, and only those are sorted.

The pass notes the best rank of each *group* of neighbours. The k-th best of those is met by at
least k elements, and beaten in fewer than k groups. Where rows are too few to go round, the pass
is a phase of its own. Where there would be fewer than k groups, quickselect finds the bound.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from edgewise.ir import dtypes
from edgewise.ir.core import Op
from edgewise.lowering.native import quickselect
from edgewise.lowering.native.builder import Register, Span
from edgewise.lowering.native.entries import Ranked, order_for, position_bits
from edgewise.lowering.native.integer_sort import sort
from edgewise.lowering.native.launch import Launch, Task, launch, workers_for
from edgewise.lowering.native.lines import Lines
from edgewise.lowering.native.nest import TILE_BYTES, Buffers, Line, Reading, Tile
from edgewise.lowering.native.quickselect import Quickselect
from edgewise.lowering.native.sort import COST

WIDTH = 16


@dataclass(frozen=True)
class TopK(Ranked):
    selects_bound: bool

    def build(self, task: Task) -> None:
        code, tile = task.code, task.tile(self.reading, details=7)
        bits, k, group, groups, room, slot_bytes, _ = tile.details
        is_split = tile.chunks > 1
        slot = is_split.select(task.number // tile.chunks, task.worker)
        entries = Span(task.scratch + slot * slot_bytes)
        bests = Span((entries + room).address, self.rank_type)
        least, most = (code.constant(x, self.rank_type) for x in dtypes.limits(self.rank_type))
        for line in tile.each_line():
            with code.when(task.phase.equals(0)), code.loop(*tile.part_of(groups, 1)) as g:
                best = code.variable(most.spread(WIDTH))
                with code.loop(g * group, g * group + group, WIDTH) as i:
                    line.prefetch(i, WIDTH)
                    best.set(best.get().min(self.rank(line.element(i, WIDTH))))
                bests[g] = bests[groups + g] = best.get().across("min")
            with code.when(~is_split | task.phase.equals(1) & tile.chunk.equals(0)):
                bound, count = self._bound(tile, line, bests + groups), code.variable(0)
                with code.loop(0, groups + 1) as g:
                    is_rest = g.equals(groups)  # What follows the last group is always read.
                    best_here = is_rest.select(least, bests[g.min(groups - 1).max(0)])
                    # Once there are k, a tie with the bound comes too late.
                    is_full = count.get() >= k
                    with code.when(is_full.select(best_here < bound, best_here <= bound)):
                        positions = g * group, is_rest.select(tile.length, g * group + group)
                        ranks = least, is_full.select(bound - 1, bound)
                        self.collect(line, positions, ranks, entries, count, room, bits)
                self.sort_packed(line, entries, count.get(), bits)
                self.write_packed(tile, line, entries, code.constant(0), count.get().min(k), bits)

    def _bound(self, tile: Tile, line: Line, bests: Span) -> Register:
        """Any k elements give a bound. In a sorted row, those at one end give the best there is."""
        code, (_, k, _, groups, *_) = tile.code, tile.details
        bound = code.variable(code.constant(dtypes.limits(self.rank_type)[1], self.rank_type))
        if self.selects_bound:
            held = Quickselect(bests, tile.length, tile.details[-1])
            return held.at(lambda i, width: self.rank(line.element(i, width)), k - 1)
        with code.when(groups > 0):
            sort(bests, groups)
            bound.set(bests[k - 1])
            with code.loop(0, 2) as end:
                start = end * (tile.length - k)
                i, worst = code.variable(start), code.variable(bests[0])
                with code.while_(lambda: (i.get() < start + k) & (worst.get() < bound.get())):
                    worst.set(worst.get().max(self.rank(line.element(i.get()))))
                    i.set(i.get() + 1)
                bound.set(bound.get().min(worst.get()))
        return bound.get()


def plan(kernel_op: Op, buffers: Buffers) -> Launch:
    body = kernel_op.attrs["body"]
    op = body.ops[-1]
    (x,), k = op.operands, op.attrs["k"]
    nest = Lines.of(op, [x], buffers).along()
    length = nest.along.size
    # This makes sorting the groups' bests about as much work as reading k groups again.
    group = WIDTH * max(1, math.isqrt(length // k) // 4)
    groups = length // group if length // group >= k else 0
    # Under k ties and the group that makes them k; k - 1 groups that beat the bound; and the rest.
    room = min(length, k + (k + 1) * group) if groups else length
    row_cost = length * x.dtype.itemsize + (groups + k if groups else length) * COST
    cost = nest.lines * row_cost
    workers = workers_for(cost)
    nest.cut(max(1, TILE_BYTES * length // row_cost), keep_rows_whole=True)
    if nest.lines < 4 * workers and workers > 1:
        nest.chunks = max(1, min(groups, length * x.dtype.itemsize // TILE_BYTES))
    if nest.chunks > 1:
        nest.blocks = nest.rows.size
    kernel = TopK(
        Reading.of([nest], body.results),
        order_for(op),
        has_values=op.results[0] in body.results,
        has_indices=op.results[1] in body.results,
        selects_bound=not groups and length >= max(2 * k, 2 * quickselect.FEW),
    )
    slot_bytes = 8 * (room + 2 * groups + 1)
    slot_bytes += kernel.selects_bound * quickselect.scratch_bytes(length, kernel.rank_type)
    nest.details = position_bits(length), k, group, groups, room, slot_bytes, quickselect.FEW
    slots = nest.lines if nest.chunks > 1 else min(workers, nest.tiles)
    tasks = nest.tiles, nest.tiles * (nest.chunks > 1)
    return launch(kernel, [nest], cost, slots * slot_bytes, tasks)
