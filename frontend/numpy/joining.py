"""Stacking arrays, and splitting them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike, Known
from edgewise.frontend.core.declarations import returns_view, returns_view_of_each, view_if
from edgewise.frontend.core.dispatch import array_function
from edgewise.frontend.core.operands import (
    along_or_flat,
    as_axis,
    as_int,
    caller,
    common_shape,
    holds_arrays,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, constant, known, positions
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.indexing.bounds import from_front, require_in_range
from edgewise.frontend.numpy.indexing.reading import picked
from edgewise.frontend.numpy.indexing.traced_sizes import compressed
from edgewise.frontend.numpy.layout import concat, moveaxis
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_equal
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import BoundsError, ShapeError
from edgewise.ir.ops.rules import replaced, without
from edgewise.ir.types import TensorType


def with_leading_axes(x: ArrayLike, rank: int) -> Array:
    v = value(x)
    return Tracer(ops.reshaped(v, (1,) * (rank - v.rank) + v.shape))


def _one_or_all(arrays: Sequence[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


@array_function
@returns_view_of_each
def atleast_1d(*arys: ArrayLike) -> Any:
    """Makes vectors of scalars."""
    return _one_or_all([with_leading_axes(x, 1) for x in arys])


@array_function
@returns_view_of_each
def atleast_2d(*arys: ArrayLike) -> Any:
    """Makes rows of scalars and vectors."""
    return _one_or_all([with_leading_axes(x, 2) for x in arys])


@array_function
@returns_view_of_each
def atleast_3d(*arys: ArrayLike) -> Any:
    """`atleast_2d`, and then a last axis for matrices."""
    return _one_or_all([x[..., None] if x.ndim == 2 else x for x in map(atleast_2d, arys)])


@array_function
@returns_view_of_each
def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """The arrays, each in its own type and in their common shape."""
    shape = common_shape([Tracer(value(x)) for x in arrays])
    return tuple(Tracer(value(x, shape=shape)) for x in arrays)


@array_function
def hstack(tup: Sequence[ArrayLike], *, dtype: Any = None) -> Array:
    """Joins along the second axis, or vectors along their only one."""
    parts = [atleast_1d(x) for x in tup]
    return concat(parts, 1 if parts and parts[0].ndim > 1 else 0, dtype=dtype)


@array_function
def vstack(tup: Sequence[ArrayLike], *, dtype: Any = None) -> Array:
    """Joins along the first axis. Vectors are rows."""
    return concat([atleast_2d(x) for x in tup], 0, dtype=dtype)


@array_function
def dstack(tup: Sequence[ArrayLike]) -> Array:
    """Joins along the third axis."""
    return concat([atleast_3d(x) for x in tup], 2)


@array_function
def column_stack(tup: Sequence[ArrayLike]) -> Array:
    """Joins along the second axis. Vectors are columns."""
    return concat([x if x.ndim > 1 else atleast_2d(x).T for x in map(array, tup)], 1)


@array_function
def block(arrays: Any) -> Array:
    """Joins nested lists: the innermost along the last axis, and so on outward."""

    def depth(node: Any) -> int:
        depths = set(map(depth, node)) if isinstance(node, list) else {-1}
        if len(depths) != 1:
            raise ShapeError("block has an empty list, or lists of unequal depth", "even them out")
        return 1 + depths.pop()

    def rank(node: Any) -> int:
        return max(map(rank, node)) if isinstance(node, list) else value(node).rank

    def joined(node: Any, axes: int) -> Array:
        if not isinstance(node, list):
            return with_leading_axes(node, axes)
        return concat([joined(item, axes) for item in node], -depth(node))

    return joined(arrays, max(depth(arrays), rank(arrays)))


@array_function
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """`concat` of two arrays, which are flattened unless an axis is given."""
    return concat([array(arr), array(values)], axis)


@array_function
@view_if(lambda result: result.array.ndim > 0)
def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices along an axis, without that axis."""
    v = value(x)
    axis = as_axis(v, axis)
    slices = (ops.slice_axis(v, axis, i, 1) for i in range(v.shape[axis]))
    return tuple(Tracer(ops.reshaped(part, without(v.shape, [axis]))) for part in slices)


def _split(ary: ArrayLike, sections: Known, axis: int, *, evenly: bool) -> list[Array]:
    x = array(ary)
    axis = as_axis(value(x), axis)
    size = x.shape[axis]
    if isinstance(sections, Tracer) and sections.ndim == 1 and constant(sections) is None:
        sections = list(sections)
    is_list = isinstance(sections, list | tuple)
    if not (is_list and all(isinstance(c, int | Symbolic | Tracer) for c in sections)):
        sections = known(sections, "sections").tolist()
    if not isinstance(sections, list | tuple):
        count = as_int(sections, "the number of parts")

        def complaint() -> ShapeError:
            return ShapeError(
                f"{caller()} cannot cut axis {axis} of {x._type} into {count} equal parts",
                "use a positive number that divides its size; array_split allows unequal parts",
            )

        if count < 1:
            raise complaint()
        if evenly:
            require_equal(size % count, 0, complaint)
            v, each = value(x), size // count
            return [Tracer(ops.slice_axis(v, axis, i * each, each)) for i in range(count)]
        sections = [i * (size // count) + dims.minimum(i, size % count) for i in range(1, count)]
    bounds = itertools.pairwise([None, *sections, None])
    return [x[(slice(None),) * axis + (slice(*pair),)] for pair in bounds]


@array_function
@returns_view
def split(ary: ArrayLike, indices_or_sections: Known, axis: int = 0) -> list[Array]:
    """Cuts an axis into so many equal parts, or before each of these positions."""
    return _split(ary, indices_or_sections, axis, evenly=True)


@array_function
@returns_view
def array_split(ary: ArrayLike, indices_or_sections: Known, axis: int = 0) -> list[Array]:
    """`split` whose first parts are one longer if the size does not divide."""
    return _split(ary, indices_or_sections, axis, evenly=False)


@array_function
@returns_view
def hsplit(ary: ArrayLike, indices_or_sections: Known) -> list[Array]:
    """`split` along the second axis, or a vector along its only one."""
    return split(ary, indices_or_sections, 1 if value(ary).rank > 1 else 0)


@array_function
@returns_view
def vsplit(ary: ArrayLike, indices_or_sections: Known) -> list[Array]:
    """`split` along the first axis."""
    return split(ary, indices_or_sections, 0)


@array_function
@returns_view
def dsplit(ary: ArrayLike, indices_or_sections: Known) -> list[Array]:
    """`split` along the third axis."""
    return split(ary, indices_or_sections, 2)


def _edited_positions(edit: Any, size: dims.Dim, obj: Known, *more: Any) -> np.ndarray:
    """Lets NumPy edit the positions themselves, which are known when tracing."""
    where: Any = obj if isinstance(obj, slice) else known(obj, "positions")
    try:
        return edit(np.arange(int(size)), where if np.size(where) else [], *more)
    except (IndexError, ValueError) as error:
        raise BoundsError(f"{caller()}: {error}", "name positions within the axis") from None


def _spliced(x: Value, axis: int, at: dims.Dim, dropped: int, *added: Value) -> Array:
    """For one place in an axis whose size has a name."""
    rest = ops.slice_axis(x, axis, at + dropped, x.shape[axis] - at - dropped)
    return Tracer(ops.concat(ops.slice_axis(x, axis, 0, at), *added, rest, axis=axis))


@array_function
def delete(arr: ArrayLike, obj: Known, axis: int | None = None) -> Array:
    """Leaves out the slices at these positions."""
    v, axis = along_or_flat(arr, axis)
    size = v.shape[axis]
    if type(obj) is int and isinstance(size, Symbolic):
        require_in_range(obj, size, axis)
        return _spliced(v, axis, obj + size if obj < 0 else obj, 1)
    ends = (obj.start, obj.stop) if isinstance(obj, slice) else obj
    if not (dims.depends_on_data(size) or (holds_arrays(ends) and constant(ends) is None)):
        return Tracer(picked(v, _edited_positions(np.delete, size, obj), axis))
    if not isinstance(obj, slice) and value(obj).type.size == 1 and value(obj).dtype != bool:
        gap, at = (
            from_front(ops.reshaped(value(obj), ()), size, axis, check=True),
            positions(size - 1),
        )
        return Tracer(picked(v, at + (at >= Tracer(gap)), axis))
    kept = Tracer(ops.splat(True, TensorType((size,), dtypes.bool_))).at[obj].set(False)
    return Tracer(compressed(v, value(kept), axis))


@array_function
def insert(arr: ArrayLike, obj: Known, values: ArrayLike, axis: int | None = None) -> Array:
    """Puts values in before these positions."""
    v, axis = along_or_flat(arr, axis)
    length, new = v.shape[axis], with_leading_axes(array(values, v.dtype), v.rank)
    if type(obj) is int and isinstance(length, Symbolic):
        require_in_range(obj, length + (obj >= 0), axis)
        new = moveaxis(new, 0, axis)
        added = value(new, shape=replaced(v.shape, axis, new.shape[axis]))
        return _spliced(v, axis, obj + length if obj < 0 else obj, 0, added)
    if isinstance(obj, Tracer) and obj.ndim == 0 and constant(obj) is None:
        new = moveaxis(new, 0, axis)
        count = new.shape[axis]
        both = ops.concat(v, value(new, shape=replaced(v.shape, axis, count)), axis=axis)
        # The end is a position too, but -1 is still that of the last element.
        gap = Tracer(from_front(value(obj - (obj < 0)), length + 1, axis, check=True))
        places = positions(length + count)
        later = where(places < gap + count, places - gap + length, places - count)
        return Tracer(picked(both, where(places < gap, places, later), axis))
    size = int(length)
    at = np.arange(*obj.indices(size)) if isinstance(obj, slice) else known(obj, "positions")
    if at.ndim == 0:
        new = moveaxis(new, 0, axis)
    count = int(new.shape[axis]) if at.size == 1 else at.size
    order = _edited_positions(np.insert, size, at, size + np.arange(count))
    both = ops.concat(v, value(new, shape=replaced(v.shape, axis, count)), axis=axis)
    return Tracer(picked(both, order, axis))
