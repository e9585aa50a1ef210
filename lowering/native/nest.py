"""The loops around a kernel's work, as run-time numbers.

A *nest* has any number of outer axes, then *rows*, then an axis along which vectors are loaded.
Its rows are cut into *blocks*, and each row into *chunks*. One block of one chunk is a *tile*, the
work of one task. `Nest` writes those numbers into the plan, and `Tile` builds the code that reads
them.
"""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dtypes import DType
from edgewise.ir.formulas import Formula
from edgewise.ir.strides import Strided, Strides, place_of
from edgewise.lowering.native.builder import Code, Operand, Register, Span
from edgewise.lowering.native.elementwise import evaluate

TILE_BYTES = 2**18
"""Enough that taking a task costs little, and little enough that threads finish together."""
CACHE_LINE = 64
CHUNK_MULTIPLE = 64
"""Chunks start at multiples of this, so that threads share no line of the cache."""


class Step(enum.Enum):
    """How far apart an array's elements are along the vectors. This much is compiled in."""

    NONE = enum.auto()
    NEXT = enum.auto()
    BACK = enum.auto()
    ANY = enum.auto()

    @staticmethod
    def of(strides: Iterable[int], itemsize: int) -> Step:
        first, *others = set(strides)
        known = {0: Step.NONE, itemsize: Step.NEXT, -itemsize: Step.BACK}
        return Step.ANY if others else known.get(first, Step.ANY)


class Axis(NamedTuple):
    size: int
    strides: Strides
    """Each input's, in bytes, and last the results', in elements."""


class Input(NamedTuple):
    buffer: int
    is_lent: bool
    """Whether the buffer holds the array's address, and not the array."""
    layout: Strided


class Buffers:
    """A kernel's buffers are its plan, its operands, its results and its scratch space."""

    def __init__(self, op: Op, lent: Mapping[int, Strides]) -> None:
        params = op.attrs["body"].params
        self._numbers = {x: number for number, x in enumerate(params, 1)}
        self._lent = {params[i]: strides for i, strides in lent.items()}
        self.results = range(1 + len(params), 1 + len(params) + len(op.results))

    def input(self, leaf: Value) -> Input:
        source, layout = place_of(leaf, self._lent)
        assert layout, "a kernel's region holds no reshape that copies"
        return Input(self._numbers[source], source in self._lent, layout)


@dataclass
class Nest:
    formula: Formula
    inputs: Sequence[Input]
    results: Sequence[int]
    outer: Sequence[Axis]
    rows: Axis
    along: Axis
    blocks: int = 1
    chunks: int = 1
    details: Sequence[int] = ()
    """The family's own numbers."""

    @property
    def lines(self) -> int:
        return math.prod(axis.size for axis in self.outer) * self.rows.size

    @property
    def tiles(self) -> int:
        return self.lines // self.rows.size * self.blocks * self.chunks

    def cut(self, elements: int, keep_rows_whole: bool = False) -> None:
        """Into tiles of about so many elements."""
        self.chunks = 1 if keep_rows_whole else max(1, self.along.size // elements)
        per_block = max(1, elements * self.chunks // self.along.size)
        self.blocks = -(-self.rows.size // per_block)

    def words(self) -> Iterator[int]:
        yield from (self.blocks, self.chunks, len(self.outer), *self.details, *self.results)
        for number in self.formula.numbers:
            yield int(
                np.frombuffer(
                    np.asarray(ops.splat_value(number)).tobytes().ljust(8, b"\0"), np.int64
                )[0]
            )
        for x in self.inputs:
            yield from (x.buffer, x.is_lent, x.layout.offset)
        for axis in (self.along, self.rows, *reversed(self.outer)):
            yield from (axis.size, *axis.strides)


def axes_of(inputs: Sequence[Input], shape: Sequence[int], results: Strides) -> list[Axis]:
    strides = zip(*(x.layout.strides for x in inputs), results, strict=True)
    return list(itertools.starmap(Axis, zip(shape, strides, strict=True)))


def main_input(inputs: Sequence[Input]) -> int:
    """The one with the most elements, whose order in memory the loops follow."""
    return max(range(len(inputs)), key=lambda i: inputs[i].layout.extent)


def merged(axes: Iterable[Axis], main: int) -> list[Axis]:
    """As few axes as cover the same elements, the one with the longest steps first."""
    found: list[Axis] = []
    for axis in sorted(axes, key=lambda axis: -abs(axis.strides[main])):
        if found and found[-1].strides == tuple(axis.size * stride for stride in axis.strides):
            found[-1] = Axis(found[-1].size * axis.size, axis.strides)
        elif axis.size > 1:
            found.append(axis)
    return found


def split_last(axes: Sequence[Axis], inputs: Sequence[Input]) -> tuple[Sequence[Axis], Axis]:
    """The last is of size 1 if there are none."""
    return axes[:-1], axes[-1] if axes else Axis(1, (0,) * (len(inputs) + 1))


@dataclass(frozen=True)
class Reading:
    """What is compiled in of a nest: the formula, its leaves' steps, and the results' types."""

    formula: Formula
    steps: tuple[Step, ...]
    results: tuple[DType, ...]
    result_step: Step
    streamed: tuple[bool, ...]
    """The leaves that are not far smaller than the largest, and so stay in no cache."""

    @staticmethod
    def of(nests: Sequence[Nest], results: Iterable[Value]) -> Reading:
        formula = nests[0].formula
        sizes = [*(x.dtype.itemsize for x in formula.leaves), 1]
        strides = zip(*(nest.along.strides for nest in nests), strict=True)
        *steps, result_step = map(Step.of, strides, sizes)
        extents = [x.layout.extent for x in nests[0].inputs]
        streamed = tuple(2 * extent > max(extents) for extent in extents)
        return Reading(
            formula, tuple(steps), tuple(x.dtype for x in results), result_step, streamed
        )


class Tile:
    """The part of a nest that has this number."""

    def __init__(
        self, buffers: Span, nest: Span, number: Register, reading: Reading, details: int = 0
    ) -> None:
        self.code: Code = number.code
        self.reading, self._buffers = reading, buffers
        code, cursor = self.code, itertools.count()

        def read(count: int) -> list[Register]:
            return [nest[next(cursor)] for _ in range(count)]

        self.blocks, self.chunks, outer_rank, *self.details = read(3 + details)
        self.results = [Span(buffers[read(1)[0]], dtype) for dtype in reading.results]
        self.numbers = {
            x: code.load((nest + next(cursor)).address, x.dtype) for x in reading.formula.numbers
        }
        starts = [code.variable(self.address(*read(3))) for _ in reading.steps]
        starts.append(code.variable(0))
        self.length, *self.strides = read(1 + len(starts))
        self.rows, *self._row_strides = read(1 + len(starts))

        self.chunk, self.block = number % self.chunks, number // self.chunks % self.blocks
        left, outer = code.variable(number // self.chunks // self.blocks), nest + next(cursor)
        with code.loop(0, outer_rank) as axis:
            size, *strides = (outer[axis * (1 + len(starts)) + i] for i in range(1 + len(starts)))
            for start, stride in zip(starts, strides, strict=True):
                start.set(start.get() + left.get() % size * stride)
            left.set(left.get() // size)
        self._starts = [start.get() for start in starts]

        self.first_row, self.end_row = (
            self.rows * block // self.blocks for block in (self.block, self.block + 1)
        )
        self.start, self.stop = self.part_of(self.length)

    def address(self, buffer: Register, is_lent: Register, offset: Register) -> Register:
        """Where an input begins."""
        holder = is_lent.differs(0).select(self._buffers[buffer], (self._buffers + buffer).address)
        return self.code.load(holder) + offset

    def part_of(
        self, length: Register, multiple: int = CHUNK_MULTIPLE
    ) -> tuple[Register, Register]:
        """This chunk's share of so many things."""
        start, stop = (length * x // self.chunks & -multiple for x in (self.chunk, self.chunk + 1))
        return start, (self.chunk + 1).equals(self.chunks).select(length, stop)

    def starts(self, rows: Sequence[Register]) -> list[Register]:
        """Where each array's own row begins."""
        parts = zip(self._starts, rows, self._row_strides, strict=True)
        return [start + row * stride for start, row, stride in parts]

    def line(self, row: Register, root: int | None = None) -> Line:
        """With `root`, it reads only what that one of the formula's values needs."""
        return Line(self, self.starts([row] * len(self._starts)), root)

    def each_line(self) -> Iterator[Line]:
        with self.code.loop(self.first_row, self.end_row) as row:
            yield self.line(row)


class Line:
    """One row of a tile."""

    def __init__(self, tile: Tile, starts: Sequence[Register], root: int | None = None) -> None:
        self._tile, self._reading, whole = tile, tile.reading, tile.reading.formula
        self._formula = whole if root is None else Formula([whole.roots[root]])
        *self._starts, self.position = starts
        leaves = zip(whole.leaves, tile.reading.steps, self._starts, tile.strides, strict=False)
        self._leaves = [leaf for leaf in leaves if leaf[0] in self._formula.leaves]
        self._repeated = {
            x: tile.code.load(at, x.dtype) for x, step, at, _ in self._leaves if step is Step.NONE
        }

    def evaluate(self, i: Register, width: int = 1) -> list[Register]:
        """The formula's values from position i on."""
        code = self._tile.code

        def load(x: Value, step: Step, start: Register, stride: Register) -> Register:
            if step is Step.NEXT:
                return Span(start, x.dtype).vector(i, width)
            if step is Step.BACK:
                return Span(start, x.dtype).vector(-i - (width - 1), width).reversed()
            if step is Step.NONE:
                return self._repeated[x]
            first = start + i * stride
            return code.vector([code.load(first + stride * n, x.dtype) for n in range(width)])

        given = {leaf[0]: load(*leaf) for leaf in self._leaves}
        return evaluate(code, self._formula, given | self._tile.numbers, width)

    def prefetch(self, i: Register, width: int, ahead: int = 4096) -> None:
        """Asks for what lies so many bytes beyond this vector, in each large, contiguous array."""
        reading = self._reading
        leaves = zip(reading.formula.leaves, reading.steps, self._starts, strict=True)
        for x, step, start in itertools.compress(leaves, reading.streamed if width > 1 else ()):
            if sign := {Step.NEXT: 1, Step.BACK: -1}.get(step):
                for offset in range(ahead, ahead + width * x.dtype.itemsize, CACHE_LINE):
                    self._tile.code.prefetch(start + (i * x.dtype.itemsize + offset) * sign)

    def element(self, i: Register, width: int = 1) -> Register:
        return self.evaluate(i, width)[0]

    def write(self, target: Span, i: Operand, x: Register) -> None:
        """Into an array that is laid out as the results are, from position i on."""
        if self._reading.result_step is Step.NEXT:
            target[self.position + i] = x
            return
        stride = self._tile.strides[-1]
        for lane in range(x.width):
            target[self.position + stride * i + stride * lane] = x.lane(lane)
