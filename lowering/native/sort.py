"""sort and argsort.

Where rows are too few to go round, each is split into *buckets* of ranks, at those of a sample. The
first phase counts what lies below each bucket. In the second, a task collects its own and sorts it.
A bad sample can only leave one thread with all the work.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.core import Op
from edgewise.ir.dtypes import i64
from edgewise.lowering.native.builder import Register, Span
from edgewise.lowering.native.elementwise import apply
from edgewise.lowering.native.entries import Ranked, order_for, position_bits
from edgewise.lowering.native.integer_sort import sort, spread_evenly
from edgewise.lowering.native.launch import Launch, Task, launch, workers_for
from edgewise.lowering.native.lines import Lines
from edgewise.lowering.native.nest import TILE_BYTES, Buffers, Line, Reading, Step, Tile

COST = 64
"""Sorting an element takes about as long as reading so many bytes."""
MOST_BUCKETS = 8
"""Each reads the whole row."""
_TABLE_BYTES = 2 * 8 * MOST_BUCKETS
SAMPLE = 1024
SHORTEST_SPLIT = 8 * SAMPLE


@dataclass(frozen=True)
class Sort(Ranked):
    is_split: bool

    @property
    def is_packed(self) -> bool:
        return self.has_indices

    @property
    def sorts_in_result(self) -> bool:
        fits = self.reading.results[-1].itemsize == self.entry_type.itemsize
        return fits and self.reading.result_step is Step.NEXT

    def build(self, task: Task) -> None:
        code, tile = task.code, task.tile(self.reading, details=2)
        bits, slot_bytes = tile.details
        least, most = (code.constant(x, self.rank_type) for x in dtypes.limits(self.rank_type))
        owner = task.number // tile.chunks if self.is_split else task.worker
        slot = task.scratch + owner * slot_bytes
        for line in tile.each_line():
            in_result = (tile.results[-1] + line.position).address
            entries = Span(
                in_result if self.sorts_in_result else slot + _TABLE_BYTES, self.entry_type
            )
            low, high, start, stop = least, most, code.constant(0), tile.length
            if self.is_split:
                low, high, start, stop = self._bucket(task, tile, line, Span(slot))
            count, own = code.variable(0), entries + start
            has_odd_keys = self.collect(
                line, (code.constant(0), tile.length), (low, high), own, count, stop - start, bits
            )
            if self.is_packed:
                self.sort_packed(line, own, count.get(), bits)
                self.write_packed(tile, line, own, start, count.get(), bits)
                continue
            sort(own, count.get())
            if self.order.dtype in dtypes.FLOAT:
                with code.when(has_odd_keys):
                    self._restore_ties(tile, line, own, count.get())
            for j, width in code.sweep(0, count.get(), self.width):
                keys = self.unsigned(own.vector(j, width))
                line.write(tile.results[0], start + j, apply(self.order.element, keys))

    def _bucket(self, task: Task, tile: Tile, line: Line, table: Span) -> list[Register]:
        """Its least and greatest rank, and its start and stop in the result."""
        code, (least, most) = task.code, dtypes.limits(self.rank_type)
        floors, starts = table, table + MOST_BUCKETS
        with code.when(task.phase.equals(0)):
            floor, below = code.variable(least), code.variable(0)
            with code.when(tile.chunk > 0):
                sample = Span(code.on_stack(SAMPLE), self.rank_type)
                with code.loop(0, SAMPLE) as i:
                    sample[i] = self.rank(line.element(spread_evenly(i, tile.length)))
                sort(sample, code.constant(SAMPLE))
                chosen = sample[tile.chunk * SAMPLE // tile.chunks].max(least + 1)
                for i, width in code.sweep(0, tile.length, 16):
                    is_below = self.rank(line.element(i, width)) < chosen
                    below.set(below.get() + is_below.mask().intrinsic("ctpop"))
                floor.set(chosen.cast(i64))
            floors[tile.chunk], starts[tile.chunk] = floor.get(), below.get()
            code.leave()
        start = code.variable(0)
        with code.loop(0, tile.chunk + 1) as earlier:  # No overlap, even if the array is changing.
            start.set(start.get().max(starts[earlier]))
        after = (tile.chunk + 1) % tile.chunks
        high = after.equals(0).select(most, floors[after] - 1)
        stop = after.equals(0).select(tile.length, starts[after].max(start.get()))
        return [*(x.cast(self.rank_type) for x in (floors[tile.chunk], high)), start.get(), stop]

    def _restore_ties(self, tile: Tile, line: Line, keys: Span, count: Register) -> None:
        """Keys tell the zeros apart, and the NaNs. Where they differ, they are collected again."""
        code = tile.code
        zero, nan = (self.rank(code.constant(x, self.order.dtype)) for x in (0, np.nan))

        def rank_at(j: Register) -> Register:
            return self.signed(apply(self.order.rank, self.unsigned(keys[j])))

        with code.loop(0, 2) as which:
            tie = which.equals(0).select(zero, nan)
            first = code.first_where(0, count, lambda j: rank_at(j) >= tie)
            with code.when(first < count), code.when(rank_at(first).equals(tie)):
                end = code.first_where(first, count, lambda j: rank_at(j) > tie)
                with code.when(keys[first].differs(keys[end - 1])):
                    whole, found = (code.constant(0), tile.length), code.variable(0)
                    self.collect(line, whole, (tie, tie), keys + first, found, end - first, count)


def plan(kernel_op: Op, buffers: Buffers) -> Launch:
    body = kernel_op.attrs["body"]
    op = body.ops[-1]
    x = op.operands[0]
    nest = Lines.of(op, [x], buffers).along()
    length, cost = nest.along.size, int(x.type.size) * COST
    workers = workers_for(cost)
    nest.cut(TILE_BYTES // COST, keep_rows_whole=True)
    if nest.lines % workers and nest.lines < 2 * workers and length >= SHORTEST_SPLIT:
        nest.chunks = min(workers, MOST_BUCKETS)
    kernel = Sort(
        Reading.of([nest], body.results),
        order_for(op),
        has_values=op.results[0] in body.results,
        has_indices=body.results[-1] is not op.results[0],
        is_split=nest.chunks > 1,
    )
    slot_bytes = _TABLE_BYTES + (
        0 if kernel.sorts_in_result else length * kernel.entry_type.itemsize
    )
    nest.details = position_bits(length), slot_bytes
    slots = nest.lines if kernel.is_split else min(workers, nest.tiles)
    tasks = nest.tiles, nest.tiles * kernel.is_split
    return launch(kernel, [nest], cost, slots * slot_bytes, tasks)
