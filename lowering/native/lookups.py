"""Reading a table at places that are data: gathers, and binary searches."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from edgewise.ir.core import Op
from edgewise.ir.dtypes import DType, i64
from edgewise.ir.formulas import Formula
from edgewise.ir.ops.rules import pick, without
from edgewise.ir.strides import Strided, dense_strides
from edgewise.lowering.native.builder import Span
from edgewise.lowering.native.launch import Kernel, Launch, Task, launch
from edgewise.lowering.native.maps import WIDTH, map_line, map_nest
from edgewise.lowering.native.nest import (
    CACHE_LINE,
    TILE_BYTES,
    Buffers,
    Line,
    Nest,
    Reading,
    axes_of,
    merged,
    split_last,
)

SEARCHES_AT_ONCE = 8
_STEP_COST = 16
"""A lookup, or a step of a search, takes about as long as reading so many bytes."""


@dataclass(frozen=True)
class Gather(Kernel):
    """The table's rows are one byte apart, so that an offset can name one."""

    index_type: DType
    indexed: int

    def build(self, task: Task) -> None:
        code, tile = task.code, task.tile(self.reading, details=3 * self.indexed)
        with code.loop(tile.first_row, tile.end_row) as row:
            offset = code.constant(0)
            for buffer, size, stride in zip(*(tile.details[i::3] for i in range(3)), strict=True):
                index = Span(task.buffers[buffer], self.index_type)[row].cast(i64)
                offset += index.max(0).min(size - 1) * stride
            map_line(tile, Line(tile, tile.starts([offset, row])))


@dataclass(frozen=True)
class Take(Kernel):
    """A gather of single elements. The formula gives its indices."""

    def build(self, task: Task) -> None:
        code, (dtype,) = task.code, self.reading.results
        tile = task.tile(self.reading, details=3 + 2 * len(self.reading.formula.roots))
        table, sizes, strides = (
            tile.address(*tile.details[:3]),
            tile.details[3::2],
            tile.details[4::2],
        )
        for line in tile.each_line():
            for i, width in code.sweep(tile.start, tile.stop, WIDTH):
                line.prefetch(i, width)
                addresses = table
                for index, size, stride in zip(
                    line.evaluate(i, width), sizes, strides, strict=True
                ):
                    addresses += index.cast(i64).max(0).min(size - 1) * stride
                found = [code.load(addresses.lane(n), dtype) for n in range(width)]
                line.write(tile.results[0], i, code.vector(found))


@dataclass(frozen=True)
class Search(Kernel):
    """Of integers. Several take their steps together, so that their loads overlap."""

    side: str

    def build(self, task: Task) -> None:
        code, tile = task.code, task.tile(self.reading, details=2)
        table = Span(task.buffers[tile.details[0]], self.reading.formula.roots[0].dtype)
        for line in tile.each_line():
            for i, width in code.sweep(tile.start, tile.stop, SEARCHES_AT_ONCE):
                keys, span = line.element(i, width), code.variable(tile.details[1] + 1)
                lanes = [(keys.lane(n), code.variable(0)) for n in range(width)]
                with code.while_(lambda: span.get() > 1):  # noqa: B023
                    half = span.get() >> 1
                    for key, low in lanes:
                        entry = (table + (half - 1))[low.get()]
                        is_passed = entry < key if self.side == "left" else entry <= key
                        low.set(is_passed.select(low.get() + half, low.get(), is_random=True))
                    span.set(span.get() - half)
                for n, (_, low) in enumerate(lanes):
                    line.write(tile.results[0], i + n, low.get())


def plan_take(kernel_op: Op, buffers: Buffers) -> Launch:
    op = kernel_op.attrs["body"].ops[-1]
    table, nest = (
        buffers.input(op.operands[0]),
        map_nest(Formula(op.operands[1:]), buffers, buffers.results),
    )
    sizes, strides, offset = table.layout
    nest.cut(TILE_BYTES // _STEP_COST)
    nest.details = (
        table.buffer,
        table.is_lent,
        offset,
        *itertools.chain(*zip(sizes, strides, strict=True)),
    )
    return launch(
        Take(Reading.of([nest], op.results)), [nest], int(op.result.type.size) * _STEP_COST
    )


def plan_gather(kernel_op: Op, buffers: Buffers) -> Launch:
    (result,) = kernel_op.attrs["body"].results
    formula = Formula([result])
    op = formula.leaves[0].op
    assert op, "the formula starts from the gather"
    table, *indices = op.operands
    source, count = buffers.input(table), int(indices[0].type.size)
    sizes, strides, offset = source.layout
    shape = (count, *without(table.type.static_shape, op.axes))
    inputs = [source._replace(layout=Strided(shape, (1, *without(strides, op.axes)), offset))]
    rows, *others = axes_of(inputs, shape, dense_strides(shape))
    outer, along = split_last(merged(others, -1), inputs)
    nest = Nest(formula, inputs, buffers.results, outer, rows, along)
    each = result.dtype.itemsize + table.dtype.itemsize + CACHE_LINE // along.size
    nest.cut(TILE_BYTES // each)
    numbers = (buffers.input(index).buffer for index in indices)
    triples = zip(numbers, pick(sizes, op.axes), pick(strides, op.axes), strict=True)
    nest.details = [number for triple in triples for number in triple]
    kernel = Gather(Reading.of([nest], [result]), indices[0].dtype, len(indices))
    return launch(kernel, [nest], int(result.type.size) * each)


def plan_search(kernel_op: Op, buffers: Buffers) -> Launch:
    op = kernel_op.attrs["body"].ops[-1]
    table, keys = op.operands
    nest, size = map_nest(Formula([keys]), buffers, buffers.results), int(table.type.size)
    each = _STEP_COST * size.bit_length()
    nest.cut(max(TILE_BYTES // each, 1))
    nest.details = buffers.input(table).buffer, size
    kernel = Search(Reading.of([nest], op.results), op.attrs["side"])
    return launch(kernel, [nest], int(keys.type.size) * each)
