"""An array while a loop's code is built: in memory, or as a way to compute any of its elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgewise.ir.dtypes import DType
from edgewise.ir.strides import Strided, dense_strides
from edgewise.lowering.native.builder import Code, Register
from edgewise.lowering.native.loops.slots import Slot

Number = int | Register


class Position(NamedTuple):
    """Along one axis, lane n is at `start + n * step`. The start may differ by lane too."""

    start: Number
    step: int = 0

    def lanes(self, code: Code, width: int) -> Register:
        (start,) = code.alike(self.start)
        return start + code.iota(width) * self.step if self.step and width > 1 else start


Index = Sequence[Position]


def combined(terms: Iterable[tuple[Position, int]], offset: int = 0) -> Position:
    """The sum of positions times factors."""
    total, step = None, 0
    for position, factor in terms:
        step += position.step * factor
        if isinstance(position.start, int):
            offset += position.start * factor
        elif factor:
            term = position.start if factor == 1 else position.start * factor
            total = term if total is None else total + term
    return Position(offset if total is None else total + offset if offset else total, step)


@dataclass(frozen=True, eq=False)
class Computed:
    """Its code is written where it is read, and so joins the reader's loop."""

    shape: tuple[int, ...]
    dtype: DType
    read: Callable[[Index, int], Register]
    """Gives so many lanes, or just one if all are the same."""
    gaps: tuple[int, ...]
    """For each axis, how many loads would have to take the lanes along it one by one."""
    slots: frozenset[Slot] = frozenset()
    """What it reads."""
    cost: int = 0
    """In ops for each element."""
    is_uniform: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Stored:
    slot: Slot
    layout: Strided
    moved: Number = 0
    """Bytes to add to the layout's offset."""
    cost = 0

    @staticmethod
    def filling(slot: Slot, shape: tuple[int, ...]) -> Stored:
        return Stored(slot, Strided(shape, dense_strides(shape, slot.dtype.itemsize)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def dtype(self) -> DType:
        return self.slot.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slots(self) -> frozenset[Slot]:
        return frozenset([self.slot])

    @property
    def gaps(self) -> tuple[int, ...]:
        return tuple(int(abs(stride) not in (0, self.dtype.itemsize)) for stride in self.layout[1])

    def fills_slot(self, in_any_order: bool = False) -> bool:
        """Whether it has each element of its slot once."""
        axes = [axis for axis in zip(self.layout.strides, self.shape, strict=True) if axis[1] > 1]
        if in_any_order:
            axes = sorted(((abs(stride), size) for stride, size in axes), reverse=True)
        dense = dense_strides([size for _, size in axes], self.dtype.itemsize)
        return self.size == self.slot.size and tuple(stride for stride, _ in axes) == dense

    def offset(self, index: Index) -> Position:
        terms = zip([Position(self.moved), *index], [1, *self.layout.strides], strict=True)
        return combined(terms, self.layout.offset)

    def read(self, index: Index, width: int) -> Register:
        code, offset, itemsize = self.slot.code, self.offset(index), self.dtype.itemsize

        def load(start: Number, width: int = 1) -> Register:
            return code.load_from(self.slot.at(start), self.dtype, width)

        if not _differs_by_lane(offset.start):
            if width == 1 or offset.step in (0, itemsize):
                return load(offset.start, width if offset.step else 1)
            if offset.step == -itemsize:
                return load(offset.start - (width - 1) * itemsize, width).reversed()
            return code.vector([load(offset.start + n * offset.step) for n in range(width)])
        offsets = offset.lanes(code, width)
        found = code.variable(code.constant(0, self.dtype, width))
        with code.either(self.are_neighbours(offsets)) as (together, apart):
            with together:
                found.set(load(offsets.lane(0), width))
            with apart:
                found.set(code.vector([load(offsets.lane(n)) for n in range(width)]))
        return found.get()

    def are_neighbours(self, offsets: Register) -> Register:
        """A window at a traced position comes as a vector of indices."""
        in_a_row = Position(offsets.lane(0), self.dtype.itemsize).lanes(offsets.code, offsets.width)
        return offsets.equals(in_a_row).all()

    def write(self, index: Index, width: int, x: Register) -> None:
        code, (start, step) = self.slot.code, self.offset(index)
        if width == 1 or step == self.dtype.itemsize:
            code.store_to(self.slot.at(start), x.spread(width))
        else:
            for n in range(width):
                code.store_to(self.slot.at(start + n * step), x.lane(n))


Tensor = Computed | Stored


def _differs_by_lane(number: Number) -> bool:
    return isinstance(number, Register) and number.width > 1


def uniform(x: Register, shape: tuple[int, ...] = ()) -> Computed:
    return Computed(shape, x.dtype, lambda index, width: x, (0,) * len(shape), is_uniform=True)


def only_element(x: Tensor) -> Register:
    return x.read([Position(0)] * len(x.shape), 1)


def mapped(fn: Callable[..., Register], operands: Sequence[Tensor], dtype: DType) -> Computed:
    """An elementwise function of arrays of one shape."""
    distinct = list(dict.fromkeys(operands))

    def read(index: Index, width: int) -> Register:
        found = {x: x.read(index, width) for x in distinct}
        lanes = max(x.width for x in found.values())
        return fn(*(found[x].spread(lanes) for x in operands))

    gaps = tuple(map(sum, zip(*(x.gaps for x in distinct), strict=True)))
    slots = frozenset[Slot]().union(*(x.slots for x in distinct))
    return Computed(distinct[0].shape, dtype, read, gaps, slots, 1 + sum(x.cost for x in distinct))
