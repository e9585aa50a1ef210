"""Functions whose result's shape depends on the data. They work only outside a trace.

Each runs one compiled step that marks elements, reads their number, and runs another of that size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.numpy_protocol import data_dependent
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, positions
from edgewise.frontend.numpy.cumulative import cumsum, diff
from edgewise.frontend.numpy.grids import unravel_index
from edgewise.frontend.numpy.indexing.reading import picked
from edgewise.frontend.numpy.layout import ravel
from edgewise.frontend.numpy.reductions import count_nonzero
from edgewise.frontend.numpy.searching import lexsort, searchsorted
from edgewise.ir import dtypes, ops
from edgewise.ir.context import context
from edgewise.ir.errors import ShapeError, TraceError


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


def _marked(marks: Array, count: int) -> Array:
    return searchsorted(cumsum(array(marks, dtypes.bool_)), positions(count), "right")


@traceable
def _nonzero(x: ArrayLike, count: int) -> tuple[Array, ...]:
    if value(x).rank == 0:
        raise ShapeError("nonzero has no indices to give for a scalar", "reshape it to a vector")
    return unravel_index(_marked(x, count), value(x).shape)


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not 0, in C order."""
    _refuse_in_trace("nonzero")
    return _nonzero(x, _count(x))


@traceable
def _runs(x: ArrayLike) -> tuple[Array, Array]:
    """The sorting order, and where in it a new value starts."""
    flat = ravel(x)
    order = lexsort([flat.imag, flat.real] if flat.dtype in dtypes.COMPLEX else [flat])
    position = positions(flat.size)
    ordered = picked(value(flat), order)
    return order, (position == 0) | (Tracer(ordered) != Tracer(picked(ordered, position - 1)))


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


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """The distinct values, and how often each occurs. See `unique_all`."""
    found = _all_of("unique_counts", x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The distinct values, and x's indices into them. See `unique_all`."""
    found = _all_of("unique_inverse", x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: ArrayLike, /) -> Array:
    """The distinct values. See `unique_all`."""
    return _all_of("unique_values", x).values
