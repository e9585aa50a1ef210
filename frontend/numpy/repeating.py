"""Tiling, repeating and rolling: results whose elements each copy one of the input."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike, Known
from edgewise.frontend.core.declarations import returns_view
from edgewise.frontend.core.dispatch import array_function, numpy_function
from edgewise.frontend.core.operands import (
    Axis,
    along_or_flat,
    as_axis,
    as_int,
    as_items,
    as_shape,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, known, positions
from edgewise.frontend.numpy.indexing.reading import picked
from edgewise.frontend.numpy.joining import with_leading_axes
from edgewise.frontend.numpy.layout import flip, moveaxis, ravel, swapaxes
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim, Symbolic
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_dtype, replaced


def _copies(x: Value, axis: int, count: Dim, *, adjacent: bool) -> Value:
    if count == 1:
        return x
    size = x.shape[axis]
    shape = replaced(x.shape, axis, *((size, count) if adjacent else (count, size)))
    spread = ops.unreduce(x, shape, [axis + adjacent])
    return ops.reshaped(spread, replaced(x.shape, axis, size * count))


@array_function
def tile(x: ArrayLike, repetitions: Known, /) -> Array:
    """Copies of the whole array, so many along each of the last axes."""
    counts = as_shape(repetitions)
    v = value(with_leading_axes(x, len(counts)))
    for axis, count in enumerate(counts, v.rank - len(counts)):
        v = _copies(v, axis, count, adjacent=False)
    return Tracer(v)


@array_function
def repeat(x: ArrayLike, repeats: Known, /, axis: int | None = None) -> Array:
    """Each element so many times in a row. In a trace, the counts must be known."""
    v, axis = along_or_flat(x, axis)
    if isinstance(repeats, Symbolic):
        return Tracer(_copies(v, axis, repeats, adjacent=True))
    hint = 'write take(x, searchsorted(cumsum(repeats), arange(total), side="right"), axis=axis)'
    counts = known(repeats, "repeats", hint)
    if counts.size == 1:
        return Tracer(_copies(v, axis, as_int(counts.item(), "repeats"), adjacent=True))
    if counts.shape != (int(v.shape[axis]),) or (counts < 0).any() or (counts % 1).any():
        raise ShapeError(
            f"repeat cannot use these {counts.size} counts on axis {axis} of {v.type}",
            "give one integer, or one for each element; none may be negative",
        )
    return Tracer(picked(v, np.arange(counts.size).repeat(counts.astype(np.int64)), axis))


@array_function
def resize(a: ArrayLike, new_shape: Known) -> Array:
    """Fills a shape with the elements, over and over."""
    flat, shape = value(ravel(a)), as_shape(new_shape)
    index = positions(dims.product(shape)) % flat.shape[0]
    return Tracer(ops.reshaped(picked(flat, index), shape))


def _rolled(x: Value, shift: Any, axis: int) -> Value:
    size = x.shape[axis]
    if isinstance(shift, Array | Symbolic) or isinstance(size, Symbolic):
        check_dtype("roll's shift", value(shift).type, dtypes.INTEGER)
        return picked(x, (positions(size) - array(shift, dtypes.i64)) % size, axis)
    moved = as_int(shift, "shift") % max(size, 1)
    tail = ops.slice_axis(x, axis, size - moved, moved)
    return ops.concat(tail, ops.slice_axis(x, axis, 0, size - moved), axis=axis)


@array_function
def roll(x: ArrayLike, /, shift: Any, axis: Axis = None) -> Array:
    """Moves elements toward the end, and from there to the front. `shift` may be traced."""
    v = value(x)
    if axis is None:
        return Tracer(ops.reshaped(value(roll(ravel(x), shift, 0)), v.shape))
    shifts = list(shift if isinstance(shift, Array) and shift.ndim else as_items(shift))
    axes = [as_axis(v, a) for a in as_items(axis)]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ShapeError(f"roll has {len(shifts)} shifts for axes {axis}", "give one for each")
    for i in range(len(shifts) if len(axes) == 1 else len(axes)):
        v = _rolled(v, shifts[i % len(shifts)], axes[i % len(axes)])
    return Tracer(v)


@array_function
@returns_view
def fliplr(m: ArrayLike) -> Array:
    """Reverses the second axis."""
    return flip(m, 1)


@array_function
@returns_view
def flipud(m: ArrayLike) -> Array:
    """Reverses the first axis."""
    return flip(m, 0)


@array_function
@returns_view
def rot90(m: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    """Turns by k right angles, from the first of two axes toward the second."""
    turns, flipped = as_int(k, "k") % 4, flip(m, axes)
    if len(axes) != 2:
        raise ShapeError(f"rot90 cannot turn in axes {axes}", "name two")
    if turns % 2:
        return swapaxes(flip(m, axes[turns == 1]), *axes)
    return flipped if turns else array(m)


@array_function
@returns_view
def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    """Moves an axis to just before the one at `start`."""
    v, start = value(a), as_int(start, "start")
    axis, start = as_axis(v, axis), start + v.rank if start < 0 else start
    return moveaxis(a, axis, start - (axis < start))


@numpy_function("lib.stride_tricks.sliding_window_view")
@returns_view
def sliding_window_view(x: ArrayLike, window_shape: Known, axis: Axis = None) -> Array:
    """Every window of this shape. The axes within a window come last."""
    v, widths = value(x), as_shape(window_shape)
    axes = range(v.rank) if axis is None else [as_axis(v, a) for a in as_items(axis)]
    whole = v.type

    def complaint() -> ShapeError:
        return ShapeError(
            f"sliding_window_view cannot fit windows of {widths} in {whole}",
            "give one width for each axis, at most its size",
        )

    if len(widths) != len(axes):
        raise complaint()
    for a, width in zip(axes, widths, strict=True):
        require_at_least(v.shape[a], width, complaint)
        v = ops.windows(v, axis=a, width=width)
    return Tracer(v)
