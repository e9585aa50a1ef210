"""Ops that rank elements. The padding ranks last, and loses its ties since it also lies last."""

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.rules import normalized, pick
from edgewise.passes.transforms.padding.bucket import (
    Bucket,
    Values,
    alike,
    fit_axes,
    ranks_last,
    rule,
)
from edgewise.passes.transforms.padding.layout import renumbered


def _ranked_last(bucket: Bucket, op: Op, x: Value, descending: bool) -> Value:
    return bucket.filled(x, op.operands[0].shape, op.axes, ranks_last(x.dtype, descending))


@rule(ops.max_, ops.min_, ops.argmax, ops.argmin, ops.max_with_index, ops.min_with_index)
def _extreme(bucket: Bucket, op: Op, x: Value) -> Values:
    """Here a NaN would win."""
    is_least, true = op.kind in (ops.min_, ops.argmin, ops.min_with_index), op.operands[0].shape
    x = bucket.filled(x, true, op.axes, dtypes.limits(x.dtype)[is_least])
    if "dtype" not in op.attrs:
        return op.kind.many(x, **op.attrs)
    *values, index = op.kind.many(x, **{**op.attrs, "dtype": dtypes.i64})
    axes = normalized(op.axes, x.rank)
    index = renumbered(bucket, index, pick(x.shape, axes), pick(true, axes))
    return [*values, ops.cast(index, op.attrs["dtype"])]


@rule(ops.sort)
def _sort(bucket: Bucket, op: Op, *operands: Value) -> Values:
    (axis,) = normalized(op.axes, operands[0].rank)
    return bucket.sort(alike(operands), axis, op.operands[0].shape[axis], op.attrs["descending"])


@rule(ops.top_k)
def _top_k(bucket: Bucket, op: Op, x: Value) -> Values:
    attrs, (axis,) = bucket.attributes(op), normalized(op.axes, x.rank)
    x = fit_axes(x, {axis: dims.maximum(x.shape[axis], attrs["k"])})
    return ops.top_k.many(_ranked_last(bucket, op, x, attrs["largest"]), **attrs)


@rule(ops.kth)
def _kth(bucket: Bucket, op: Op, *operands: Value) -> Values:
    (axis,) = normalized(op.axes, operands[0].rank)
    (x, places), size = alike(operands, but=axis), op.operands[0].shape[axis]
    places = ops.minimum(places, bucket.size(size - 1, places.type))
    found = ops.kth.many(_ranked_last(bucket, op, x, descending=False), places, **op.attrs)
    return [bucket.zero_if_empty(y, [size]) for y in found]


@rule(ops.search)
def _search(bucket: Bucket, op: Op, table: Value, keys: Value) -> Value:
    true = op.operands[0].shape
    table = bucket.filled(table, true, None, ranks_last(table.dtype, descending=False))
    found = ops.search(table, keys, **op.attrs)
    return ops.minimum(found, bucket.size(true[0], found.type))
