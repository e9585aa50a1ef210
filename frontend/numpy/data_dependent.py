"""Functions whose result's size depends on the data, unless they are given a `size`."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import returns_view, returns_view_of_each
from edgewise.frontend.core.dispatch import array_function
from edgewise.frontend.core.operands import as_axis, as_size, caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array, parts_of, positions, with_rank
from edgewise.frontend.numpy.cumulative import cumsum, diff
from edgewise.frontend.numpy.elementwise.logic import isnan, where
from edgewise.frontend.numpy.indexing.reading import picked
from edgewise.frontend.numpy.indexing.subscripts import indices_of
from edgewise.frontend.numpy.joining import unstack
from edgewise.frontend.numpy.layout import concat, ravel, stack
from edgewise.frontend.numpy.ordering import sort
from edgewise.frontend.numpy.searching import isin, lexsort, searchsorted
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.builder import current
from edgewise.ir.constraints import require_at_least
from edgewise.ir.dims import Dim
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_choice, check_dtype, replaced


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


@array_function
def nonzero(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike = None
) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not 0, in C order.

    With `size` it gives the first so many. If there are fewer, `fill_value` follows them: by
    default 0, or a tuple with one for each axis.
    """
    v = value(x)
    if v.rank == 0:
        raise ShapeError("nonzero has no indices to give for a scalar", "reshape it to a vector")
    if size is None:
        return tuple(map(Tracer, indices_of(value(x, dtypes.bool_))))
    fill_values = fill_value if isinstance(fill_value, tuple) else (fill_value,) * v.rank
    if len(fill_values) != v.rank:
        message = f"nonzero has {len(fill_values)} fill values for the axes of {v.type}"
        raise ShapeError(message, "give one number, or one for each axis")
    return _indices(x, size, fill_values)


@array_function
def flatnonzero(x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike = None) -> Array:
    """`nonzero` of the flattened array."""
    return nonzero(ravel(x), size=size, fill_value=fill_value)[0]


@array_function
def argwhere(a: ArrayLike) -> Array:
    """A row of indices for each element that is not 0."""
    if array(a).ndim == 0:
        return argwhere(ravel(a))[:, :0]
    return stack(nonzero(a), axis=1)


@array_function
@returns_view
def trim_zeros(filt: ArrayLike, trim: str = "fb") -> Array:
    """A vector without the zeros at its front, its back, or both."""
    check_choice("trim_zeros", "trim", trim := trim.lower(), ["fb", "bf", "f", "b"])
    x = with_rank(filt, "its operand", 1)
    at, size = positions(x.size), x.size
    start = reductions.min(at, where=x != 0, initial=size) if "f" in trim else None
    stop = reductions.max(at + 1, where=x != 0, initial=0) if "b" in trim else None
    return x[start:stop]


def _order(flat: Array) -> Array:
    return lexsort([flat.imag, flat.real] if flat.dtype in dtypes.COMPLEX else [flat])


def _sorted(flat: Array) -> Array:
    return Tracer(picked(value(flat), _order(flat))) if flat.dtype in dtypes.COMPLEX else sort(flat)


def _starts_run(ordered: Array, equal_nan: bool = False) -> Array:
    """Where a slice along the first axis differs from the one before."""
    position = positions(ordered.shape[0])
    before = Tracer(picked(value(ordered), position - 1))
    differs = (ordered != before) & ~(isnan(ordered) & isnan(before) & equal_nan)
    return (position == 0) | reductions.any(differs, tuple(range(1, ordered.ndim)))


def _groups(rows: Array, order: Array, ordered: Array, equal_nan: bool = False) -> UniqueAll:
    """Of the slices along the first axis, which `order` sorts. What is not used is not computed."""
    is_first, total = _starts_run(ordered, equal_nan), rows.shape[0]
    starts, values = flatnonzero(is_first), ordered[is_first]
    following = positions(starts.size) + 1
    ends = where(following < starts.size, Tracer(picked(value(starts), following)), total)
    groups = value(cumsum(is_first) - 1)
    inverse = ops.put_along(groups, value(order), groups, 0)
    current().ranges[inverse] = 0, starts.size - 1
    return UniqueAll(values, order[is_first], Tracer(inverse), ends - starts)


def _all_of(x: ArrayLike, *, needs_order: bool, equal_nan: bool = False) -> UniqueAll:
    order = _order(flat := ravel(x))
    ordered = Tracer(picked(value(flat), order)) if needs_order else _sorted(flat)
    found = _groups(flat, order, ordered, equal_nan)
    return found._replace(inverse_indices=found.inverse_indices.reshape(value(x).shape))


@array_function
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct values, or slices along an axis, and what else is asked for of `unique_all`."""
    v = value(ar)
    if axis is None or (v.rank == 1 and as_axis(v, axis) == 0):
        found = _all_of(ar, needs_order=return_index or return_inverse, equal_nan=equal_nan)
    else:
        rows = Tracer(ops.moved(v, axis := as_axis(v, axis), 0))
        columns = unstack(rows.reshape(rows.shape[0], dims.product(rows.shape[1:])), axis=1)
        order = lexsort([Tracer(x) for column in columns for x in parts_of(value(column))][::-1])
        found = _groups(rows, order, Tracer(picked(value(rows), order)))
        found = found._replace(values=Tracer(ops.moved(value(found.values), 0, axis)))
    asked = tuple(itertools.compress(found, (True, return_index, return_inverse, return_counts)))
    return asked if len(asked) > 1 else found.values


@array_function
def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The distinct values in order, their first flat positions, x's indices into them, and counts.

    Every NaN is a value of its own.
    """
    return _all_of(x, needs_order=True)


@array_function
def unique_counts(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike = None
) -> UniqueCounts:
    """The distinct values, and how often each occurs. See `unique_values`; padding counts 0."""
    if size is None:
        found = _all_of(x, needs_order=False)
        return UniqueCounts(found.values, found.counts)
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


@array_function
def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The distinct values, and x's indices into them. See `unique_all`."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


@array_function
def unique_values(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike = None
) -> Array:
    """The distinct values. See `unique_all`.

    With `size` it gives the least so many. If there are fewer, `fill_value` follows them: by
    default the least.
    """
    return unique_counts(x, size=size, fill_value=fill_value).values


@array_function
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """The distinct values that either array has, in order."""
    return unique(concat([ravel(ar1), ravel(ar2)]))


@array_function
def intersect1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """The distinct values that both arrays have, in order."""
    both = _sorted(concat([unique(ar1), unique(ar2)]))
    return both[~_starts_run(both)]


@array_function
def setxor1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """The distinct values that just one of the arrays has, in order."""
    values, counts = unique_counts(concat([unique(ar1), unique(ar2)]))
    return values[counts == 1]


@array_function
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """The distinct values of the first array that the second lacks."""
    values = ravel(ar1) if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]


@array_function
@dataclasses.replace(
    returns_view_of_each, when=lambda result: result.argument()[result.position].dtype != bool
)
def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """Indices that pick every combination. A mask stands for the positions that it keeps."""
    lines = (with_rank(x, "each index", 1) for x in args)
    indices = [flatnonzero(x) if x.dtype == bool else x for x in lines]
    indices = [array(x, dtypes.i64) if x.shape == (0,) else x for x in indices]
    return tuple(x.reshape(replaced((1,) * len(args), i, x.size)) for i, x in enumerate(indices))
