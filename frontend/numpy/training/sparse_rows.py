"""Gradients that touch only some rows of a table."""

from __future__ import annotations

from typing import NamedTuple

from edgewise.frontend.core.array import ArrayLike
from edgewise.frontend.core.operands import value
from edgewise.frontend.numpy.indexing.bounds import as_index
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError


class IndexedSlices(NamedTuple):
    """A gradient that is `values[i]` at row `indices[i]`, summed over i, and zero elsewhere."""

    values: ArrayLike
    indices: ArrayLike


IndexedSlices.__module__ = "edgewise"  # For pickles.


def as_rows(slices: IndexedSlices, name: str) -> tuple[Value, Value]:
    """The values and the i64 indices, with one leading axis."""
    values, indices = value(slices.values), value(slices.indices)
    require_same_shape(
        values.shape[: indices.rank],
        indices.shape,
        lambda: ShapeError(
            f"{name} has values {values.type} for indices {indices.type}",
            "give one row of values for each index",
        ),
    )
    count = indices.type.size
    indices = ops.cast(indices, dtypes.i64) if count == 0 else as_index(indices)
    rows = ops.reshaped(values, [count, *values.shape[indices.rank :]])
    return rows, ops.reshaped(indices, [count])


def sum_repeated(values: Value, indices: Value) -> tuple[Value, Value, Value]:
    """The sums for each index in float32 or wider, the sorted indices, and which of them are new.

    The shapes stay, so a repeat keeps its place, with a sum of zero. No work depends on how large
    the indices are.
    """
    (ordered,) = ops.sort.many(indices, axis=0)
    places = ops.iota(axis=0, shape=indices.shape, dtype=dtypes.i64)
    is_new = ops.eq(places, 0) | ops.ne(ordered, ops.gather(ordered, places - 1, axes=(0,)))
    wide = ops.cast(values, dtypes.widened(values.dtype))
    first = ops.search(ordered, indices)
    return ops.scatter(ops.zeros_like(wide), wide, first, axes=(0,), combine="add"), ordered, is_new
