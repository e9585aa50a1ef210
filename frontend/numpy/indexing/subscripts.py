"""Reads a NumPy subscript: which elements it names, and how the result is laid out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from types import EllipsisType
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
    value,
)
from edgewise.frontend.core.sizes import size_for
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.indexing.analysis import Sum, uncaptured
from edgewise.frontend.numpy.indexing.bounds import from_front, require_in_range
from edgewise.frontend.numpy.indexing.traced_sizes import compressed, count_of, edge_at, size_of
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least, require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim, Shape, Symbolic
from edgewise.ir.errors import BoundsError, DTypeError, ShapeError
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
    """That of the result, before any mask."""
    mask: Value | None = None
    """A traced one, which then picks from the axes that start at `mask_axis`."""
    mask_axis: int = 0

    def with_mask_as(self, size: Dim) -> Shape:
        """`shape`, with one axis of this size for those of the mask."""
        assert self.mask is not None
        return (*self.shape[: self.mask_axis], size, *self.shape[self.mask_axis + self.mask.rank :])

    @property
    def result_shape(self) -> Shape:
        return self.shape if self.mask is None else self.with_mask_as(count_of(self.mask))

    @property
    def array_shape(self) -> Shape:
        return next(iter(self.arrays.values())).shape if self.arrays else ()

    @property
    def counts(self) -> Shape:
        return tuple(part.count for part in self.ranges.values())

    @property
    def has_traced_ranges(self) -> bool:
        return any(dims.depends_on_data(n) for part in self.ranges.values() for n in part[:2])

    def within_rows(self) -> Subscript:
        """The ranges alone, for what the arrays have gathered."""
        ranges = dict(enumerate(self.ranges.values(), len(self.array_shape)))
        return Subscript(ranges, {}, 0, self.array_shape + self.counts)

    @property
    def order(self) -> list[int]:
        """The transpose from the arrays' axes followed by the ranges', to the result's order."""
        rank = len(self.array_shape)
        middle = rank + self.leading
        return [*range(rank, middle), *range(rank), *range(middle, rank + len(self.ranges))]


def parse(x: TensorType, index: Any, *, check: bool = True) -> Subscript:
    items = [_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    used = sum(_axes_used(item) for item in items)
    if used > x.rank or sum(item is Ellipsis for item in items) > 1:
        raise BoundsError(
            f"this subscript names too many axes for {x}", f"use at most {x.rank}, and one '...'"
        )
    if not any(item is Ellipsis for item in items):
        items.append(Ellipsis)
    items = _as_masks(items, x.shape, x.rank - used)
    if (masked := _with_one_mask(x, items, x.rank - used, check)) is not None:
        return masked
    return _parsed(x, items, x.rank - used, check)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Value) and item.dtype == dtypes.bool_


def _is_position(item: Any) -> bool:
    is_traced = isinstance(item, Value) and item.rank == 0 and not _is_mask(item)
    return is_traced or isinstance(item, int | Symbolic)


def _with_one_mask(x: TensorType, items: list[Any], spare: int, check: bool) -> Subscript | None:
    """A traced mask needs no indices if only single positions, right beside it, pick too."""
    picking = [
        i for i, item in enumerate(items) if not isinstance(item, slice | EllipsisType | None)
    ]
    arrays = [i for i in picking if not _is_position(items[i])]
    if len(arrays) != 1 or picking[-1] - picking[0] >= len(picking):
        return None
    place, before = arrays[0], items[: picking[0]]
    axis = sum(spare if item is Ellipsis else _axes_used(item) for item in items[:place])
    if not _is_mask(mask := items[place]):
        return None
    _require_fit(mask.type, x, axis)
    whole = [*items[:place], *[slice(None)] * mask.rank, *items[place + 1 :]]
    first = sum(spare if item is Ellipsis else 1 for item in before)
    found = _parsed(x, whole, spare, check)
    return replace(found, mask=mask, mask_axis=first)


def _as_masks(items: list[Any], shape: Shape, spare: int) -> list[Any]:
    """The items, with a mask in place of the indices that `nonzero` has made of it."""
    axis, sources = 0, list(map(_counted_by, items))
    for place, source in enumerate(sources):
        if source:
            mask, _, whole = source
            wanted = [(mask, a, shape[axis : axis + len(whole)]) for a in range(len(whole))]
            if sources[place : place + len(whole)] == wanted:
                return [*items[:place], ops.reshaped(mask, whole), *items[place + len(whole) :]]
        axis += spare if items[place] is Ellipsis else _axes_used(items[place])
    return items


def _counted_by(item: Any) -> tuple[Value, int, Shape] | None:
    """For an index from `indices_of`: the flat mask, the axis, and the mask's shape."""
    if not (isinstance(item, Value) and (picked := uncaptured(item).made_by(ops.compress))):
        return None
    source, mask = picked.operands
    source = reshape.operands[0] if (reshape := source.made_by(ops.reshape)) else source
    iota = source.made_by(ops.iota)
    return (mask, iota.attrs["axis"], source.shape) if iota and item.rank == 1 else None


def _parsed(x: TensorType, items: list[Any], spare: int, check: bool) -> Subscript:
    has_arrays = not check or any(isinstance(item, Value | np.ndarray) for item in items)
    ranges: dict[int, Range] = {}
    arrays: dict[int, Value] = {}
    shape: list[Dim] = []
    places: list[tuple[int, int, int]] = []
    lone_masks: list[TensorType] = []  # True or False names no axis, but acts as 1 or 0 indices.
    for position, item in enumerate(items):
        axis = len(ranges) + len(arrays)
        if item is None:
            shape.append(1)
        elif item is Ellipsis or isinstance(item, slice):
            for a, part in enumerate([slice(None)] * spare if item is Ellipsis else [item], axis):
                ranges[a] = _range(part, x.shape[a], a)
                shape.append(ranges[a].count)
        elif has_arrays:
            places.append((position, len(ranges), len(shape)))
            if isinstance(item, np.ndarray) and item.ndim == 0:
                lone_masks.append(TensorType((int(item),), dtypes.i64))
                continue
            if _is_mask(item) and item.rank == 0:
                lone_masks.append(TensorType((count_of(item),), dtypes.i64))
                continue
            for a, array in enumerate(_index_arrays(item, x, axis), axis):
                arrays[a] = from_front(array, x.shape[a], a, check=check)
        else:
            require_in_range(item, x.shape[axis], axis)
            ranges[axis] = Range(_position(item, x.shape[axis]), 1)
    if not places:
        return Subscript(ranges, {}, 0, tuple(shape))
    common = broadcast_shape(*lone_masks, *(array.type for array in arrays.values()))
    if not arrays and 0 in common and ranges:
        ranges[0] = Range(0, 0)
    arrays = {axis: broadcast_value(array, common) for axis, array in arrays.items()}
    # Index arrays that stand together keep their place; otherwise their axes come first.
    together = places[-1][0] - places[0][0] == len(places) - 1
    _, leading, at = places[0] if together else (0, 0, 0)
    return Subscript(ranges, arrays, leading, (*shape[:at], *common, *shape[at:]))


def _item(item: Any) -> Any:
    """None, Ellipsis, a slice, a size, an index array or a mask in the IR, or a mask in NumPy."""
    if dims.depends_on_data(item):  # Only the data can tell its sign.
        return value(item)
    if item is None or item is Ellipsis or isinstance(item, slice | Symbolic):
        return item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    if not isinstance(item, Tracer) and not (holds_arrays(item) and not isinstance(item, Array)):
        array = host_array(item, "an index")
        if array.dtype == dtypes.bool_:
            return array
        item = array.astype(np.int64) if array.size == 0 else array
    return value(item)


def _axes_used(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return len(item.shape) if isinstance(item, np.ndarray) or _is_mask(item) else 1


def _index_arrays(item: Any, x: TensorType, axis: int) -> list[Value]:
    if not (isinstance(item, np.ndarray) or _is_mask(item)):
        return [item if isinstance(item, Value) else value(item)]
    _require_fit(TensorType(item.shape, item.dtype), x, axis)
    return indices_of(item) if _is_mask(item) else list(map(value, item.nonzero()))


def indices_of(mask: Value) -> list[Value]:
    """For each axis, the positions of the elements that a mask keeps."""
    every = (ops.iota(axis=a, shape=mask.shape, dtype=dtypes.i64) for a in range(mask.rank))
    flat = ops.reshaped(mask, [mask.type.size])
    return [compressed(ops.reshaped(at, flat.shape), flat, 0) for at in every]


def _require_fit(mask: TensorType, x: TensorType, axis: int) -> None:
    require_same_shape(
        x.shape[axis : axis + mask.rank],
        mask.shape,
        lambda: BoundsError(f"the mask {mask} does not fit {x} at axis {axis}", "match its shape"),
    )


def _position(index: Dim, size: Dim) -> Dim:
    if dims.at_least(index, 0):
        return index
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


def _is_traced(bound: Any) -> bool:
    return isinstance(bound, Tracer) or dims.depends_on_data(bound)


def _traced_bound(given: Any) -> Value:
    x = value(given)
    if x.rank or x.dtype not in dtypes.INTEGER:
        raise DTypeError(f"a slice's bound cannot be {x.type}", "use one integer")
    return x


def _edge(given: Any, size: Dim, backward: bool) -> Dim:
    """The boundary, from 0 to size, at which a slice starts or stops."""
    if _is_traced(given):
        number = _traced_bound(given)
        at = size_of(number)
        if at is None or not (dims.at_least(at, 0) or dims.at_least(-1, at)):
            return edge_at(number, size, backward)
        given = at
    position = _position(_within_reach(as_size(given, "a slice's bound")), size) + backward
    return dims.minimum(dims.maximum(position, 0), size)


def _range(part: slice, size: Dim, axis: int) -> Range:
    step = _step(part)
    if part.start is None and part.stop is None and step == 1:
        return Range(0, size)
    low, high = (part.start, part.stop) if step > 0 else (part.stop, part.start)
    usual, stride = _usual_count(low, high, abs(step)), abs(step)
    low = 0 if low is None else _edge(low, size, step < 0)
    high = size if high is None else _edge(high, size, step < 0)
    count = dims.maximum((high - low + stride - 1) // stride, 0)
    if count == 1:
        return Range(low if step > 0 else high - 1, 1)
    start = low if step > 0 else high - span(count, stride)
    if usual is None or not dims.depends_on_data(count):
        return Range(start, count, stride, step < 0)

    def shortfall() -> BoundsError:
        return BoundsError(
            f"this slice does not hold {usual} elements of axis {axis} of size {size}",
            "its length must be fixed here: pad the array, or clip where the slice starts",
        )

    if any(x.dtype != dtypes.i64 for x in Sum().add(value(part.start)).unknowns):
        require_at_least(usual, count, shortfall)  # A narrow bound may have wrapped around.
    length = size_for((count, usual), lambda: ops.dim(size=count), usual, shortfall)
    room = size - span(length, stride)
    return Range(
        size_for((start, room), lambda: ops.dim(size=start), room), length, stride, step < 0
    )


def _usual_count(low: Any, high: Any, stride: int) -> Dim | None:
    """The length of a slice such as `i : i + 3`, unless an end of the axis cuts it short."""
    if not (_is_traced(low) and _is_traced(high)):
        return None
    distance = Sum().add(_traced_bound(high)).add(_traced_bound(low), -1)
    if (
        distance.unknowns
        or dims.depends_on_data(distance.number)
        or not dims.at_least(distance.number, 0)
    ):
        return None
    return (distance.number + stride - 1) // stride
