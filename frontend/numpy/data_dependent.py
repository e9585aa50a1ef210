"""Functions whose result's shape depends on the data. Only those with a `size` trace.

Without one, each runs a compiled step that marks elements, reads their number, and runs another of
that size.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.numpy_protocol import data_dependent
from edgewise.frontend.core.operands import as_size, caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, positions
from edgewise.frontend.numpy.cumulative import cumsum, diff
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.indexing.reading import picked
from edgewise.frontend.numpy.layout import ravel
from edgewise.frontend.numpy.ordering import sort
from edgewise.frontend.numpy.reductions import count_nonzero
from edgewise.frontend.numpy.searching import lexsort, searchsorted
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.context import context
from edgewise.ir.dims import Dim
from edgewise.ir.errors import ShapeError, TraceError
from edgewise.ir.ops.rules import check_dtype


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def _refuse_in_trace(name: str) -> None:
    if context.builder is not None:
        raise TraceError(*data_dependent(name))


def _count(marks: ArrayLike) -> int:
    return int(np.asarray(count_nonzero(marks)))


def _size_or_count(name: str, size: int | None, marks: ArrayLike) -> int:
    if size is not None:
        return size
    _refuse_in_trace(name)
    return _count(marks)


def _marked(marks: ArrayLike, count: Dim) -> Array:
    """The flat positions of the first marks. After the last comes the size of `marks`."""
    return searchsorted(cumsum(array(marks, dtypes.bool_)), positions(count), "right")


def _checked_size(size: Any) -> Dim:
    count = as_size(size, "size")
    require_at_least(
        count, 0, lambda: ShapeError(f"{caller()} is given the size {count}", "use 0 or more")
    )
    return count


def _filled(x: Array, is_found: Array, fill_value: ArrayLike) -> Array:
    if (given := array(fill_value)).ndim:
        message = f"{caller()} needs one number for fill_value, but has {given._type}"
        raise ShapeError(message, "pass a scalar")
    return where(is_found, x, array(fill_value, x.dtype))


def _indices(x: ArrayLike, size: int, fill_values: Sequence[ArrayLike]) -> tuple[Array, ...]:
    shape = value(x).shape
    flat, indices = _marked(x, _checked_size(size)), []
    is_found = flat < dims.product(shape)
    for axis, fill_value in enumerate(fill_values):
        fill_value = 0 if fill_value is None else fill_value
        check_dtype(f"{caller()}'s fill_value", value(fill_value).type, dtypes.INTEGER)
        stride = dims.product(shape[axis + 1 :])
        index = flat if stride == 1 else flat // stride
        index = index % shape[axis] if axis else index
        # The clip changes nothing found, but shows that it is an index that needs no check.
        indices.append(
            _filled(index.clip(0, dims.maximum(shape[axis] - 1, 0)), is_found, fill_value)
        )
    return tuple(indices)


@traceable
def _nonzero(x: ArrayLike, size: int, fill_value: Any) -> tuple[Array, ...]:
    v = value(x)
    if v.rank == 0:
        raise ShapeError("nonzero has no indices to give for a scalar", "reshape it to a vector")
    fill_values = fill_value if isinstance(fill_value, tuple) else (fill_value,) * v.rank
    if len(fill_values) != v.rank:
        message = f"nonzero has {len(fill_values)} fill values for the axes of {v.type}"
        raise ShapeError(message, "give one number, or one for each axis")
    return _indices(x, size, fill_values)


def nonzero(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike = None
) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not 0, in C order.

    With `size` it traces, and gives the first so many. If there are fewer, `fill_value` follows
    them: by default 0, or a tuple with one for each axis.
    """
    return _nonzero(x, _size_or_count("nonzero", size, x), fill_value)


@traceable
def _flatnonzero(x: ArrayLike, size: int, fill_value: ArrayLike) -> Array:
    return _nonzero(ravel(x), size, fill_value)[0]


def flatnonzero(x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike = None) -> Array:
    """`nonzero` of the flattened array."""
    return _flatnonzero(x, _size_or_count("flatnonzero", size, x), fill_value)


def _order(flat: Array) -> Array:
    return lexsort([flat.imag, flat.real] if flat.dtype in dtypes.COMPLEX else [flat])


def _sorted(flat: Array) -> Array:
    return Tracer(picked(value(flat), _order(flat))) if flat.dtype in dtypes.COMPLEX else sort(flat)


def _starts_run(ordered: Array) -> Array:
    position = positions(ordered.size)
    return (position == 0) | (ordered != Tracer(picked(value(ordered), position - 1)))


@traceable
def _runs(x: ArrayLike) -> tuple[Array, Array]:
    """The sorting order, and where in it a new value starts."""
    order = _order(flat := ravel(x))
    return order, _starts_run(Tracer(picked(value(flat), order)))


@traceable
def _unique(x: ArrayLike, order: ArrayLike, is_first: ArrayLike, count: int) -> UniqueAll:
    starts = _marked(is_first, count)
    indices = Tracer(picked(value(order), starts))
    groups = value(cumsum(is_first) - 1)
    inverse = Tracer(ops.put_along(groups, value(order), groups, 0)).reshape(value(x).shape)
    values = Tracer(picked(value(ravel(x)), indices))
    return UniqueAll(values, indices, inverse, diff(starts, append=order.size))


def _all_of(name: str, x: ArrayLike) -> UniqueAll:
    _refuse_in_trace(name)
    order, is_first = _runs(x)
    return _unique(x, order, is_first, _count(is_first))


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The distinct values in order, their first flat positions, x's indices into them, and counts.

    Every NaN is a value of its own.
    """
    return _all_of("unique_all", x)


@traceable
def _unique_counts(x: ArrayLike, size: int, fill_value: ArrayLike) -> UniqueCounts:
    ordered = _sorted(ravel(x))
    bounds = _marked(_starts_run(ordered), _checked_size(size) + 1)
    counts = diff(bounds)
    values = Tracer(picked(value(ordered), where(counts > 0, bounds[:-1], 0)))
    if fill_value is not None:
        return UniqueCounts(_filled(values, counts > 0, fill_value), counts)
    require_at_least(
        ordered.size,
        dims.minimum(values.size, 1),
        lambda: ShapeError(
            f"{caller()} has no value to pad with in {value(x).type}", "pass fill_value"
        ),
    )
    return UniqueCounts(values, counts)


def unique_counts(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike = None
) -> UniqueCounts:
    """The distinct values, and how often each occurs. See `unique_values`; padding counts 0."""
    if size is not None:
        return _unique_counts(x, size, fill_value)
    found = _all_of("unique_counts", x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The distinct values, and x's indices into them. See `unique_all`."""
    found = _all_of("unique_inverse", x)
    return UniqueInverse(found.values, found.inverse_indices)


@traceable
def _unique_values(x: ArrayLike, size: int, fill_value: ArrayLike) -> Array:
    return _unique_counts(x, size, fill_value).values


def unique_values(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike = None
) -> Array:
    """The distinct values. See `unique_all`.

    With `size` it traces, and gives the least so many. If there are fewer, `fill_value` follows
    them: by default the least.
    """
    if size is not None:
        return _unique_values(x, size, fill_value)
    return _all_of("unique_values", x).values
