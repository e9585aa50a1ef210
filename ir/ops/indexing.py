"""Ops that read and write at positions given by data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewise.ir import dims, dtypes
from edgewise.ir.core import OPS, Op, Trait, Value
from edgewise.ir.dims import Shape
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.creation import iota, zeros_like
from edgewise.ir.ops.elementwise import add, cast, eq, maximum, minimum, ne, select
from edgewise.ir.ops.layout import reshaped, size_like, spread
from edgewise.ir.ops.rules import (
    Axes,
    check_choice,
    check_dtype,
    check_plain_axes,
    check_same_types,
    check_shape,
    pick,
    without,
)
from edgewise.ir.record import define, splat
from edgewise.ir.types import TensorType

COMBINERS = {"set": None, "add": add, "min": minimum, "max": maximum}


def neutral(combine: str, dtype: dtypes.DType) -> np.ndarray:
    """What "add", "mul", "min" or "max" may start from. It changes no result, not even -0."""
    if combine in ("min", "max") and dtype in dtypes.ORDERED:
        return np.array(dtypes.limits(dtype)[combine == "min"], dtype)
    return np.ones((), dtype) if combine == "mul" else np.asarray(-np.zeros((), dtype))


def _indexed(name: str, x: TensorType, indices: Sequence[TensorType], axes: Axes) -> TensorType:
    check_plain_axes(name, x, axes)
    if not axes or list(axes) != sorted(axes):
        raise ShapeError(f"{name} is given axes {list(axes)}", "give ascending axes, at least one")
    check_dtype(f"{name}'s index", indices[0], {dtypes.i32, dtypes.i64})
    check_same_types(f"{name}'s index", [indices[0]] * len(axes), indices)
    shape = indices[0].shape + without(x.shape, axes)
    check_shape(name, shape)
    return x.with_shape(shape)


@define("gather", Trait.LINEAR)
def gather(x: TensorType, index: TensorType, *more: TensorType, axes: Axes) -> TensorType:
    """Reads x at one index array for each of `axes`; the other axes follow the indices' shape.

    An index out of range is moved to the nearest end. Reading from an empty axis gives zeros.
    """
    return _indexed("gather", x, [index, *more], axes)


@gather.reference
def _(x: np.ndarray, *indices: np.ndarray, axes: Axes) -> Any:
    x = np.moveaxis(x, axes, range(len(axes)))
    if x.size == 0:
        return np.zeros(indices[0].shape + x.shape[len(axes) :], x.dtype)
    return x[tuple(np.clip(i, 0, n - 1) for i, n in zip(indices, x.shape, strict=False))]


@gather.derivative
def _(op: Op, i: int, g: Value) -> Value:
    x, *indices = op.operands
    sizes = pick(x.shape, op.attrs["axes"])
    return scatter(zeros_like(x), g, *map(clamped, indices, sizes), **op.attrs, combine="add")


@define("scatter")
def scatter(
    x: TensorType,
    updates: TensorType,
    index: TensorType,
    *more: TensorType,
    axes: Axes,
    combine: str = "set",
    unique: bool = False,
) -> TensorType:
    """x with `updates` set, added, or joined by min or max, where `gather` would read.

    An update out of range is dropped. Of several that are set at one position, the last wins.
    `unique` promises that no position in range is named twice.
    """
    check_choice("scatter", "combine", combine, list(COMBINERS))
    allowed = {"set": dtypes.ALL, "add": dtypes.NUMBER}.get(combine, dtypes.ORDERED)
    check_dtype(f"scatter with {combine}", x, allowed)
    check_same_types("scatter", [_indexed("scatter", x, [index, *more], axes)], [updates])
    return x


IN_TURN = 4096
"""So many updates may be added one after another, as by `np.add.at`. More keep their digits."""
_IN_TURN_WHEN_WIDE = 2**16
"""The same for the interpreter's accumulator, which has only 11 bits more than float64."""


def _accumulator(dtype: dtypes.DType, count: int) -> dtypes.DType:
    if dtype not in dtypes.INEXACT or count <= IN_TURN:
        return dtypes.widened(dtype)
    is_double = dtype in (dtypes.f64, dtypes.c128)
    return np.promote_types(dtypes.widened(dtype), np.longdouble if is_double else np.float64)


def _in_pairwise_sums(positions: Any, updates: Any, shape: Any) -> Any:
    """One update for each position."""
    flat = np.ravel_multi_index(positions, shape[: len(positions)])
    order = np.argsort(flat, kind="stable")
    starts = np.flatnonzero(np.diff(flat[order], prepend=-1))
    return tuple(i[order[starts]] for i in positions), np.add.reduceat(updates[order], starts)


@scatter.reference
def _(x: Any, updates: Any, *indices: Any, axes: Axes, combine: str, unique: bool) -> Any:
    terms = 1 if unique else indices[0].size
    result = x.astype(_accumulator(x.dtype, terms) if combine == "add" else x.dtype)
    target = np.moveaxis(result, axes, range(len(axes)))
    inside = np.all([(i >= 0) & (i < n) for i, n in zip(indices, target.shape, strict=False)], 0)
    positions, updates = tuple(i[inside] for i in indices), updates[inside].astype(result.dtype)
    if combine == "add":
        if len(updates) > _IN_TURN_WHEN_WIDE:
            positions, updates = _in_pairwise_sums(positions, updates, target.shape)
        np.add.at(target, positions, updates)
        return result.astype(x.dtype)
    join = COMBINERS[combine]
    for position, update in zip(zip(*positions, strict=True), updates, strict=True):
        target[position] = join.reference_rule(target[position], update) if join else update
    return result


@scatter.derivative
def _(op: Op, i: int, g: Value) -> Value:
    x, updates, *indices = op.operands
    axes, combine = op.attrs["axes"], op.attrs["combine"]

    def read(source: Value, kept: Value) -> Value:
        kept = spread(kept, updates.shape, range(kept.rank))
        return select(kept, gather(source, *indices, axes=axes), 0)

    inside = in_range(indices, pick(x.shape, axes))
    if combine == "add":
        return read(g, inside) if i else g
    if combine == "set":
        if i == 0:
            return scatter(g, zeros_like(updates), *indices, **op.attrs)
        return read(g, inside if op.attrs["unique"] else is_last(indices, pick(x.shape, axes)))
    # The operand and the updates that reach the result share its cotangent equally.
    x_wins, update_wins = eq(x, op.result), eq(updates, gather(op.result, *indices, axes=axes))
    votes = cast(x_wins, g.dtype), cast(update_wins, g.dtype)
    share = g / maximum(scatter(*votes, *indices, axes=axes, combine="add"), 1)
    return select(update_wins, read(share, inside), 0) if i else select(x_wins, share, 0)


def _last_position(size: dims.Dim, index: Value) -> Value:
    """The last one that `index` can name, for a narrow type may not reach the end of the axis."""
    last = dims.minimum(size - 1, 2**31 - 1) if index.dtype == dtypes.i32 else size - 1
    return size_like(last, index.type)


def clamped(index: Value, size: dims.Dim) -> Value:
    return minimum(maximum(index, 0), _last_position(size, index))


def in_range(indices: Sequence[Value], sizes: Shape) -> Value:
    inside = splat(True, indices[0].type.with_dtype(dtypes.bool_))
    for index, size in zip(indices, sizes, strict=True):
        inside = inside & (index >= 0) & (index <= _last_position(size, index))
    return inside


def flat_position(indices: Sequence[Value], sizes: Shape) -> Value:
    """One number for the position that each index names, and -1 for those out of range."""
    flat = splat(0, indices[0].type.with_dtype(dtypes.i64))
    for index, size in zip(indices, sizes, strict=True):
        flat = flat * size_like(size, flat.type) + cast(index, dtypes.i64)
    return select(in_range(indices, sizes), flat, -1)


def ordinals(index: Value) -> Value:
    return reshaped(iota(axis=0, shape=(index.type.size,), dtype=dtypes.i64), index.shape)


def sorted_positions(indices: Sequence[Value], sizes: Shape) -> tuple[Value, ...]:
    """The flat positions in ascending order, and the ordinal of each. Repeats keep their order."""
    keys = reshaped(flat_position(indices, sizes), [indices[0].type.size])
    return OPS["sort"].many(keys, ordinals(keys), axis=0)


SORTING_COST = 64
"""To sort an index takes about as long as to write so many elements."""


def is_last(indices: Sequence[Value], sizes: Shape) -> Value:
    """Where an index is in range, and no later one names the same position."""
    if dims.at_least(dims.product(sizes), SORTING_COST * indices[0].type.size + 1):
        keys, order = sorted_positions(indices, sizes)
        following = ordinals(keys) + 1
        is_end = eq(following, size_like(keys.shape[0], keys.type))
        ends_run = (is_end | ne(keys, gather(keys, following, axes=(0,)))) & (keys >= 0)
        return reshaped(put_along(zeros_like(ends_run), order, ends_run, 0), indices[0].shape)
    ordinal, axes = ordinals(indices[0]), tuple(range(len(indices)))
    nobody = splat(-1, ordinal.type.with_shape(sizes))
    latest = scatter(nobody, ordinal, *indices, axes=axes, combine="max")
    return eq(gather(latest, *indices, axes=axes), ordinal) & in_range(indices, sizes)


def _along(index: Value, axis: int) -> dict[int, Value]:
    """Indices for every axis, by axis: `index` on `axis`, and its own position on the others."""
    return {
        a: index if a == axis % index.rank else iota(axis=a, shape=index.shape, dtype=index.dtype)
        for a in range(index.rank)
    }


def take_along(x: Value, index: Value, axis: int) -> Value:
    indices = _along(index, axis)
    return gather(x, *indices.values(), axes=tuple(indices))


def put_along(x: Value, index: Value, updates: Value, axis: int) -> Value:
    """The opposite of `take_along`, for an index that repeats no position."""
    indices = _along(index, axis)
    return scatter(x, updates, *indices.values(), axes=tuple(indices), unique=True)


def add_along(x: Value, index: Value, updates: Value, axis: int) -> Value:
    indices = _along(index, axis)
    return scatter(x, updates, *indices.values(), axes=tuple(indices), combine="add")
