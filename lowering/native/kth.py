"""kth, a row at a time. Where each row is the one before moved on by one, it is kept sorted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.core import Op
from edgewise.ir.formulas import Formula
from edgewise.lowering.native import quickselect
from edgewise.lowering.native.builder import Register, Span
from edgewise.lowering.native.elementwise import apply
from edgewise.lowering.native.entries import Ranked, order_for, position_bits
from edgewise.lowering.native.integer_sort import sort
from edgewise.lowering.native.launch import Launch, Task, launch, workers_for
from edgewise.lowering.native.lines import Lines
from edgewise.lowering.native.nest import TILE_BYTES, Buffers, Line, Reading, Tile
from edgewise.lowering.native.quickselect import Quickselect

COST = 16
"""A pass takes about as long for an element as reading so many bytes."""
FEWEST_WINDOWS = 64
"""A tile's first window is sorted afresh."""


@dataclass(frozen=True)
class Kth(Ranked):
    is_sliding: bool

    @property
    def is_packed(self) -> bool:
        return False

    def build(self, task: Task) -> None:
        code, tile = task.code, task.tile(self.reading, details=4)
        bits, count, few, slot_bytes = tile.details
        places, last = Span(task.scratch + task.worker * slot_bytes), tile.length - 1
        held = Quickselect(Span((places + count).address, self.rank_type), tile.length, few)
        leaving = code.variable(code.constant(0, self.rank_type))
        with code.loop(tile.first_row, tile.end_row) as row:
            line, wanted = tile.line(row, root=0), tile.line(row, root=1)

            def read(i: Register, width: int) -> Register:
                line.prefetch(i, width)
                return self.rank(line.element(i, width))

            if self.is_sliding:
                with code.when(~held.is_empty()):
                    held.slide(leaving.get(), read(last, 1))
                leaving.set(read(code.constant(0), 1))
            else:
                held.forget()
            with code.loop(0, count) as j:  # In order, so that neighbours follow each other.
                places[j] = wanted.element(j).max(0).min(last) << bits | j
            sort(places, count)
            with code.loop(*tile.part_of(count, 2)) as j:
                place, slot = places[j] >> bits, places[j] & (code.constant(1) << bits) - 1
                self._answer(tile, line, held, read, place, slot)

    def _answer(
        self,
        tile: Tile,
        line: Line,
        held: Quickselect,
        read: quickselect.Reader,
        place: Register,
        slot: Register,
    ) -> None:
        code, rank = tile.code, tile.code.variable(held.greatest.get())
        is_seen = place.equals(tile.length - 1) & ~held.is_empty() & ~self._is_tie(rank.get())
        with code.when(~is_seen | self.is_sliding):
            rank.set(held.at(read, place))
        with code.either(self._is_tie(rank.get())) as (tie, plain):
            with tie:
                position = self._nth(tile, read, rank.get(), place - held.count_below(rank.get()))
                if self.has_values:
                    line.write(tile.results[0], slot, line.element(position))
                if self.has_indices:
                    line.write(tile.results[-1], slot, position)
            with plain:
                if self.has_values:
                    value = apply(self.order.element, self.unsigned(rank.get()))
                    line.write(tile.results[0], slot, value)

    def _is_tie(self, rank: Register) -> Register:
        """Whether it matters which of the elements with this rank is meant."""
        code = rank.code
        if self.has_indices or self.order.dtype not in dtypes.FLOAT:
            return code.constant(self.has_indices, dtypes.bool_)
        zero, nan = (self.rank(code.constant(x, self.order.dtype)) for x in (0, np.nan))
        return rank.equals(zero) | rank.equals(nan)

    def _nth(self, tile: Tile, read: quickselect.Reader, rank: Register, n: Register) -> Register:
        """The position of the element with this rank that has n such before it."""
        code = tile.code
        i, left = code.variable(0), code.variable(n)
        for width in (self.width, 1):
            goes_on = code.variable(i.get() + width < tile.length)
            with code.while_(goes_on.get):
                here = read(i.get(), width).equals(rank).mask().intrinsic("ctpop")
                is_passed = here <= left.get()
                with code.when(is_passed):
                    left.set(left.get() - here)
                    i.set(i.get() + width)
                goes_on.set(is_passed & (i.get() + width < tile.length))
        return i.get()


def plan(kernel_op: Op, buffers: Buffers) -> Launch:
    body = kernel_op.attrs["body"]
    op = body.ops[-1]
    x, places = op.operands
    lines = Lines.of(op, op.operands, buffers)
    nest = lines.along(sliding := lines.sliding(len(Formula([x]).leaves)))
    length, count = nest.along.size, int(places.shape[op.attrs["axis"]])
    passes = max(1, count // 2)
    cost = int(x.type.size) * (x.dtype.itemsize if sliding else passes * COST)
    workers, per_tile = workers_for(cost), TILE_BYTES * int(x.type.size) // cost
    nest.cut(max(per_tile, length * FEWEST_WINDOWS if sliding else 1), keep_rows_whole=True)
    is_sorted_whole = sliding or length <= passes * quickselect.FEW
    if nest.lines < workers and not is_sorted_whole:
        nest.chunks = min(workers, passes)
    kernel = Kth(
        Reading.of([nest], body.results),
        order_for(op),
        has_values=op.results[0] in body.results,
        has_indices=op.results[1] in body.results,
        is_sliding=sliding is not None,
    )
    slot_bytes = 8 * count + quickselect.scratch_bytes(length, kernel.rank_type)
    few = length if is_sorted_whole else quickselect.FEW
    nest.details = position_bits(count), count, few, slot_bytes
    return launch(kernel, [nest], cost, min(workers, nest.tiles) * slot_bytes)
