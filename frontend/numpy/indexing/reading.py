"""Reading elements by subscript or by index arrays."""

from __future__ import annotations

from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import Declared, Result, Via
from edgewise.frontend.core.dispatch import array_function, traceable
from edgewise.frontend.core.operands import (
    along_or_flat,
    as_axis,
    as_size,
    broadcast_shape,
    broadcast_value,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.indexing.bounds import as_index, from_front
from edgewise.frontend.numpy.indexing.subscripts import Range, Subscript, parse
from edgewise.frontend.numpy.indexing.traced_sizes import compressed
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.core import Value
from edgewise.ir.errors import BoundsError, ShapeError
from edgewise.ir.ops.rules import check_choice, check_shape, replaced


def picked(x: Value, index: ArrayLike, axis: int = 0) -> Value:
    """`take` without a check: an index out of range is moved to the nearest end."""
    at = value(index, dtypes.i64)
    taken, middle = ops.gather(x, at, axes=(axis,)), at.rank + axis
    order = [*range(at.rank, middle), *range(at.rank), *range(middle, taken.rank)]
    return ops.transposed(taken, order)


def window(x: Value, subscript: Subscript) -> tuple[dict[str, Any], tuple[int, ...]]:
    """The attributes of the `slice` that a subscript's ranges make, and the axes read backward."""
    ranges = [subscript.ranges.get(axis, Range(0, size)) for axis, size in enumerate(x.shape)]
    start, shape, step, backward = zip(*ranges, strict=True) if ranges else [()] * 4
    attrs = {"start": start, "step": step if max(step, default=1) > 1 else (), "shape": shape}
    return attrs, tuple(axis for axis in range(x.rank) if backward[axis])


def read(x: Value, subscript: Subscript) -> Value:
    if subscript.arrays and subscript.has_traced_ranges:  # So `a[i, :i]` touches only one row.
        x = ops.gather(x, *subscript.arrays.values(), axes=tuple(subscript.arrays))
        x = ops.transposed(_in_ranges(x, subscript.within_rows()), subscript.order)
    else:
        x = _in_ranges(x, subscript)
        if subscript.arrays:
            x = ops.gather(x, *subscript.arrays.values(), axes=tuple(subscript.arrays))
            x = ops.transposed(x, subscript.order)
    if (mask := subscript.mask) is None:
        return ops.reshaped(x, subscript.shape)
    rows = ops.reshaped(x, subscript.with_mask_as(mask.type.size))
    return compressed(rows, mask, subscript.mask_axis)


def _in_ranges(x: Value, subscript: Subscript) -> Value:
    attrs, backward = window(x, subscript)
    if attrs["shape"] != x.shape:
        x = ops.slice_(x, **attrs)
    return ops.reverse(x, axes=backward) if backward else x


@traceable
@Declared(Result.argument, via=Via.SUBSCRIPT)
def index(x: ArrayLike, subscript: Any) -> Array:
    v = value(x)
    return Tracer(read(v, parse(v.type, subscript)))


@array_function
def take(
    x: ArrayLike,
    indices: ArrayLike,
    /,
    axis: int | None = None,
    *,
    mode: str = "raise",
    fill_value: ArrayLike = None,
) -> Array:
    """The elements at `indices` along an axis, or of the flattened array.

    An index out of range is a BoundsError, unless `mode` is "clip" (to 0 or size - 1, negative
    ones too, as in NumPy), "wrap", or "fill" (with `fill_value`: by default NaN, or else 0).
    """
    check_choice("take", "mode", mode, ["raise", "clip", "wrap", "fill"])
    (v, axis), index = along_or_flat(x, axis), value(indices)
    index, size = ops.cast(index, dtypes.i64) if 0 in index.shape else index, v.shape[axis]
    if mode in ("raise", "fill"):
        index = from_front(index, size, axis, check=mode == "raise")
    else:
        require_at_least(
            size,
            dims.minimum(index.type.size, 1),
            lambda: BoundsError(
                f"take cannot {mode} indices into the empty axis {axis} of {v.type}",
                'use mode="fill"',
            ),
        )
        index = value(Tracer(as_index(index)) % size) if mode == "wrap" else as_index(index)
    taken = picked(v, Tracer(index), axis)
    if mode == "fill":
        default = float("nan") if v.dtype in dtypes.INEXACT else 0
        filler = value(default if fill_value is None else fill_value, v.dtype, taken.shape)
        inside = ops.spread(
            ops.in_range([index], (size,)), taken.shape, range(axis, axis + index.rank)
        )
        taken = ops.select(inside, taken, filler)
    return Tracer(taken)


@array_function
def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int | None = -1) -> Array:
    """For each position of `indices`, x's element there along `axis`. Other axes broadcast."""
    (v, axis), index = along_or_flat(x, axis), value(indices)
    if index.rank != v.rank:
        raise ShapeError(
            f"take_along_axis cannot index {v.type} with {index.type}",
            "give the indices as many axes as x, with keepdims=True or expand_dims",
        )
    index = from_front(index, v.shape[axis], axis, check=True)
    shape = broadcast_shape(v.type.with_shape(replaced(v.shape, axis, 1)), index.type)
    v = broadcast_value(v, replaced(shape, axis, v.shape[axis]))
    return Tracer(ops.take_along(v, broadcast_value(index, shape), axis))


@traceable
def one_hot(indices: ArrayLike, depth: int, *, axis: int = -1, dtype: Any = "float32") -> Array:
    """1 at each index along a new axis of size `depth`, and 0 elsewhere.

    Negative indices count from the end, and one out of range is a BoundsError.
    """
    index, size = value(indices), as_size(depth, "depth")
    check_shape("one_hot", (size,))
    axis = as_axis(ops.spread(index, (*index.shape, size), range(index.rank)), axis)
    shape = (*index.shape[:axis], size, *index.shape[axis:])
    index = ops.unreduce(from_front(index, size, axis, check=True), shape, [axis])
    here = ops.eq(index, ops.iota(axis=axis, shape=shape, dtype=dtypes.i64))
    return Tracer(ops.cast(here, dtypes.as_dtype(dtype)))
