"""Sums along an axis, running totals, and the totals of a row's segments."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from edgewise.ir.core import Op
from edgewise.ir.dtypes import i64
from edgewise.ir.segments import starts_of
from edgewise.lowering.native.accumulator import WIDTH, Accumulator
from edgewise.lowering.native.builder import Register, Span
from edgewise.lowering.native.launch import Kernel, Launch, Task, launch
from edgewise.lowering.native.lines import Lines
from edgewise.lowering.native.nest import TILE_BYTES, Buffers, Line, Reading, Tile
from edgewise.lowering.native.reduce import COLUMNS_AT_ONCE, ROOM, reduction_nest

ROWS_AT_ONCE = 4


@dataclass(frozen=True)
class _Adding(Kernel):
    accumulator: Accumulator

    def total(self, line: Line, start: Register, stop: Register) -> Register:
        def term(i: Register, width: int) -> Register:
            line.prefetch(i, width)
            return self.accumulator.enter(line.element(i, width))

        return self.accumulator.total(term, start, stop)

    def columns(self, tile: Tile) -> Span:
        """A total for each of the tile's columns, by its position in the row."""
        code, nothing = tile.code, self.accumulator.nothing(tile.code, WIDTH)
        totals = Span(code.on_stack(ROOM + WIDTH), nothing.dtype) + -tile.start
        with code.loop(tile.start, tile.stop, WIDTH) as i:
            totals[i] = nothing
        return totals


@dataclass(frozen=True)
class Sum(_Adding):
    """Where the axis is cut into parts, each leaves its totals, and the second phase adds those."""

    is_across: bool

    def build(self, task: Task) -> None:
        code, tile, add = task.code, task.tile(self.reading, details=2), self.accumulator
        (count, parts), partial = tile.details, Span(task.scratch, add.type)
        with code.when(task.phase.equals(1)):
            with code.loop(0, count) as i:

                def term(j: Register, width: int) -> Register:
                    return code.vector([partial[(j + n) * count + i] for n in range(width)])

                tile.results[0][i] = add.leave(add.total(term, code.constant(0), parts) + 0)
            code.leave()
        for line, i, part, total in self._across(tile) if self.is_across else self._along(tile):
            with code.either(parts > 1) as (some, whole):
                with some:
                    line.write(partial + part * count, i, total)
                with whole:
                    line.write(tile.results[0], i, add.leave(total + 0))  # A sum starts at +0.

    def _along(self, tile: Tile) -> Iterator[tuple[Line, Register, Register, Register]]:
        for line in tile.each_line():
            yield line, tile.code.constant(0), tile.chunk, self.total(line, tile.start, tile.stop)

    def _across(self, tile: Tile) -> Iterator[tuple[Line, Register, Register, Register]]:
        code, totals = tile.code, self.columns(tile)
        for row, at_once in code.sweep(tile.first_row, tile.end_row, ROWS_AT_ONCE):
            lines = [tile.line(row + n) for n in range(at_once)]
            later = [tile.line((row + at_once + n).min(tile.rows - 1)) for n in range(at_once)]
            for i, width in code.sweep(tile.start, tile.stop, WIDTH):
                total = totals.vector(i, width)
                for line, ahead in zip(lines, later, strict=True):
                    ahead.prefetch(i, width, ahead=0)
                    total += self.accumulator.enter(line.element(i, width))
                totals[i] = total
        for i, width in code.sweep(tile.start, tile.stop, WIDTH):
            yield tile.line(tile.first_row), i, tile.block, totals.vector(i, width)


@dataclass(frozen=True)
class Scan(_Adding):
    """It takes the elements in turn, so a sum of terms >= 0 never falls."""

    is_across: bool

    def build(self, task: Task) -> None:
        code, tile, add = task.code, task.tile(self.reading), self.accumulator
        totals = self.columns(tile) if self.is_across else None
        for line in tile.each_line():
            total = code.variable(add.nothing(code))
            for i, width in code.sweep(tile.start, tile.stop, WIDTH):
                terms = add.enter(line.element(i, width))
                if totals:
                    totals[i] = found = add.join(totals.vector(i, width), terms)
                else:
                    lanes = [total.get()]
                    for lane in range(width):
                        lanes.append(add.join(lanes[-1], terms.lane(lane)))
                    total.set(lanes[-1])
                    found = code.vector(lanes[1:])
                line.write(tile.results[0], i, add.leave(found))


@dataclass(frozen=True)
class Segments(_Adding):
    """Each runs from its start to the next one's. Chunks share out the segments."""

    def build(self, task: Task) -> None:
        code, tile = task.code, task.tile(self.reading, details=2)
        starts, count = Span(task.buffers[tile.details[0]], i64), tile.details[1]
        for line in tile.each_line():
            with code.loop(*tile.part_of(count, 1)) as j:
                following = starts[(j + 1).min(count - 1)]
                stop = (j + 1 < count).select(following, tile.length).max(0).min(tile.length)
                total = self.total(line, starts[j].max(0).min(stop), stop)
                line.write(tile.results[0], j, self.accumulator.leave(total))


def plan_sum(kernel_op: Op, buffers: Buffers) -> Launch:
    op = kernel_op.attrs["body"].ops[-1]
    nest, is_across, cost = reduction_nest(op, buffers, WIDTH)
    (count, parts), add = nest.details, Accumulator("add", op.result.dtype)
    kernel = Sum(Reading.of([nest], op.results), add, is_across)
    scratch_bytes = parts * count * add.type.itemsize * (parts > 1)
    return launch(kernel, [nest], cost, scratch_bytes, (nest.tiles, parts > 1))


def plan_scan(kernel_op: Op, buffers: Buffers) -> Launch:
    """Vectors go across the axis if another has shorter steps in memory."""
    op = kernel_op.attrs["body"].ops[-1]
    lines, each = Lines.of(op, op.operands, buffers), 2 * max(op.result.dtype.itemsize, 4)
    nest = lines.across(2)
    if is_across := nest.along.size > 1 and lines.is_nearer(nest.along):
        nest.chunks = max(1, nest.along.size // COLUMNS_AT_ONCE, min(2, nest.along.size // 256))
    else:
        nest = lines.along()
        nest.cut(TILE_BYTES // each, keep_rows_whole=True)
    kernel = Scan(
        Reading.of([nest], op.results),
        Accumulator(op.attrs.get("combine", "add"), op.result.dtype),
        is_across,
    )
    return launch(kernel, [nest], int(op.result.type.size) * each)


def plan_segments(kernel_op: Op, buffers: Buffers) -> Launch:
    body = kernel_op.attrs["body"]
    op = body.ops[-1]
    starts = starts_of(op)
    assert starts
    terms, count = op.operands[1], int(starts.type.size)
    nest = Lines.of(op, [terms], buffers).along()
    along = nest.along
    row_cost = along.size * terms.dtype.itemsize + count * 64
    nest.cut(max(1, TILE_BYTES * along.size // row_cost))
    nest.chunks, nest.details = min(nest.chunks, count), (buffers.input(starts).buffer, count)
    kernel = Segments(Reading.of([nest], op.results), Accumulator(op.attrs["combine"], terms.dtype))
    return launch(kernel, [nest], nest.lines * row_cost)
