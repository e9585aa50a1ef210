"""`x.at[index].set(values)` and its kin: a copy of x with some elements changed."""

from __future__ import annotations

import dataclasses
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import broadcast_value, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.indexing.reading import read, window
from edgewise.frontend.numpy.indexing.subscripts import Range, Subscript, parse
from edgewise.frontend.numpy.indexing.traced_sizes import count_of
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.indexing import COMBINERS
from edgewise.ir.ops.rules import check_choice, inverse, pick

_SMALL_SHARE = 16


class Updater:
    """An index out of range is a BoundsError, unless `mode="drop"` skips that update."""

    def __init__(self, x: Array, index: Any = ...) -> None:
        self._x, self._index = x, index

    def __getitem__(self, index: Any) -> Updater:
        return Updater(self._x, index)

    def set(self, values: ArrayLike, *, mode: str = "raise") -> Array:
        """Of several values for one position, the last wins."""
        return _at(self._x, self._index, values, "set", mode)

    def add(self, values: ArrayLike, *, mode: str = "raise") -> Array:
        """Several values for one position are all added."""
        return _at(self._x, self._index, values, "add", mode)

    def min(self, values: ArrayLike, *, mode: str = "raise") -> Array:
        return _at(self._x, self._index, values, "min", mode)

    def max(self, values: ArrayLike, *, mode: str = "raise") -> Array:
        return _at(self._x, self._index, values, "max", mode)


@traceable
def _at(x: ArrayLike, index: Any, values: ArrayLike, combine: str, mode: str) -> Array:
    check_choice(f"at[...].{combine}", "mode", mode, ["raise", "drop"])
    v = value(x)
    subscript = parse(v.type, index, check=mode == "raise")
    return Tracer(write(v, subscript, value(values, v.dtype), combine))


def write(x: Value, subscript: Subscript, updates: Value, combine: str = "set") -> Value:
    combine = "max" if combine == "add" and x.dtype == dtypes.bool_ else combine
    if subscript.mask is not None:
        return _under_mask(x, subscript, subscript.mask, updates, combine)
    updates = broadcast_value(_at_most(updates, len(subscript.shape)), subscript.shape)
    updates = ops.reshaped(updates, pick(subscript.array_shape + subscript.counts, subscript.order))
    updates = ops.transposed(updates, inverse(subscript.order))
    # A scatter works in place but is slow for each element; a select is fast but touches them all.
    is_small = dims.at_least(x.type.size, _SMALL_SHARE * updates.type.size + 1)
    return (_scatter if subscript.arrays or is_small else _overlay)(x, subscript, updates, combine)


def _at_most(updates: Value, rank: int) -> Value:
    """Without leading axes of size 1 that the target does not have."""
    while updates.rank > rank and updates.shape[0] == 1:
        updates = ops.reshape(updates, shape=updates.shape[1:])
    return updates


def _under_mask(x: Value, subscript: Subscript, mask: Value, updates: Value, combine: str) -> Value:
    whole, axis = dataclasses.replace(subscript, mask=None), subscript.mask_axis
    old = ops.reshaped(read(x, whole), subscript.with_mask_as(mask.type.size))
    flat = ops.reshaped(mask, [mask.type.size])
    updates = _at_most(updates, old.rank)
    if updates.rank < old.rank - axis:
        new = broadcast_value(updates, old.shape)
    else:
        size = count_of(mask)
        new = ops.expand(
            broadcast_value(updates, subscript.result_shape), flat, axis=axis, size=size
        )
    if join := COMBINERS[combine]:
        new = join(old, new)
    return write(x, whole, ops.reshaped(ops.put_back(old, new, flat, axis), whole.shape))


def _overlay(x: Value, subscript: Subscript, updates: Value, combine: str) -> Value:
    attrs, backward = window(x, subscript)
    if backward:
        updates = ops.reverse(updates, axes=backward)
    if join := COMBINERS[combine]:
        updates = join(ops.slice_(x, **attrs), updates)
    if updates.shape == x.shape:
        return updates

    def placed(part: Value) -> Value:
        return ops.pad(part, ops.splat(0, part.type.with_shape(())), **{**attrs, "shape": x.shape})

    covered = placed(ops.splat(True, updates.type.with_dtype(dtypes.bool_)))
    return ops.select(covered, placed(updates), x)


def _scatter(x: Value, subscript: Subscript, updates: Value, combine: str) -> Value:
    """Ranges that are not whole axes become index arrays too, on new axes after the others."""
    rank = len(subscript.array_shape)
    partial = {a: r for a, r in subscript.ranges.items() if r != Range(0, x.shape[a])}
    places = {axis: place for place, axis in enumerate(subscript.ranges, rank)}
    whole = [place for axis, place in places.items() if axis not in partial]
    updates = ops.transposed(updates, [*range(rank), *map(places.__getitem__, partial), *whole])
    shape = updates.shape[: rank + len(partial)]
    indices = {a: ops.spread(index, shape, range(rank)) for a, index in subscript.arrays.items()}
    for place, (axis, part) in enumerate(partial.items(), rank):
        offset = ops.iota(axis=place, shape=shape, dtype=dtypes.i64)
        if part.backward:
            offset = ops.size_like(part.count - 1, offset.type) - offset
        indices[axis] = offset * part.step + ops.size_like(part.start, offset.type)
    axes = tuple(sorted(indices))
    unique = dims.product(subscript.array_shape) == 1
    return ops.scatter(
        x, updates, *map(indices.__getitem__, axes), axes=axes, combine=combine, unique=unique
    )
