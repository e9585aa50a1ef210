"""Scatters by segments in plain StableHLO: in linear time, and with the error of a pairwise sum."""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.segments import starts_of
from edgewise.passes.rewriter import Replacement, RuleSet

_BLOCK = 64

expand_segments = RuleSet(repeat=False)


@expand_segments.rule(ops.scatter)
def count_starts(op: Op) -> Replacement:
    """A position's segment is the number of starts up to it, less one."""
    if (starts := starts_of(op)) is None:
        return None
    totals, rows, index = op.operands
    marks = ops.zeros_like(index), ops.splat(1, starts.type), ops.maximum(starts, 0)
    index = ops.cumsum(ops.scatter(*marks, axes=(0,), combine="add"), axis=0) - 1
    if op.attrs["combine"] != "add" or rows.dtype not in dtypes.INEXACT:
        return ops.scatter(totals, rows, index, **op.attrs)
    wide = dtypes.widened(rows.dtype)
    return ops.cast(_add_runs(ops.cast(totals, wide), ops.cast(rows, wide), index), rows.dtype)


def _add_runs(totals: Value, rows: Value, index: Value) -> Value:
    """A block that lies within one segment enters as one term."""
    length = rows.shape[0]
    if not isinstance(length, int) or length <= _BLOCK:
        return ops.scatter(totals, rows, index, axes=(0,), combine="add")
    count = length // _BLOCK
    blocks, owners = (
        ops.reshaped(ops.slice_axis(x, 0, 0, count * _BLOCK), (count, _BLOCK, *x.shape[1:]))
        for x in (rows, index)
    )
    first, last = (ops.reshaped(ops.slice_axis(owners, 1, i, 1), [count]) for i in (0, _BLOCK - 1))
    is_whole = ops.eq(first, last) & (first >= 0)
    in_block = ops.reshaped(ops.spread(is_whole, owners.shape, [0]), [count * _BLOCK])
    outside = ops.splat(False, is_whole.type.with_shape(()))
    in_block = ops.pad(in_block, outside, start=(0,), shape=(length,))
    totals = ops.scatter(totals, rows, ops.select(in_block, -1, index), axes=(0,), combine="add")
    return _add_runs(totals, ops.sum_(blocks, axes=(1,)), ops.select(is_whole, first, -1))
