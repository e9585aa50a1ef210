"""Ops that take positions from data. Each axis ends at its true size."""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.rules import pick, without
from edgewise.passes.transforms.padding.bucket import Bucket, alike, fit, rule


@rule(ops.gather)
def _gather(bucket: Bucket, op: Op, x: Value, *given: Value) -> Value:
    sizes, indices = pick(op.operands[0].shape, op.axes), alike(given)
    if bucket.varying(sizes):
        indices = [ops.cast(index, dtypes.i64) for index in indices]
    for i, (index, size) in enumerate(zip(indices, sizes, strict=True)):
        if bucket.varying([size]) and not _stays_inside(bucket, op, i):
            indices[i] = ops.minimum(index, bucket.size(size - 1, index.type))
    return bucket.zero_if_empty(ops.gather(x, *indices, **op.attrs), sizes)


def _stays_inside(bucket: Bucket, op: Op, i: int) -> bool:
    """Whether an index only counts along its axis. Later passes know `take_along` by that."""
    index, size = op.operands[1 + i], op.operands[0].shape[op.axes[i]]
    while spread := index.made_by(ops.broadcast, ops.reshape):
        index = spread.operands[0]
    counted = index.made_by(ops.iota)
    return bool(counted and bucket.at_least(size, index.shape[counted.attrs["axis"]]))


@rule(ops.scatter)
def _scatter(bucket: Bucket, op: Op, x: Value, updates: Value, *given: Value) -> Value:
    """An update past the true size lands in the padding, unless that would break `unique`."""
    first, *others = indices = alike(given)
    sizes = pick(op.operands[0].shape, op.axes)
    for index, size in zip(indices, sizes, strict=True):
        if op.attrs["unique"] and bucket.varying([size]):
            wide = ops.cast(index, dtypes.i64)
            first = ops.select(wide < bucket.size(size, wide.type), first, -1)
    first = bucket.filled(first, op.operands[2].shape, None, -1)
    updates = fit(updates, first.shape + without(x.shape, op.axes))
    return ops.scatter(x, updates, first, *others, **op.attrs)
