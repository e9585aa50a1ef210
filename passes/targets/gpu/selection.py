"""top_k and search on a GPU."""

import functools
import math
from collections.abc import Callable

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Dim
from edgewise.ir.keys import index_dtype_for, moved_along, order_of
from edgewise.ir.ops.rules import replaced
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.search import by_halving
from edgewise.passes.targets.blocks import balanced_block

SORTED_AT_ONCE = 1024
"""XLA sorts a row of this length in one kernel, in shared memory."""

schedule_gpu = RuleSet()

Ranking = Callable[[Value], Value]


@schedule_gpu.rule(ops.search)
def search_without_a_loop(op: Op) -> Replacement:
    """The host would wait for the card at each step, to learn whether to take another."""
    return by_halving(*op.operands, **op.attrs, few=math.inf)


@schedule_gpu.rule(ops.top_k)
def top_k_by_blocks(op: Op) -> Replacement:
    """One pass takes the maximum of each block, and only the best blocks are sorted."""
    (x,), k = op.operands, op.attrs["k"]
    axis = op.attrs["axis"] % x.rank
    if not isinstance(k, int) or not k or not _block_length(x.shape[axis], k) or 0 in x.shape:
        return None
    positions = _best(x, order_of(op).rank_of, k, axis)
    return [moved_along(x, positions, axis), ops.cast(positions, dtypes.i64)]


def _block_length(length: Dim, k: int) -> int | None:
    if not isinstance(length, int) or length <= SORTED_AT_ONCE or length < 8 * k:
        return None
    return balanced_block(length, k)


def _best(x: Value, rank: Ranking, k: int, axis: int) -> Value:
    """The positions of the k best, which lie in the k blocks whose maxima are best.

    Ties go to the earlier block, and the blocks are searched in order, so the result is stable.
    """
    length, ranks = int(x.shape[axis]), rank(x)
    if not (block := _block_length(length, k)):
        positions = ops.iota(axis=axis, shape=x.shape, dtype=dtypes.i32)
        return ops.slice_axis(ops.sort.many(~ranks, positions, axis=axis)[1], axis, 0, k)

    along = functools.partial(replaced, x.shape, axis)
    count, worst = -(-length // block), dtypes.limits(ranks.dtype)[0]
    filler = ops.splat(worst, ranks.type.with_shape(()))
    padded = ops.pad(ranks, filler, start=(0,) * x.rank, shape=along(count * block))
    maxima = ops.max_(ops.reshaped(padded, along(count, block)), axes=(axis + 1,))
    blocks = ops.sort(_best(maxima, _itself, k, axis), axis=axis)

    dtype = index_dtype_for(length + block)
    starts = ops.unreduce(ops.cast(blocks, dtype) * block, along(k, block), [axis + 1])
    offsets = ops.iota(axis=axis + 1, shape=starts.shape, dtype=dtype)
    positions = ops.reshaped(starts + offsets, along(k * block))
    inside = ops.minimum(positions, length - 1)
    candidates = ops.select(positions < length, rank(ops.take_along(x, inside, axis)), worst)
    return ops.take_along(positions, _best(candidates, _itself, k, axis), axis)


def _itself(ranks: Value) -> Value:
    return ranks
