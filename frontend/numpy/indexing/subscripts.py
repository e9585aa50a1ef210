"""Reads a NumPy subscript: which elements it names, and how the result is laid out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.operands import (
    as_int,
    as_size,
    broadcast_shape,
    broadcast_value,
    holds_arrays,
    operand,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.indexing import moving_slices
from edgewise.frontend.numpy.indexing.bounds import from_front, require_in_range
from edgewise.ir import dims, dtypes
from edgewise.ir.constraints import require_at_least, require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim, Shape, Symbolic
from edgewise.ir.errors import BoundsError, ShapeError, TraceError
from edgewise.ir.ops.layout import span
from edgewise.ir.types import TensorType

D = TypeVar("D", int, Dim)

_BEYOND = 2**50


class Range(NamedTuple):
    """Positions along one axis, from the lowest. If `backward`, they are read from the highest."""

    start: Dim
    count: Dim  # type: ignore[assignment]
    step: int = 1
    backward: bool = False


@dataclass
class Subscript:
    ranges: dict[int, Range]
    """By axis. An axis has either a range or an index array."""
    arrays: dict[int, Value]
    """By axis, all of one shape, counted from the front."""
    leading: int
    """How many of the ranges come before the arrays' axes in the result."""
    shape: Shape
    """That of the result."""
    moving: dict[int, Value] = field(default_factory=dict)
    """By axis, the positions of slices with traced bounds. The rest applies to what they pick."""

    @property
    def array_shape(self) -> Shape:
        return next(iter(self.arrays.values())).shape if self.arrays else ()

    @property
    def counts(self) -> Shape:
        return tuple(part.count for part in self.ranges.values())

    @property
    def order(self) -> list[int]:
        """The transpose from the arrays' axes followed by the ranges', to the result's order."""
        rank = len(self.array_shape)
        middle = rank + self.leading
        return [*range(rank, middle), *range(rank), *range(middle, rank + len(self.ranges))]


def parse(x: TensorType, index: Any, *, check: bool = True) -> Subscript:
    items = [_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    has_arrays = not check or any(isinstance(item, Value | np.ndarray) for item in items)
    used = sum(_axes_used(item) for item in items)
    if used > x.rank or sum(item is Ellipsis for item in items) > 1:
        raise BoundsError(
            f"this subscript names too many axes for {x}", f"use at most {x.rank}, and one '...'"
        )
    if not any(item is Ellipsis for item in items):
        items.append(Ellipsis)

    ranges: dict[int, Range] = {}
    arrays: dict[int, Value] = {}
    moving: dict[int, Value] = {}
    shape: list[Dim] = []
    places: list[tuple[int, int, int]] = []
    lone_masks: list[TensorType] = []  # True or False names no axis, but acts as 1 or 0 indices.
    for position, item in enumerate(items):
        axis = len(ranges) + len(arrays)
        if item is None:
            shape.append(1)
        elif isinstance(item, slice) and moving_slices.is_moving(item):
            moving[axis] = moving_slices.positions(item, _step(item), x.shape[axis], axis)
            ranges[axis] = Range(0, moving[axis].shape[0])
            shape.append(ranges[axis].count)
        elif item is Ellipsis or isinstance(item, slice):
            for a, part in enumerate(
                [slice(None)] * (x.rank - used) if item is Ellipsis else [item], axis
            ):
                ranges[a] = _range(part, x.shape[a])
                shape.append(ranges[a].count)
        elif has_arrays:
            places.append((position, len(ranges), len(shape)))
            if isinstance(item, np.ndarray) and item.ndim == 0:
                lone_masks.append(TensorType((int(item),), dtypes.i64))
                continue
            for a, array in enumerate(_index_arrays(item, x, axis), axis):
                arrays[a] = from_front(array, x.shape[a], a, check=check)
        else:
            require_in_range(item, x.shape[axis], axis)
            ranges[axis] = Range(_position(item, x.shape[axis]), 1)
    if not places:
        return Subscript(ranges, {}, 0, tuple(shape), moving)
    common = broadcast_shape(*lone_masks, *(array.type for array in arrays.values()))
    if not arrays and 0 in common and ranges:
        ranges[0] = Range(0, 0)
    arrays = {axis: broadcast_value(array, common) for axis, array in arrays.items()}
    # Index arrays that stand together keep their place; otherwise their axes come first.
    together = places[-1][0] - places[0][0] == len(places) - 1
    _, leading, at = places[0] if together else (0, 0, 0)
    return Subscript(ranges, arrays, leading, (*shape[:at], *common, *shape[at:]), moving)


def _item(item: Any) -> Any:
    """None, Ellipsis, a slice, a size, an index array in the IR, or a mask in NumPy."""
    if item is None or item is Ellipsis or isinstance(item, slice | Symbolic):
        return item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    if not isinstance(item, Tracer) and not (holds_arrays(item) and not isinstance(item, Array)):
        array = host_array(item, "an index")
        if array.dtype == dtypes.bool_:
            return array
        item = array.astype(np.int64) if array.size == 0 else array
    if value(item := operand(item)).dtype == dtypes.bool_:
        raise TraceError(
            "indexing with a traced mask gives a shape that depends on the data",
            "keep the shape: where(mask, x, fill)",
        )
    return value(item)


def _axes_used(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return item.ndim if isinstance(item, np.ndarray) else 1


def _index_arrays(item: Any, x: TensorType, axis: int) -> list[Value]:
    if isinstance(item, Value):
        return [item]
    if not isinstance(item, np.ndarray):
        return [value(item)]
    mask = TensorType(item.shape, item.dtype)
    require_same_shape(
        x.shape[axis : axis + item.ndim],
        item.shape,
        lambda: BoundsError(f"the mask {mask} does not fit {x} at axis {axis}", "match its shape"),
    )
    return [value(positions) for positions in item.nonzero()]


def _position(index: Dim, size: Dim) -> Dim:
    if dims.at_least(-1, index) or (isinstance(index, Symbolic) and dims.at_least(0, index)):
        require_at_least(-1, index, lambda: _unknown_sign(index))
        return index + size
    require_at_least(index, 0, lambda: _unknown_sign(index))
    return index


def _unknown_sign(index: Dim) -> ShapeError:
    return ShapeError(
        f"the position {index}, computed from sizes, has another sign than when it was traced",
        "count from the end with a plain negative number",
    )


def _within_reach(number: D) -> D:
    """All numbers beyond any size slice alike, and IR text holds only 64 bits."""
    return max(-_BEYOND, min(number, _BEYOND)) if isinstance(number, int) else number


def _step(part: slice) -> int:
    step = 1 if part.step is None else _within_reach(as_int(part.step, "a slice's step"))
    if step == 0:
        raise ShapeError("a slice's step is 0", "use a positive or a negative step")
    return step


def _range(part: slice, size: Dim) -> Range:
    step = _step(part)

    def edge(given: Any, default: Dim) -> Dim:
        """The boundary, from 0 to size, at which the slice starts or stops."""
        if given is None:
            return default
        position = _position(_within_reach(as_size(given, "a slice's bound")), size) + (step < 0)
        return dims.minimum(dims.maximum(position, 0), size)

    low, high = (part.start, part.stop) if step > 0 else (part.stop, part.start)
    low, high, stride = edge(low, 0), edge(high, size), abs(step)
    count = dims.maximum((high - low + stride - 1) // stride, 0)
    if count == 1:
        return Range(low if step > 0 else high - 1, 1)
    return Range(low if step > 0 else high - span(count, stride), count, stride, step < 0)
