"""`x.at[index].set(values)` and its kin: a copy of x with some elements changed."""

from __future__ import annotations

import dataclasses
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import broadcast_value, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.indexing.reading import picked, window
from edgewise.frontend.numpy.indexing.subscripts import Range, Subscript, parse
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.indexing import COMBINERS
from edgewise.ir.ops.rules import check_choice, inverse, other_axes, pick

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
    if subscript.moving:
        (axis, index), *others = subscript.moving.items()
        rest = dataclasses.replace(subscript, moving=dict(others))
        part = write(picked(x, Tracer(index), axis), rest, updates, combine)
        rows = ops.transposed(part, [axis, *other_axes([axis], x.rank)])
        return ops.scatter(x, rows, index, axes=(axis,), unique=True)
    while updates.rank > len(subscript.shape) and updates.shape[0] == 1:
        updates = ops.reshape(updates, shape=updates.shape[1:])
    updates = broadcast_value(updates, subscript.shape)
    updates = ops.reshaped(updates, pick(subscript.array_shape + subscript.counts, subscript.order))
    updates = ops.transposed(updates, inverse(subscript.order))
    combine = "max" if combine == "add" and x.dtype == dtypes.bool_ else combine
    # A scatter works in place but is slow for each element; a select is fast but touches them all.
    is_small = dims.at_least(x.type.size, _SMALL_SHARE * updates.type.size + 1)
    return (_scatter if subscript.arrays or is_small else _overlay)(x, subscript, updates, combine)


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
