"""Reductions over the rows that share an id, and counting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike, Known
from edgewise.frontend.core.dispatch import named, traceable
from edgewise.frontend.core.operands import as_size, caller, floating, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, known, require, with_rank
from edgewise.frontend.numpy.factors import running_exponents, shifted
from edgewise.frontend.numpy.indexing.bounds import as_index
from edgewise.frontend.numpy.reductions import accumulator_dtype
from edgewise.frontend.numpy.slopes import with_derivatives_of
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices, as_rows
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_dtype, check_same_shape, check_shape
from edgewise.math._define import defined
from edgewise.math._reductions import integer_mean

Reducer = Callable[[Value, Value, Dim], Value]
"""From rows, their ids and the number of segments to a row for each. Negative ids are left out."""


def _scattered(rows: Value, ids: Value, count: Dim, start: Any, combine: str) -> Value:
    empty = ops.splat(start, rows.type.with_shape((count, *rows.shape[1:])))
    return ops.scatter(empty, rows, ids, axes=(0,), combine=combine)


def _sum(rows: Value, ids: Value, count: Dim) -> Value:
    return _scattered(rows, ids, count, 0, "add")


def _sizes(ids: Value, like: Value) -> Value:
    return ops.spread(_sum(ops.splat(1, ids.type), ids, like.shape[0]), like.shape, [0])


def _mean(rows: Value, ids: Value, count: Dim) -> Value:
    wide = dtypes.widened(accumulator_dtype(rows.dtype, None))
    total = _sum(ops.cast(rows, wide), ids, count)
    sizes = Tracer(ops.maximum(_sizes(ids, total), 1))
    return value(integer_mean(Tracer(total), sizes), rows.dtype)


def _sqrt_n(rows: Value, ids: Value, count: Dim) -> Value:
    total = _sum(ops.cast(rows, dtypes.widened(floating(rows.dtype))), ids, count)
    sizes = ops.cast(ops.maximum(_sizes(ids, total), 1), total.dtype)
    return ops.cast(total / ops.sqrt(sizes), floating(rows.dtype))


def _product_of_neighbours(x: Value, ids: Value, side: int) -> Value:
    """Of the rows in each row's segment that lie before it (side -1), or after it (side 1)."""
    places, length = ops.iota(axis=0, shape=ids.shape, dtype=dtypes.i64), ids.shape[0]

    def neighbour(x: Value, step: Value) -> Value:
        source = places + ops.spread(step * side, places.shape)
        joins = ops.in_range([source], ids.shape) & ops.eq(ops.gather(ids, source, axes=(0,)), ids)
        return ops.select(ops.spread(joins, x.shape, [0]), ops.gather(x, source, axes=(0,)), 1)

    return ops.build_while(
        lambda step, _: step < ops.dim(size=length),
        lambda step, x: [step * 2, neighbour(x, step) * x],
        [value(1), neighbour(x, value(1))],
        length.bit_length() if isinstance(length, int) else 48,
    )[1]


def _product(rows: Value, ids: Value, count: Dim) -> Value:
    """From running products, which unlike a scatter give the derivative at 0."""
    ids, order = ops.sort.many(ids, ops.iota(axis=0, shape=ids.shape, dtype=dtypes.i64), axis=0)
    x = ops.gather(ops.cast(rows, dtypes.widened(rows.dtype)), order, axes=(0,))
    if x.dtype not in dtypes.INEXACT:
        return _scattered(_product_of_neighbours(x, ids, -1) * x, ids, count, 1, "set")
    # Powers of two are set aside, so that no partial product leaves the range.
    before, after = running_exponents(x, 0)
    factors, exponents = shifted(x, before - after), _sum(after - before, ids, count)
    earlier, later = (_product_of_neighbours(factors, ids, side) for side in (-1, 1))
    found = shifted(_scattered(earlier * factors, ids, count, 1, "set"), exponents)
    slopes = shifted(earlier * later, ops.gather(exponents, ids, axes=(0,)) + before - after)
    found = with_derivatives_of(found, _sum(ops.sloped(x, (x, slopes)), ids, count))
    return ops.cast(found, rows.dtype)


def _extreme(combine: str, *, empty_is_zero: bool) -> Reducer:
    def reducer(rows: Value, ids: Value, count: Dim) -> Value:
        check_dtype(caller(), rows.type, dtypes.ORDERED)
        worst = dtypes.limits(rows.dtype)[combine == "min"]
        found = _scattered(rows, ids, count, worst, combine)
        if rows.dtype in dtypes.FLOAT:
            worst = np.copysign(float(dtypes.finfo(rows.dtype).max), worst)
        return ops.select(ops.eq(_sizes(ids, found), 0), 0 if empty_is_zero else worst, found)

    return reducer


def _check_ids(ok: Value, ids: Value, count: Dim) -> None:
    message = f"{caller()} is given {{0}}, but has room for 0 up to {{1}}"
    last = ops.size_like(count - 1, ids.type)
    ops.check.many(ok, ids, last, error="BoundsError", message=message, hint="raise the size")


def _reduce(reducer: Reducer, data: ArrayLike, segment_ids: ArrayLike, count: Dim) -> Array:
    check_shape(caller(), (count,))
    rows, ids = as_rows(IndexedSlices(data, segment_ids), caller())
    check_dtype(caller(), rows.type, dtypes.NUMBER)
    _check_ids(ids < ops.size_like(count, ids.type), ids, count)
    return Tracer(reducer(rows, ids, count))


def _unsorted(kind: str, reducer: Reducer, doc: str) -> Callable[..., Array]:
    def function(
        data: ArrayLike, segment_ids: ArrayLike, num_segments: Known, name: str | None = None
    ) -> Array:
        return _reduce(reducer, data, segment_ids, as_size(num_segments, "num_segments"))

    return defined(function, f"unsorted_segment_{kind}", f"{doc} Negative ids are left out.")


def _count_for(ids: ArrayLike, name: str, hint: str) -> int:
    """One more than the largest id, which must be known when tracing."""
    held = known(ids, name, hint)
    return max(int(held.max()) + 1, 0) if held.size and held.dtype in dtypes.INTEGER else 0


def _sorted(kind: str, reducer: Reducer, doc: str) -> Callable[..., Array]:
    def compiled(data: ArrayLike, segment_ids: ArrayLike, count: int) -> Array:
        ids = with_rank(segment_ids, "segment_ids", 1)
        message, hint = "segment_ids must rise from 0 or more", f"use unsorted_segment_{kind}"
        for ok in (ids[:-1] <= ids[1:], ids >= 0):
            require(ok, "BoundsError", message, hint)
        return _reduce(reducer, data, ids, count)

    def function(data: ArrayLike, segment_ids: ArrayLike, name: str | None = None) -> Array:
        hint = f"write unsorted_segment_{kind}(data, segment_ids, num_segments)"
        return run(data, segment_ids, _count_for(segment_ids, "segment_ids", hint))

    run = defined(compiled, f"segment_{kind}", None)
    return named(function, run.__name__, f"{doc} The ids are sorted, and may not be traced.")


_SUM, _MEAN = "The sum of each segment's rows.", "Each segment's mean, or 0 for an empty one."
_PRODUCT = "The product of each segment's rows."

segment_sum = _sorted("sum", _sum, _SUM)
segment_mean = _sorted("mean", _mean, _MEAN)
segment_prod = _sorted("prod", _product, _PRODUCT)
segment_max, segment_min = (
    _sorted(
        kind, _extreme(kind, empty_is_zero=True), f"Each segment's {kind}, or 0 if it is empty."
    )
    for kind in ("max", "min")
)
unsorted_segment_sum = _unsorted("sum", _sum, _SUM)
unsorted_segment_mean = _unsorted("mean", _mean, _MEAN)
unsorted_segment_prod = _unsorted("prod", _product, _PRODUCT)
unsorted_segment_sqrt_n = _unsorted("sqrt_n", _sqrt_n, "Each segment's sum over its size's root.")
unsorted_segment_max, unsorted_segment_min = (
    _unsorted(
        kind,
        _extreme(kind, empty_is_zero=False),
        f"Each segment's {kind}, or the {worst} finite number if it is empty.",
    )
    for kind, worst in (("max", "lowest"), ("min", "highest"))
)


def _counted(x: ArrayLike, count: Dim, *, skips_larger: bool = False) -> Value:
    v = value(x)
    ids = ops.cast(v, dtypes.i64) if 0 in v.shape else as_index(v)
    _check_ids(ids >= 0 if skips_larger else ops.in_range([ids], (count,)), ids, count)
    return ids


def _tally(indices: list[Value], shape: tuple[Dim, ...], weights: ArrayLike, dtype: Any) -> Array:
    check_shape(caller(), shape)
    amounts = value(1, dtype, indices[0].shape) if weights is None else value(weights, dtype)
    check_same_shape(caller(), indices[0].type, amounts.type)
    nothing, axes = ops.splat(0, amounts.type.with_shape(shape)), tuple(range(len(shape)))
    return Tracer(ops.scatter(nothing, amounts, *indices, axes=axes, combine="add"))


def bincount(
    arr: ArrayLike,
    weights: ArrayLike = None,
    minlength: int | None = None,
    maxlength: int | None = None,
    dtype: Any = "int32",
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Array:
    """The count or the weight of each integer under `maxlength`. `axis=-1` counts each row apart.

    If `arr` is traced, `minlength` is the result's length.
    """
    if axis not in (None, 0, -1) or (binary_output and weights is not None):
        raise ShapeError(
            f"bincount cannot have axis={axis} with these options",
            "axis is None, 0 or -1, and binary_output takes no weights",
        )
    length = 0 if minlength is None else as_size(minlength, "minlength")
    if minlength is None or not isinstance(arr, Tracer):
        length = dims.maximum(length, _count_for(arr, "arr", "pass minlength, above every value"))
    limit = None if maxlength is None else as_size(maxlength, "maxlength")
    is_cut = limit is not None and dims.at_least(length, limit)
    length = limit if is_cut and limit is not None else length
    return _bincount(arr, weights, length, is_cut, dtype, axis == -1, binary_output)


@traceable
def _bincount(
    arr: ArrayLike,
    weights: ArrayLike,
    length: Dim,
    is_cut: bool,
    dtype: Any,
    by_row: bool,
    binary: bool,
) -> Array:
    ids = _counted(arr, length, skips_larger=is_cut)
    rows = range(ids.rank - 1 if by_row else 0)
    indices = [*(ops.iota(axis=a, shape=ids.shape, dtype=ids.dtype) for a in rows), ids]
    shape = (*ids.shape[: len(rows)], length)
    counts = _tally(indices, shape, weights, None)
    return counts if weights is not None else array(counts > 0 if binary else counts, dtype)


def confusion_matrix(
    labels: ArrayLike,
    predictions: ArrayLike,
    num_classes: int | None = None,
    weights: ArrayLike = None,
    dtype: Any = "int32",
    name: str | None = None,
) -> Array:
    """How often each label (the row) meets each prediction. Traced input needs `num_classes`."""
    if num_classes is None:
        num_classes = max(
            _count_for(x, "classes", "pass num_classes") for x in (labels, predictions)
        )
    return _confusion_matrix(
        labels, predictions, as_size(num_classes, "num_classes"), weights, dtype
    )


@traceable
def _confusion_matrix(
    labels: ArrayLike, predictions: ArrayLike, count: Dim, weights: ArrayLike, dtype: Any
) -> Array:
    rows, columns = (_counted(x, count) for x in (labels, predictions))
    check_same_shape("confusion_matrix", rows.type, columns.type)
    return _tally([rows, columns], (count, count), weights, dtypes.as_dtype(dtype))
