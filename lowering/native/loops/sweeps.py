"""Loops over an array's positions, a vector at a time. Sizes are compiled in."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from edgewise.lowering.native.builder import Code
from edgewise.lowering.native.loops.slots import FEW
from edgewise.lowering.native.loops.tensors import Index, Number, Position, Stored, Tensor

WIDEST, NARROWEST = 16, 4
_LIGHT, _TOTALS_BYTES = 3, 256


class Lanes(NamedTuple):
    """The axis along which vectors lie."""

    axis: int = -1
    width: int = 1

    def along(self, axis: int) -> int:
        return self.width if axis == self.axis else 1

    def position(self, axis: int, start: Number) -> Position:
        return Position(start, int(axis == self.axis))


def lanes_for(
    arrays: Sequence[Tensor], axes: Iterable[int] | None = None, folded: Sequence[int] = ()
) -> Lanes:
    """The way that takes the fewest instructions. Lanes along a `folded` axis are joined last."""
    shape, work = arrays[0].shape, sum(x.cost + 1 for x in arrays)
    terms = math.prod(shape[axis] for axis in folded)
    best, least = Lanes(), float(work)
    for axis in range(len(shape)) if axes is None else axes:
        width = min(WIDEST, 1 << (shape[axis].bit_length() - 1))
        repeated = -(-shape[axis] // width) * width / shape[axis]
        each = repeated * (work / min(width, 8) + sum(x.gaps[axis] for x in arrays))
        each += 2 * width.bit_length() / terms if axis in folded else 0
        if width >= NARROWEST and each <= least:
            best, least = Lanes(axis, width), each
    if best.axis not in folded and terms >= WIDEST and work <= _LIGHT and best.width == WIDEST:
        return _widened(best, arrays)
    return best


def _widened(lanes: Lanes, arrays: Sequence[Tensor]) -> Lanes:
    """Each total waits for the one before, so a fold keeps several vectors of them going."""
    axis, width = lanes
    most = _TOTALS_BYTES // sum(x.dtype.itemsize for x in arrays)
    is_dense = not any(x.gaps[axis] for x in arrays)
    while is_dense and 2 * width <= min(most, 4 * WIDEST) and arrays[0].shape[axis] >= 2 * width:
        width *= 2
    return Lanes(axis, width)


def starts(code: Code, size: int, width: int, unrolled: bool) -> Iterator[Number]:
    """Where each vector begins. The last one overlaps the one before, and so leaves no rest."""
    if unrolled or size == width:
        yield from (min(start, size - width) for start in range(0, size, width))
        return
    with code.loop(0, size, width) as start:
        yield start.min(size - width) if size % width else start


def sweep(
    code: Code, shape: Sequence[int], lanes: Lanes, axes: Sequence[int] | None = None
) -> Iterator[Index]:
    """In C order along `axes`, and at 0 along the others. It may come to an element twice."""
    axes = range(len(shape)) if axes is None else axes

    def nest(index: list[Position], level: int) -> Iterator[Index]:
        if level == len(axes):
            yield list(index)
            return
        axis = axes[level]
        for start in starts(code, shape[axis], lanes.along(axis), math.prod(shape) <= FEW):
            index[axis] = lanes.position(axis, start)
            yield from nest(index, level + 1)

    return nest([Position(0)] * len(shape), 0)


def fill(target: Stored, x: Tensor) -> None:
    """x must not read the target."""
    lanes = lanes_for([x, target])
    for index in sweep(target.slot.code, x.shape, lanes):
        target.write(index, lanes.width, x.read(index, lanes.width))
