"""kth, top_k and sort along a short axis: a sorting network, with one row in each lane.

The network is a table in the plan, so one kernel serves every length.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.ir.dtypes import i32
from edgewise.ir.keys import Order, storage
from edgewise.lowering.native.builder import Register, Span
from edgewise.lowering.native.elementwise import apply
from edgewise.lowering.native.entries import order_for
from edgewise.lowering.native.launch import Kernel, Launch, Task, launch
from edgewise.lowering.native.lines import Lines
from edgewise.lowering.native.nest import CHUNK_MULTIPLE, TILE_BYTES, Buffers, Reading, Tile

WIDTH = 16
LONGEST = 64


def comparators(length: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort. Those that would reach past the end are left out."""
    for level in range((length - 1).bit_length()):
        run = 1 << level
        for gap in (run >> shift for shift in range(level + 1)):
            for start in range(gap % run, length - gap, 2 * gap):
                for i in range(start, min(start + gap, length - gap)):
                    if i // (2 * run) == (i + gap) // (2 * run):
                        yield i, i + gap


@dataclass(frozen=True)
class Network(Kernel):
    order: Order
    has_values: bool
    has_indices: bool
    width: int

    def build(self, task: Task) -> None:
        code, tile, width = task.code, task.tile(self.reading, details=2), self.width
        count, steps = tile.details
        dtype = storage(self.order.dtype)
        words = -(-LONGEST * width * dtype.itemsize // 8)
        keys, ranks = (Span(code.on_stack(words), dtype) for _ in range(2))
        with code.loop(tile.start, tile.stop, width) as start:
            i = start.min(tile.stop - width)  # The last vector moves back to fit.
            with code.loop(0, tile.rows) as j:
                keys[j * width] = key = apply(
                    self.order.key, tile.line(j, root=0).element(i, width)
                )
                ranks[j * width] = apply(self.order.rank, key)
            with code.loop(0, steps * 2, 2) as step:
                first, second = task.table[step], task.table[step + 1]
                a, b = ranks.vector(first, width), ranks.vector(second, width)
                ranks[first], ranks[second] = a.min(b), a.max(b)
            with code.loop(0, count) as j:
                has_places = len(self.reading.formula.roots) > 1
                line = tile.line(j, root=int(has_places))
                place = line.element(i, width).max(0).min(tile.rows - 1) if has_places else j
                key, position = self._at(tile, keys, ranks, place.cast(i32).spread(width))
                if self.has_values:
                    line.write(tile.results[0], i, apply(self.order.element, key))
                if self.has_indices:
                    line.write(tile.results[-1], i, position.cast(dtypes.i64))

    def _at(
        self, tile: Tile, keys: Span, ranks: Span, place: Register
    ) -> tuple[Register, Register]:
        code, width = tile.code, self.width
        found = code.variable(ranks.vector(place.lane(0).cast(dtypes.i64) * width, width))
        with (
            code.when(place.differs(place.lane(0)).mask().differs(0)),
            code.loop(0, tile.rows) as j,
        ):
            found.set(place.equals(j.cast(i32)).select(ranks.vector(j * width, width), found.get()))
        rank, position = found.get(), code.variable(place)
        is_tie = code.constant(self.has_indices, dtypes.bool_)
        for number in (0, np.nan) if self.order.dtype in dtypes.FLOAT else ():
            key = apply(self.order.key, code.constant(number, self.order.dtype))
            is_tie |= rank.equals(apply(self.order.rank, key)).mask().differs(0)
        with code.when(is_tie):  # The network is not stable: count along the elements that tie.
            next_place = code.variable(place * 0)
            with code.loop(0, tile.rows) as j:
                next_place.set(next_place.get() + (ranks.vector(j * width, width) < rank).cast(i32))
            with code.loop(0, tile.rows) as j:
                key = keys.vector(j * width, width)
                ties = apply(self.order.rank, key).equals(rank)
                is_meant = ties & next_place.get().equals(place)
                found.set(is_meant.select(key, found.get()))
                position.set(is_meant.select(j.cast(i32), position.get()))
                next_place.set(next_place.get() + ties.cast(i32))
        return found.get(), position.get()


def plan(kernel_op: Op, buffers: Buffers) -> Launch:
    body = kernel_op.attrs["body"]
    op = body.ops[-1]
    x, operands = op.operands[0], op.operands[: 1 + (op.kind is ops.kth)]
    nest = Lines.of(op, operands, buffers).across(WIDTH)
    rows, along = nest.rows, nest.along
    assert rows.size <= LONGEST, "the rows are kept on the stack"
    width, pairs = WIDTH if along.size >= WIDTH else 1, list(comparators(rows.size))
    each = (rows.size + len(pairs)) * max(x.dtype.itemsize, 4)
    nest.chunks = max(1, along.size // max(TILE_BYTES // each, 2 * CHUNK_MULTIPLE))
    nest.details = int(op.results[0].shape[op.attrs["axis"]]), len(pairs)
    kernel = Network(
        Reading.of([nest], body.results),
        order_for(op),
        has_values=op.results[0] in body.results,
        has_indices=body.results[-1] is not op.results[0],
        width=width,
    )
    table = [place * width for pair in pairs for place in pair]
    return launch(kernel, [nest], int(x.type.size) // rows.size * each, table=table)
