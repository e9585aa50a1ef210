"""top_k and sort on a CPU."""

from __future__ import annotations

import math

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.passes.decompose import index_dtype_for, order_of
from edgewise.passes.keys import Order, from_bits, to_bits
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.schedule.lanes import Lanes

FEW = 8
SMALLEST_BLOCK = 4
LARGEST_BLOCK = 256

sorting = RuleSet()

_LOW_HALF = 2**32 - 1


def _top_k_results(op: Op, lanes: Lanes, positions: Value) -> list[Value]:
    found = lanes.order.element(lanes.at(positions)), ops.cast(positions, dtypes.i64)
    return [ops.reshaped(x, op.results[0].shape) for x in found]


@sorting.rule(ops.top_k)
def top_k_by_blocks(op: Op) -> Replacement:
    """The k best elements lie in the k blocks whose maxima are best, ties going to the earlier.

    Blocks of about sqrt(length / k) make the two smaller searches equally long.
    """
    lanes, k = Lanes.of(op), op.attrs["k"]
    if lanes is None or not isinstance(k, int) or k == 0 or lanes.size == 0:
        return None
    block = 1 << (math.isqrt(lanes.length // k).bit_length() - 1)
    block = min(block, LARGEST_BLOCK if lanes.inner == 1 else 16)
    if block < SMALLEST_BLOCK:
        return None
    rank = lanes.order.rank

    def best(ranks: Value) -> Value:
        found = ops.top_k.many(ops.barrier(ranks), k=k, axis=1)[1]
        return ops.cast(found, index_dtype_for(lanes.length + block))

    blocks = ops.sort(best(rank(lanes.block_maxima(block))), axis=1)
    positions = lanes.positions_in(blocks, block)
    ranks = rank(lanes.at(ops.minimum(positions, lanes.length - 1)))
    chosen = best(ops.select(positions < lanes.length, ranks, lanes.order.worst))
    return _top_k_results(
        op, lanes, ops.take_along(blocks, chosen / block, 1) * block + (chosen & (block - 1))
    )


def _can_pack(x: Value, axis: int) -> bool:
    return x.dtype.itemsize <= 4 and dims.at_least(2**31 - 1, x.shape[axis])


def _packed(ranks: Value, axis: int) -> Value:
    """Rank and position in one i64. No two are equal, and their order is the stable one."""
    if ranks.dtype == dtypes.u32:
        ranks = ops.bitcast(ranks ^ 2**31, dtype=dtypes.i32)
    positions = ops.iota(axis=axis, shape=ranks.shape, dtype=dtypes.i64)
    return (ops.cast(ranks, dtypes.i64) << 32) | positions


@sorting.rule(ops.top_k)
def top_k_packed(op: Op) -> Replacement:
    """A few are picked one after another, each the least packed key above the one before."""
    lanes, k = Lanes.of(op), op.attrs["k"]
    if (
        lanes is None
        or not isinstance(k, int)
        or k == 0
        or not _can_pack(lanes.x, op.attrs["axis"])
    ):
        return None
    packed = _packed(~order_of(op).rank(lanes.span(0, lanes.length)), 1)
    if k > FEW:
        first = ops.slice_axis(ops.sort(packed, axis=1), 1, 0, k)
    else:
        picks = [ops.min_(packed, axes=(1,))]
        while len(picks) < k:
            is_left = packed > ops.unreduce(picks[-1], packed.shape, [1])
            picks.append(ops.min_(ops.select(is_left, packed, 2**63 - 1), axes=(1,)))
        first = ops.concat(
            *(ops.reshape(x, shape=(lanes.outer, 1, lanes.inner)) for x in picks), axis=1
        )
    return _top_k_results(op, lanes, first & _LOW_HALF)


@sorting.rule(ops.sort)
def sort_one_integer_array(op: Op) -> Replacement:
    """XLA sorts a lone array of integers several times faster than anything else."""
    keys, descending = op.operands[0], op.attrs["descending"]
    axis = op.attrs["axis"] % keys.rank
    if len(op.operands) == 1 and keys.dtype in dtypes.INTEGER:
        return ~ops.sort(~keys, axis=axis) if descending else None
    if not _can_pack(keys, axis):
        return None
    ranks = Order(keys.dtype).rank_of(keys)
    order = ops.sort(_packed(~ranks if descending else ranks, axis), axis=axis) & _LOW_HALF
    order = ops.cast(order, dtypes.i32)

    def moved(x: Value) -> Value:
        if (iota := x.made_by(ops.iota)) and iota.attrs["axis"] == axis:
            return ops.cast(order, x.dtype)
        return from_bits(
            ops.take_along(to_bits(x) if x.dtype in dtypes.FLOAT else x, order, axis), x.dtype
        )

    return [moved(x) for x in op.operands]
