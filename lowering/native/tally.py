"""A scatter of single elements, as in a histogram.

Each part of the updates goes into tables of its own, and the second phase joins those. How many
there are depends on the sizes alone, and so a sum does not depend on the threads.
"""

from __future__ import annotations

from dataclasses import dataclass

from edgewise.ir.core import Op
from edgewise.ir.dtypes import f64, i64, u64
from edgewise.lowering.native.accumulator import WIDTH, Accumulator, compensated, two_sum
from edgewise.lowering.native.builder import Register, Span
from edgewise.lowering.native.launch import Kernel, Launch, Task, launch
from edgewise.lowering.native.lines import Lines
from edgewise.lowering.native.nest import TILE_BYTES, Buffers, Reading

COST = 16
"""An update takes about as long as reading so many bytes."""
MOST_PARTS = 32
UPDATES_PER_BIN = 8
"""With fewer in a part, its table would cost more than they do."""
SMALL_TABLE = 1024
BLOCK_PER_BIN = 64
"""So many updates of float64 for each bin of a small table are added in turn."""
COPIES = 4
"""Neighbouring updates go to several copies of a small table, so that none waits for the last."""


@dataclass(frozen=True)
class Tally(Kernel):
    accumulator: Accumulator
    in_blocks: bool
    """For sums of float64, which no wider type can hold."""

    def build(self, task: Task) -> None:
        code, tile, add = task.code, task.tile(self.reading, details=3), self.accumulator
        before, size, copies = tile.details
        old, stride = Span(task.buffers[before], add.dtype), size + 1  # One more, for the dropped.
        tables = Span(task.scratch, add.type)
        with code.when(task.phase.equals(1)):
            for i, width in code.sweep(*tile.part_of(size), WIDTH):
                total = code.variable(add.enter(old.vector(i, width)))
                with code.loop(0, tile.chunks * copies) as table:
                    total.set(add.join(total.get(), tables.vector(table * stride + i, width)))
                tile.results[0][i] = add.leave(total.get())
            code.leave()
        own = tables + tile.chunk * copies * stride
        line, copy = tile.line(tile.first_row), (code.iota(WIDTH) & copies - 1) * stride
        bins = copies * stride

        def clear(table: Span) -> None:
            for i, width in code.sweep(0, bins, WIDTH):
                table[i] = add.nothing(code, width)

        def count(table: Span, start: Register, stop: Register) -> None:
            for i, width in code.sweep(start, stop, WIDTH):
                line.prefetch(i, width)
                updates, index = line.evaluate(i, width)
                index = index.cast(i64).bitcast(u64).min(size.bitcast(u64)).bitcast(i64)
                self._update(table, index + copy if width > 1 else index, add.enter(updates))

        clear(own)
        if not self.in_blocks:
            return count(own, tile.start, tile.stop)
        recent = tables + (tile.chunks + tile.chunk * 2) * bins
        lost, block = recent + bins, stride * BLOCK_PER_BIN
        clear(lost)
        with code.loop(tile.start, tile.stop, block) as first:
            clear(recent)
            count(recent, first, (first + block).min(tile.stop))
            for i, width in code.sweep(0, bins, WIDTH):
                own[i], error = two_sum(own.vector(i, width), recent.vector(i, width))
                lost[i] = lost.vector(i, width) + error
        for i, width in code.sweep(0, bins, WIDTH):
            own[i] = compensated(own.vector(i, width), lost.vector(i, width))

    def _update(self, table: Span, index: Register, terms: Register) -> None:
        for lane in range(index.width):
            at = index.lane(lane)
            table[at] = self.accumulator.join(table[at], terms.lane(lane))


@dataclass(frozen=True)
class Put(Kernel):
    """One task sets them in turn, so the last wins."""

    def build(self, task: Task) -> None:
        code, tile = task.code, task.tile(self.reading, details=2)
        (result,), size, nowhere = tile.results, tile.details[1], code.on_stack(1)
        old, line = Span(task.buffers[tile.details[0]], result.dtype), tile.line(tile.first_row)
        for i, width in code.sweep(0, size, WIDTH):
            result[i] = old.vector(i, width)
        for i, width in code.sweep(tile.start, tile.stop, WIDTH):
            line.prefetch(i, width)
            updates, index = line.evaluate(i, width)
            is_inside = index.cast(i64).bitcast(u64) < size.bitcast(u64)
            addresses = is_inside.select((result + index.cast(i64)).address, nowhere)
            for lane in range(width):
                code.store(addresses.lane(lane), updates.lane(lane))


def plan(kernel_op: Op, buffers: Buffers) -> Launch:
    op = kernel_op.attrs["body"].ops[-1]
    table, *operands = op.operands
    nest, size = Lines.of(op, operands, buffers).along(), int(table.type.size)
    reading, cost = Reading.of([nest], op.results), nest.along.size * COST
    nest.details = buffers.input(table).buffer, size
    if op.attrs["combine"] == "set":
        return launch(Put(reading), [nest], cost)
    add, shortest = (
        Accumulator(op.attrs["combine"], table.dtype),
        max(UPDATES_PER_BIN * size, TILE_BYTES // COST),
    )
    nest.chunks = max(1, min(MOST_PARTS, nest.along.size // shortest))
    nest.details += (copies := COPIES if size <= SMALL_TABLE else 1,)
    in_blocks = (add.combine, add.dtype) == ("add", f64) and size <= SMALL_TABLE
    scratch_bytes = (3 if in_blocks else 1) * nest.chunks * copies * (size + 1) * add.type.itemsize
    kernel = Tally(reading, add, in_blocks)
    return launch(kernel, [nest], cost, scratch_bytes, (nest.tiles, nest.tiles))
