"""Looking values up in sorted arrays, and ordering by several keys or only in part."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import array_function
from edgewise.frontend.core.operands import along_or_flat, as_size, operand, promote_types, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array, concrete_if_known, constant, require, with_rank
from edgewise.frontend.numpy.elementwise.clipping import saturate_integer
from edgewise.frontend.numpy.elementwise.logic import (
    equal,
    is_python_integer,
    isnan,
    must_not_promote,
    nearest_float,
    where,
)
from edgewise.frontend.numpy.indexing.bounds import require_in_range
from edgewise.frontend.numpy.indexing.reading import picked, take, take_along_axis
from edgewise.frontend.numpy.layout import concat, ravel
from edgewise.frontend.numpy.ordering import argsort, sort
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least, require_equal
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_choice, check_dtype

_FEW = 16
"""Up to this many members, comparing with all of them beats a search."""


@array_function
def searchsorted(
    x1: ArrayLike, x2: ArrayLike, /, side: str = "left", sorter: ArrayLike = None
) -> Array:
    """Where each element of x2 would go in the ascending vector x1: before its equals, or after."""
    check_choice("searchsorted", "side", side, ["left", "right"])
    entries = with_rank(x1, "the sorted array", 1)
    entries = entries if sorter is None else take(entries, sorter)
    keys = _keys(x2, entries)
    dtype = promote_types(entries.dtype, keys.dtype)
    check_dtype("searchsorted", entries._type.with_dtype(dtype), dtypes.ORDERED)
    if dtype in dtypes.INEXACT and {entries.dtype, keys.dtype} <= dtypes.INTEGER:
        # No integer type holds both, and float64 would round. Keys out of range go to an end.
        low, high = dtypes.limits(entries.dtype)
        found = _search(value(entries), saturate_integer(value(keys), entries.dtype), side)
        return where(keys < low, 0, where(keys > high, entries.size, found))
    return _search(value(entries, dtype), value(keys, dtype), side)


def _keys(x: ArrayLike, entries: Array) -> Array:
    """A Python integer that no integer type holds is a float."""
    key: Any = operand(x)
    if isinstance(key, int) and not -(2**63) <= key < 2**64:
        end = np.inf if key > 0 else -np.inf
        return array(nearest_float(key) if entries.dtype in dtypes.FLOAT else end)
    return array(key)


def _search(table: Value, keys: Value, side: str) -> Array:
    return Tracer(ops.search(table, keys, side=side))


@array_function
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    """The bin of each element, for edges that rise or fall."""
    edges, line = with_rank(bins, "bins", 1), concrete_if_known(bins)
    rises, falls = (line[1:] >= line[:-1]).all(), (line[1:] <= line[:-1]).all()
    require(rises | falls, "NumericsError", "digitize's bins neither rise nor fall", "sort them")
    found = searchsorted(where(rises, edges, edges[::-1]), x, "left" if right else "right")
    return where(rises, found, edges.shape[0] - found)


@array_function
def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Array:
    """Whether each element of x1 is among those of x2."""
    a, b = operand(x1), operand(x2)
    if must_not_promote(a, b):
        found = equal(a, b) if is_python_integer(b) else reductions.any(equal(a, b))
        return array(~found if invert else found)
    keys, members = array(a), ravel(b)
    if dims.at_least(_FEW, members.size) or {keys.dtype, members.dtype} & dtypes.COMPLEX:
        found = reductions.any(keys[..., None] == members, -1)
    else:
        ordered = sort(members)
        at = searchsorted(ordered, keys)
        found = (Tracer(picked(value(ordered), at)) == keys) & (at < members.size)
    return ~found if invert else found


@array_function
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: ArrayLike = None,
) -> Array:
    """Linear interpolation between the points (xp, fp), where xp rises."""
    x, xp, fp = (
        array(x, dtypes.f64),
        array(with_rank(xp, "xp", 1), dtypes.f64),
        with_rank(fp, "fp", 1),
    )
    fp, types = array(fp, promote_types(fp.dtype, dtypes.f64)), (xp._type, fp._type)

    def complaint() -> ShapeError:
        message = f"interp cannot pair {types[0]} with {types[1]}"
        return ShapeError(message, "give xp and fp the same length, of at least 1")

    require_equal(xp.size, fp.size, complaint)
    require_at_least(xp.size, 1, complaint)
    if period is not None:
        period, left, right = abs(period), None, None
        x, order = x % period, argsort(xp % period)
        xp, fp = take(xp % period, order), take(fp, order)
        xp, fp = concat([xp[-1:] - period, xp, xp[:1] + period]), concat([fp[-1:], fp, fp[:1]])
    after = searchsorted(xp, x, "right")
    x0, x1, f0, f1 = (Tracer(picked(value(v), i)) for v in (xp, fp) for i in (after - 1, after))
    is_between = x1 > x0
    line = (f1 - f0) / where(is_between, x1 - x0, 1) * where(is_between, x - x0, 0) + f0
    # An infinite sample makes NaN of the line, even where it has no weight.
    result = where(isnan(line) & ((x == x0) | (f0 == f1)), f0, line)
    result = result if left is None else where(x < xp[0], left, result)
    result = result if right is None else where(x > xp[-1], right, result)
    return where(isnan(x), np.nan, result)


def _check_kth(a: ArrayLike, kth: ArrayLike, axis: int | None) -> None:
    v, axis = along_or_flat(a, axis)
    places: Any = kth if isinstance(kth, list | tuple) else [kth]
    if not any(isinstance(k, dims.Symbolic) for k in places):
        places = () if (held := constant(kth)) is None else held.flat
    for k in places:
        require_in_range(as_size(k, "kth"), v.shape[axis], axis)


@array_function
def partition(a: ArrayLike, kth: Any, axis: int | None = -1) -> Array:
    """`sort`, one of the orders that NumPy's `partition` may give. Only what is used is sorted."""
    _check_kth(a, kth, axis)
    return sort(a, axis)


@array_function
def argpartition(a: ArrayLike, kth: Any, axis: int | None = -1) -> Array:
    """`argsort`. See `partition`."""
    _check_kth(a, kth, axis)
    return argsort(a, axis)


@array_function
def lexsort(keys: Sequence[ArrayLike], axis: int = -1) -> Array:
    """The order by the last key, with ties decided by the one before it, and so on."""
    columns = list(map(array, keys))
    if not columns or any(column.ndim != columns[0].ndim for column in columns):
        raise ShapeError("lexsort has no keys, or keys of several ranks", "pass keys of one shape")
    order = argsort(columns[0], axis)
    for column in columns[1:]:
        key = take_along_axis(column, order, axis)
        order = Tracer(ops.sort.many(value(key), value(order), axis=axis)[1])
    return order
