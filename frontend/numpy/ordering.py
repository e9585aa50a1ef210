"""Finding, ranking and sorting. Ties keep their order, and -0 ties with +0."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import array_function, traceable
from edgewise.frontend.core.operands import (
    Axis,
    along_or_flat,
    as_axes,
    as_int,
    as_size,
    reduced,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dtypes import as_dtype
from edgewise.ir.ops.rules import check_choice, check_dtype, check_not_empty
from edgewise.ir.record import OpDef


def _select(op: OpDef, x: ArrayLike, axis: Axis, keepdims: bool, index_dtype: Any) -> Any:
    v = value(x)
    axes = as_axes(v, axis)
    results = op.many(v, axes=axes, dtype=as_dtype(index_dtype))
    return tuple(reduced(result, v, axes, keepdims) for result in results)


@array_function
def argmax(
    x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False, index_dtype: Any = "int64"
) -> Array:
    """The index of the first NaN, or else of the first largest element.

    Over several axes the index is flat, in C order. An empty axis is a ShapeError.
    """
    return _select(ops.argmax, x, axis, keepdims, index_dtype)[0]


@array_function
def argmin(
    x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False, index_dtype: Any = "int64"
) -> Array:
    """The index of the first NaN, or else of the first smallest element. See `argmax`."""
    return _select(ops.argmin, x, axis, keepdims, index_dtype)[0]


@traceable
def max_with_index(
    x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False, index_dtype: Any = "int64"
) -> tuple[Array, Array]:
    """`(value, index)`: the element that `argmax` finds, and its index, from one pass."""
    return _select(ops.max_with_index, x, axis, keepdims, index_dtype)


@traceable
def min_with_index(
    x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False, index_dtype: Any = "int64"
) -> tuple[Array, Array]:
    """`(value, index)`: the element that `argmin` finds, and its index, from one pass."""
    return _select(ops.min_with_index, x, axis, keepdims, index_dtype)


def steps_from_zero(bits: Value) -> Value:
    """For a float's bits, its place among the floats. Both zeros are at 0."""
    return ops.select(bits < 0, -(bits & dtypes.limits(bits.dtype)[1]), bits)


def _select_number(op: OpDef, x: ArrayLike, axis: Axis, keepdims: bool, index_dtype: Any) -> Array:
    v, name = value(x), f"nan{op.name}"
    axes = as_axes(v, axis)
    check_dtype(name, v.type, dtypes.ORDERED)
    check_not_empty(name, v.type, axes, "largest" if op is ops.argmax else "smallest")
    if v.dtype not in dtypes.FLOAT:
        return _select(op, Tracer(v), axis, keepdims, index_dtype)[0]
    # As integers, a NaN can rank below even -inf, and subnormals survive the select.
    bits = ops.bitcast(v, dtype=dtypes.signed_like(v.dtype))
    lowest, highest = dtypes.limits(bits.dtype)
    is_nan = (bits & highest) > int(np.array(np.inf, v.dtype).view(bits.dtype))
    worst, pair = (
        (lowest, ops.max_with_index) if op is ops.argmax else (highest, ops.min_with_index)
    )
    ranks = ops.select(is_nan, worst, steps_from_zero(bits))
    op.infer([v.type], {"axes": axes, "dtype": as_dtype(index_dtype)})  # Errors name v's type.
    best, index = pair.many(ranks, axes=axes, dtype=as_dtype(index_dtype))
    ops.check.many(
        ops.ne(best, worst),
        error="NumericsError",
        message=f"{name} is given a slice that holds only NaN",
        hint=f"fill such slices first, or use {op.name}, which picks the first NaN",
    )
    return reduced(index, v, axes, keepdims)


@array_function
def nanargmax(
    x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False, index_dtype: Any = "int64"
) -> Array:
    """`argmax` that never picks a NaN. A slice of only NaN is a NumericsError."""
    return _select_number(ops.argmax, x, axis, keepdims, index_dtype)


@array_function
def nanargmin(
    x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False, index_dtype: Any = "int64"
) -> Array:
    """`argmin` that never picks a NaN. A slice of only NaN is a NumericsError."""
    return _select_number(ops.argmin, x, axis, keepdims, index_dtype)


@traceable
def top_k(x: ArrayLike, /, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Array, Array]:
    """`(values, indices)` of the k largest or smallest elements, best first. NaN is largest."""
    attrs = {"k": as_size(k, "k"), "axis": as_int(axis, "axis"), "largest": bool(largest)}
    values, indices = ops.top_k.many(value(x), **attrs)
    return Tracer(values), Tracer(indices)


def _to_sort(x: ArrayLike, axis: int | None, kind: str | None) -> tuple[Value, int]:
    check_choice("sort", "kind", kind or "stable", ["stable", "quicksort", "mergesort", "heapsort"])
    return along_or_flat(x, axis)


@array_function
def sort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    *,
    descending: bool = False,
    stable: bool | None = True,
    kind: str | None = None,
) -> Array:
    """The elements in order, with every NaN above +inf. It is always stable."""
    v, axis = _to_sort(x, axis, kind)
    return Tracer(ops.sort(v, axis=axis, descending=bool(descending)))


@array_function
def argsort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    *,
    descending: bool = False,
    stable: bool | None = True,
    kind: str | None = None,
) -> Array:
    """The indices that `sort` would take its elements from."""
    return Tracer(ops.argsort(*_to_sort(x, axis, kind), bool(descending)))
