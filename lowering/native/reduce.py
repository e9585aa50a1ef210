"""argmax, argmin, max and min: one pass that keeps the best integer key."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from edgewise.ir import ops
from edgewise.ir.core import Op
from edgewise.ir.dtypes import i32, i64
from edgewise.ir.formulas import Formula
from edgewise.ir.keys import Order, order_of, storage
from edgewise.ir.ops.rules import without
from edgewise.ir.strides import dense_strides
from edgewise.lowering.native.builder import Code, Register, Span, Variable
from edgewise.lowering.native.elementwise import apply
from edgewise.lowering.native.launch import Kernel, Launch, Task, launch, workers_for
from edgewise.lowering.native.nest import (
    CHUNK_MULTIPLE,
    TILE_BYTES,
    Buffers,
    Line,
    Nest,
    Reading,
    Step,
    Tile,
    axes_of,
    main_input,
    merged,
    split_last,
)

COLUMNS_AT_ONCE = 2048
ROOM = 2 * COLUMNS_AT_ONCE + CHUNK_MULTIPLE
"""The most that a chunk can have."""
_PARTIAL_BYTES = 16
_OWN_BYTES = ROOM * 12
"""Scratch space: a position and a key for each part's results, and for each thread's columns."""
FEWEST_TILES = 16
"""With fewer, columns are cut into parts too, each of at least FEWEST_ROWS."""
FEWEST_ROWS = 256


class Best(NamedTuple):
    key: Register
    position: Register


class _Kept:
    """A `Best` that a loop changes."""

    def __init__(self, initial: Best) -> None:
        self._parts = list(map(Variable, initial))

    def get(self) -> Best:
        return Best(*(part.get() for part in self._parts))

    def set(self, best: Best) -> None:
        for part, new in zip(self._parts, best, strict=True):
            part.set(new)


@dataclass(frozen=True)
class _Extreme(Kernel):
    """Where the axis is cut into parts, each leaves its best, and the second phase merges those."""

    order: Order
    has_value: bool
    has_index: bool
    merged: bool
    width: int

    def key(self, x: Register) -> Register:
        return apply(self.order.key if self.has_value else self.order.rank_of, x)

    def rank(self, key: Register) -> Register:
        return apply(self.order.rank, key) if self.has_value else key

    def better(self, first: Best, later: Best) -> Best:
        wins = self.rank(later.key) > self.rank(first.key)
        key = first.key.max(later.key) if self.merged else wins.select(later.key, first.key)
        return Best(key, wins.select(later.position, first.position))

    def results(self, best: Best) -> Iterator[Register]:
        if self.has_value:
            yield apply(self.order.element, best.key)
        if self.has_index:
            yield best.position.cast(self.reading.results[-1])

    def build(self, task: Task) -> None:
        code, tile = task.code, task.tile(self.reading, details=2)
        count, parts = tile.details
        positions = Span(task.scratch)
        keys = Span(task.scratch + parts * count * 8, storage(self.order.dtype))
        with code.when(task.phase.equals(1)):
            with code.loop(0, count) as i:
                best = _Kept(Best(keys[i], positions[i]))
                with code.loop(i + count, parts * count, count) as j:
                    best.set(self.better(best.get(), Best(keys[j], positions[j])))
                for target, x in zip(tile.results, self.results(best.get()), strict=True):
                    target[i] = x
            code.leave()
        for line, i, part, found in self.search(task, tile):
            with code.either(parts > 1) as (partial, whole):
                with partial:
                    line.write(keys + part * count, i, found.key)
                    line.write(positions + part * count, i, found.position)
                with whole:
                    for target, x in zip(tile.results, self.results(found), strict=True):
                        line.write(target, i, x)

    @abstractmethod
    def search(self, task: Task, tile: Tile) -> Iterator[tuple[Line, Register, Register, Best]]:
        """Gives, inside its loops, a place in the results, the tile's part, and the best there."""

    def vectors(self, code: Code, start: Register, stop: Register) -> Iterator[Register]:
        """A loop over vectors. The last moves back to fit before `stop`: a repeat does no harm."""
        with code.loop(start, stop, self.width) as i:
            yield i.min(stop - self.width)


@dataclass(frozen=True)
class Rows(_Extreme):
    """Vectors lie along the reduced axis. Each lane keeps its best, and then they are compared."""

    def search(self, task: Task, tile: Tile) -> Iterator[tuple[Line, Register, Register, Best]]:
        code, width = task.code, self.width
        lanes = code.iota(width).cast(i32)
        for line in tile.each_line():
            best = _Kept(Best(self.key(line.element(tile.start, width)), lanes * 0))
            line.prefetch(tile.start, width)
            for i in self.vectors(code, tile.start + width, tile.stop):
                line.prefetch(i, width)
                here = Best(self.key(line.element(i, width)), (i - tile.start).cast(i32))
                best.set(self.better(best.get(), here))
            keys, positions = best.get()
            top = keys.across("max")
            is_best = self.rank(keys).equals(self.rank(top))
            positions = is_best.select(positions + lanes, 2**31 - 1)
            first = positions.across("min")
            if not self.merged:
                top = positions.equals(first).select(keys, self.order.worst).across("max")
            yield line, code.constant(0), tile.chunk, Best(top, first.cast(i64) + tile.start)


@dataclass(frozen=True)
class Columns(_Extreme):
    """Vectors lie across it, and each lane has a best of its own."""

    def search(self, task: Task, tile: Tile) -> Iterator[tuple[Line, Register, Register, Best]]:
        code, width, dtype = task.code, self.width, storage(self.order.dtype)
        count, parts = tile.details
        own = task.scratch + (parts > 1).select(parts * count * _PARTIAL_BYTES, 0)
        own += task.worker * _OWN_BYTES
        positions, keys = Span(own, i32), Span(own + ROOM * 4, dtype)
        worst = code.constant(self.order.worst, dtype, width)
        # The best so far stays in registers for so many rows, while the next as many are fetched.
        at_once = 2 if Step.ANY in self.reading.steps else 4
        with code.loop(tile.first_row, tile.end_row, at_once) as first:
            rows = [(first + n).min(tile.end_row - 1) for n in range(2 * at_once)]
            lines, slot = list(map(tile.line, rows)), code.variable(0)
            for i in self.vectors(code, tile.start, tile.stop):
                kept, at = _Kept(Best(worst, code.constant(0, i32, width))), slot.get()
                with code.when(first > tile.first_row):
                    kept.set(Best(keys.vector(at, width), positions.vector(at, width)))
                best = kept.get()
                for row, line, later in zip(rows, lines, lines[at_once:], strict=False):
                    later.prefetch(i, width, ahead=0)
                    here = Best(self.key(line.element(i, width)), (row - tile.first_row).cast(i32))
                    best = self.better(best, here)
                with code.either(first + at_once < tile.end_row) as (more, last):
                    with more:
                        keys[at] = best.key
                        if self.has_index:
                            positions[at] = best.position
                    with last:
                        position = best.position.cast(i64) + tile.first_row
                        yield lines[0], i, tile.block, Best(best.key, position)
                slot.set(at + width)


def reduction_nest(op: Op, buffers: Buffers, width: int) -> tuple[Nest, bool, int]:
    """Also whether the vectors go across the reduced axis, and the cost.

    They go along the axis with the shortest steps in memory, of those that fill one. The details
    are the number of results, and that of the parts into which the axis is cut.
    """
    (x,), (axis,) = op.operands, op.axes
    formula, shape = Formula([x]), x.type.static_shape
    inputs = list(map(buffers.input, formula.leaves))
    main, itemsize = main_input(inputs), max(leaf.dtype.itemsize for leaf in formula.leaves)
    kept = dense_strides(without(shape, [axis]))
    axes = axes_of(inputs, shape, (*kept[:axis], 0, *kept[axis:]))
    reduced = axes.pop(axis)
    others = merged(axes, main)

    long_enough = [a for a in (reduced, *others) if a.size >= width]
    along = min(long_enough, key=lambda a: abs(a.strides[main]) or math.inf, default=reduced)
    count, cost = math.prod(shape) // reduced.size, math.prod(shape) * itemsize
    if along is reduced:
        nest = Nest(formula, inputs, buffers.results, *split_last(others, inputs), along)
        nest.cut(TILE_BYTES // itemsize)
        if abs(nest.rows.strides[main]) < abs(along.strides[main]):
            # The rows are interleaved, so they are read together, while the chunk is cached.
            nest.chunks, nest.blocks = max(1, along.size // 2**12), -(-nest.rows.size // width)
        nest.details = count, nest.chunks
    else:
        nest = Nest(
            formula, inputs, buffers.results, [a for a in others if a is not along], reduced, along
        )
        nest.chunks = max(1, along.size // COLUMNS_AT_ONCE)
        wanted = min(FEWEST_TILES // nest.tiles, cost // TILE_BYTES, reduced.size // FEWEST_ROWS)
        nest.blocks = max(wanted, 1 + reduced.size // 2**30)
        nest.details = count, nest.blocks
    return nest, along is not reduced, cost


def plan(kernel_op: Op, buffers: Buffers) -> Launch:
    op = kernel_op.attrs["body"].ops[-1]
    values = (*op.operands, *Formula(op.operands).leaves)
    width = 32 if max(x.dtype.itemsize for x in values) <= 2 else 16
    nest, is_across, cost = reduction_nest(op, buffers, width)
    kernel = (Columns if is_across else Rows)(
        Reading.of([nest], op.results),
        order_of(op),
        has_value=op.kind not in (ops.argmax, ops.argmin),
        has_index=op.kind not in (ops.max_, ops.min_),
        merged=op.attrs.get("merged", True),
        width=width if nest.along.size >= width else 1,
    )
    count, parts = nest.details
    partial_bytes = parts * count * _PARTIAL_BYTES if parts > 1 else 0
    own_bytes = workers_for(cost) * _OWN_BYTES * is_across
    return launch(kernel, [nest], cost, partial_bytes + own_bytes, (nest.tiles, parts > 1))
