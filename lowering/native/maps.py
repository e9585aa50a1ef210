"""Elementwise work with several results, in one pass: on whole arrays, or on rows of tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dtypes import DType, i64
from edgewise.ir.formulas import Formula
from edgewise.ir.strides import dense_strides
from edgewise.lowering.native.builder import Register, Span
from edgewise.lowering.native.launch import Kernel, Launch, Task, launch, workers_for
from edgewise.lowering.native.nest import (
    CACHE_LINE,
    TILE_BYTES,
    Buffers,
    Line,
    Nest,
    Reading,
    Tile,
    axes_of,
    merged,
    split_last,
)

WIDTH = 16
ROWS_AHEAD = 8
_SCATTERED = 2
"""Rows here and there take so many times as long as their bytes would in a row."""
_MOST_PREFETCHED = 512
"""The processor follows a longer row by itself."""


def map_line(tile: Tile, line: Line) -> None:
    """All is read before anything is written, so a result may take an operand's place."""
    for i, width in tile.code.sweep(tile.start, tile.stop, WIDTH):
        line.prefetch(i, width)
        for target, x in zip(tile.results, line.evaluate(i, width), strict=True):
            line.write(target, i, x)


@dataclass(frozen=True)
class Map(Kernel):
    def build(self, task: Task) -> None:
        tile = task.tile(self.reading)
        for line in tile.each_line():
            map_line(tile, line)


@dataclass(frozen=True)
class Scatter(Kernel):
    """The results, and the leaves that are `gathered`, are at the row that an index names."""

    gathered: tuple[bool, ...]
    index_type: DType

    def build(self, task: Task) -> None:
        code, tile = task.code, task.tile(self.reading, details=2)
        indices, height = Span(task.buffers[tile.details[0]], self.index_type), tile.details[1]

        def starts(row: Register) -> list[Register]:
            index = indices[row].cast(i64)
            return tile.starts([index if is_at else row for is_at in (*self.gathered, True)])

        with code.loop(tile.first_row, tile.end_row) as row:
            ahead = starts((row + ROWS_AHEAD).min(tile.rows - 1))
            for start, x, is_at in zip(
                ahead, self.reading.formula.leaves, self.gathered, strict=False
            ):
                if is_at:
                    size = (tile.length * x.dtype.itemsize).min(_MOST_PREFETCHED)
                    with code.loop(start, start + size, CACHE_LINE) as address:
                        code.prefetch(address)
            index = indices[row].cast(i64)
            with code.when((index >= 0) & (index < height)):
                map_line(tile, Line(tile, starts(row)))


@dataclass(frozen=True)
class Accumulate(Kernel):
    """Adds each row where its index says. Blocks share out the table, and so keep the order."""

    index_type: DType

    def build(self, task: Task) -> None:
        code, tile = task.code, task.tile(self.reading, details=2)
        indices, height = Span(task.buffers[tile.details[0]], self.index_type), tile.details[1]
        first, end = (height * block // tile.blocks for block in (tile.block, tile.block + 1))
        with code.loop(0, tile.rows) as row:
            index = indices[row].cast(i64)
            with code.when((index >= first) & (index < end)):
                line = Line(tile, tile.starts([row, index]))
                sums = tile.results[0] + line.position
                for i, width in code.sweep(tile.start, tile.stop, WIDTH):
                    sums[i] = sums.vector(i, width) + line.element(i, width)


def _bytes_each(nest: Nest) -> int:
    formula = nest.formula
    read = (x for x, stride in zip(formula.leaves, nest.along.strides, strict=False) if stride)
    return sum(x.dtype.itemsize for x in (*read, *formula.roots))


def map_nest(formula: Formula, buffers: Buffers, results: Sequence[int]) -> Nest:
    inputs, shape = list(map(buffers.input, formula.leaves)), formula.roots[0].type.static_shape
    others, along = split_last(merged(axes_of(inputs, shape, dense_strides(shape)), -1), inputs)
    return Nest(formula, inputs, results, *split_last(others, inputs), along)


def plan_map(op: Op, buffers: Buffers) -> Launch:
    body, pieces = op.attrs["body"], op.attrs["pieces"]
    each, nests, cost = len(body.results) // pieces, [], 0
    for first in range(0, len(body.results), each):
        formula = Formula(body.results[first : first + each])
        nest = map_nest(formula, buffers, buffers.results[first : first + each])
        nest.cut(TILE_BYTES // _bytes_each(nest))
        nests.append(nest)
        cost += int(formula.roots[0].type.size) * _bytes_each(nest)
    assert len({repr(nest.formula) for nest in nests}) == 1, "the pieces share their code"
    return launch(Map(Reading.of(nests, formula.roots)), nests, cost)


def plan_scatter(op: Op, buffers: Buffers) -> Launch:
    body = op.attrs["body"]
    scatters = [x.op for x in body.results if x.op]
    table, updates, indices = scatters[0].operands
    formula = Formula([scatter.operands[1] for scatter in scatters])

    def source(leaf: Value) -> Value:
        return gather.operands[0] if (gather := leaf.made_by(ops.gather)) else leaf

    inputs = [buffers.input(source(leaf)) for leaf in formula.leaves]
    rows, *others = axes_of(
        inputs, updates.type.static_shape, dense_strides(table.type.static_shape)
    )
    outer, along = split_last(merged(others, -1), inputs)
    nest = Nest(formula, inputs, buffers.results, outer, rows, along)
    nest.cut(TILE_BYTES // _SCATTERED // _bytes_each(nest))
    nest.details = buffers.input(indices).buffer, int(table.shape[0])
    cost = int(updates.type.size) * _bytes_each(nest) * _SCATTERED
    reading = Reading.of([nest], body.results)
    if scatters[0].attrs["combine"] == "add":
        nest.blocks = workers_for(cost)
        return launch(Accumulate(reading, indices.dtype), [nest], cost)
    gathered = tuple(source(leaf) is not leaf for leaf in formula.leaves)
    return launch(Scatter(reading, gathered, indices.dtype), [nest], cost)
