"""top_k and sort on a CPU."""

from __future__ import annotations

import functools
import math

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.passes.decompose import index_dtype_for
from edgewise.passes.keys import Order, from_bits, to_bits
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.schedule.lanes import Lanes, stored
from edgewise.passes.schedule.selection import SMALL

FEW = 8
MANY = 2**16
"""Fewer elements than this are sorted sooner than more code is compiled for them."""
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

    Blocks of about sqrt(length / k) make the two smaller searches equally long. That takes an
    axis of at least 8k.
    """
    lanes, k = Lanes.of(op), op.attrs["k"]
    if lanes is None or not isinstance(k, int) or k == 0 or lanes.size == 0:
        return None
    block = 1 << (math.isqrt(2 * lanes.length // k).bit_length() - 1)
    block = min(block, LARGEST_BLOCK if lanes.inner == 1 else 16)
    if block < SMALLEST_BLOCK or lanes.size < SMALL:
        return None
    rank = lanes.order.rank

    def best(ranks: Value) -> Value:
        found = ops.top_k.many(stored(ranks), k=k, axis=1)[1]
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


def _packed(ranks: Value, positions: Value | int) -> Value:
    """Rank and position in one i64. No two are equal, and their order is the stable one."""
    if ranks.dtype == dtypes.u32:
        ranks = ops.bitcast(ranks ^ 2**31, dtype=dtypes.i32)
    return (ops.cast(ranks, dtypes.i64) << 32) | positions


def _sorted_positions(ranks: Value, axis: int) -> Value:
    positions = ops.iota(axis=axis, shape=ranks.shape, dtype=dtypes.i64)
    return ops.sort(_packed(ranks, positions), axis=axis) & _LOW_HALF


@sorting.rule(ops.top_k)
def top_k_one_by_one(op: Op) -> Replacement:
    """Each pick is the least packed key above the one before, from slices compared whole."""
    lanes, k = Lanes.of(op), op.attrs["k"]
    if lanes is None or not _can_pack(lanes.x, op.attrs["axis"]) or not isinstance(k, int):
        return None
    if not 0 < k <= FEW or lanes.length >= 8 * FEW or lanes.size < MANY:
        return None
    packed = [_packed(~lanes.order.rank_of(lanes.span(j, 1)), j) for j in range(lanes.length)]

    def pick(before: Value) -> list[Value]:
        left = (ops.select(key >= before, key, 2**63 - 1) for key in packed)
        least = functools.reduce(ops.minimum, left)
        return [least + 1, ops.cast(least & _LOW_HALF, dtypes.i32)]

    _, picks = ops.build_scan(pick, [ops.splat(-(2**63), packed[0].type)], [], k)
    picks = ops.reshaped(picks, (k, lanes.outer, lanes.inner))
    return _top_k_results(op, lanes, ops.transpose(picks, axes=(1, 0, 2)))


@sorting.rule(ops.top_k)
def top_k_by_packed_sort(op: Op) -> Replacement:
    """The start of a sort, of the one array that XLA sorts quickly."""
    lanes, k = Lanes.of(op), op.attrs["k"]
    if lanes is None or not _can_pack(lanes.x, op.attrs["axis"]) or not isinstance(k, int) or not k:
        return None
    shape = (lanes.outer, lanes.length, lanes.inner)
    ranks = lanes.order.rank_of(ops.reshaped(lanes.span(0, lanes.length), shape))
    return _top_k_results(op, lanes, ops.slice_axis(_sorted_positions(~ranks, 1), 1, 0, k))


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
    order = ops.cast(_sorted_positions(~ranks if descending else ranks, axis), dtypes.i32)

    def moved(x: Value) -> Value:
        if (iota := x.made_by(ops.iota)) and iota.attrs["axis"] == axis:
            return ops.cast(order, x.dtype)
        return from_bits(
            ops.take_along(to_bits(x) if x.dtype in dtypes.FLOAT else x, order, axis), x.dtype
        )

    return [moved(x) for x in op.operands]
