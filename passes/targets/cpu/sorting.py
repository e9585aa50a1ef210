"""top_k and sort on a CPU."""

import functools

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.keys import Order, index_dtype_for, moved_along
from edgewise.ir.types import TensorType
from edgewise.passes.legalize.kth import expand_kth
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.targets.blocks import balanced_block
from edgewise.passes.targets.cpu.axis_view import AxisView, stored
from edgewise.passes.targets.cpu.selection import SMALL

FEW = 8
MANY = 2**16
"""Fewer elements than this are sorted sooner than more code is compiled for them."""
SMALLEST_BLOCK = 4
LARGEST_BLOCK = 256

sorting = RuleSet()
sorting.rule(ops.kth)(expand_kth)  # The sort that it may build is then scheduled too.

_LOW_HALF = 2**32 - 1


def _searchable(op: Op) -> AxisView | None:
    view, k = AxisView.of(op), op.attrs["k"]
    return view if view and view.size and isinstance(k, int) and k else None


def _top_k_results(op: Op, view: AxisView, positions: Value) -> list[Value]:
    found = view.order.element(view.at(positions)), ops.cast(positions, dtypes.i64)
    return [ops.reshaped(x, op.results[0].shape) for x in found]


@sorting.rule(ops.top_k)
def top_k_by_counting(op: Op) -> Replacement:
    """An element's place is the number that beat it. This needs no memory between its steps."""
    view = _searchable(op)
    if view is None or view.length > FEW or view.size < MANY:
        return None
    shape = (view.outer, op.attrs["k"], view.inner)
    keys = [
        ops.unreduce(ops.reshaped(view.order.key(view.span(j, 1)), shape[::2]), shape, [1])
        for j in range(view.length)
    ]
    ranks = list(map(view.order.rank, keys))
    wanted = ops.iota(axis=1, shape=shape, dtype=dtypes.i32)
    key, position = keys[0], ops.zeros_like(wanted)
    for j, rank in enumerate(ranks[1:], 1):
        beaten = [other >= rank for other in ranks[:j]] + [other > rank for other in ranks[j + 1 :]]
        is_here = ops.eq(
            wanted, functools.reduce(ops.add, (ops.cast(b, dtypes.i32) for b in beaten))
        )
        key, position = ops.select(is_here, keys[j], key), ops.select(is_here, j, position)
    found = view.order.element(key), ops.cast(position, dtypes.i64)
    return [ops.reshaped(x, op.results[0].shape) for x in found]


@sorting.rule(ops.top_k)
def top_k_by_blocks(op: Op) -> Replacement:
    view, k = _searchable(op), op.attrs["k"]
    if view is None or view.size < SMALL or not _block_length(view, k):
        return None
    # Searching this much directly takes about as long as the first pass, and less code.
    small_share = max(view.size // (8 if k <= FEW else 256), 1024)
    return _top_k_results(op, view, _by_blocks(view, k, small_share))


@sorting.rule(ops.top_k)
def top_k_by_packed_keys(op: Op) -> Replacement:
    view = _searchable(op)
    if view is None or not _can_pack(view.x, op.attrs["axis"]):
        return None
    return _top_k_results(op, view, _directly(view, op.attrs["k"], MANY))


def _block_length(view: AxisView, k: int) -> int | None:
    """None below 8k."""
    block = min(balanced_block(view.length, k), LARGEST_BLOCK if view.inner == 1 else 16)
    return block if block >= SMALLEST_BLOCK else None


def _by_blocks(view: AxisView, k: int, small_share: int) -> Value:
    """The k best elements lie in the k blocks whose maxima are best, ties going to the earlier."""
    block, rank = _block_length(view, k), view.order.rank
    assert block

    def best(ranks: Value) -> Value:
        rest = AxisView(
            stored(ranks), Order(ranks.dtype), [[0], [1], [2]], *ranks.type.static_shape
        )
        if rest.size > small_share and _block_length(rest, k):
            found = _by_blocks(rest, k, small_share)
        else:
            found = _directly(rest, k, SMALL)
        return ops.cast(found, index_dtype_for(view.length + block))

    blocks = ops.sort(best(rank(view.block_maxima(block))), axis=1)
    positions = view.positions_in(blocks, block)
    ranks = rank(view.at(ops.minimum(positions, view.length - 1)))
    chosen = best(ops.select(positions < view.length, ranks, view.order.worst))
    return ops.take_along(blocks, chosen / block, 1) * block + (chosen & (block - 1))


def _directly(view: AxisView, k: int, many: int) -> Value:
    """The [outer, k, inner] positions of the best, without blocks."""
    if k <= FEW and view.size >= many and _can_pack(view.x, *view.groups[1]):
        return _one_by_one(view, k)
    return ops.slice_axis(_sorted_positions(~_ranks(view), 1), 1, 0, k)


def _ranks(view: AxisView) -> Value:
    shape = (view.outer, view.length, view.inner)
    return view.order.rank_of(ops.reshaped(view.span(0, view.length), shape))


def _one_by_one(view: AxisView, k: int) -> Value:
    """Each pick is the least packed key above the one before."""
    last = 2**63 - 1

    def pick(start: Value) -> list[Value]:
        keys = _packed(~_ranks(view), 1)  # Made in the loop, they need no memory.
        keys = ops.select(keys >= ops.unreduce(start, keys.shape, [1]), keys, last)
        (least,) = ops.fold([keys], [last], lambda a, b: [ops.minimum(a, b)], [1])
        return [least + 1, ops.cast(least & _LOW_HALF, dtypes.i32)]

    first = ops.splat(-last - 1, TensorType((view.outer, view.inner), dtypes.i64))
    return ops.transpose(ops.build_scan(pick, [first], [], k)[1], axes=(1, 0, 2))


def _can_pack(x: Value, axis: int) -> bool:
    return x.dtype.itemsize <= 4 and dims.at_least(2**31 - 1, x.shape[axis])


def _packed(ranks: Value, axis: int) -> Value:
    """Rank and position in one i64. No two are equal, and their order is the stable one."""
    if ranks.dtype == dtypes.u32:
        ranks = ops.bitcast(ranks ^ 2**31, dtype=dtypes.i32)
    positions = ops.iota(axis=axis, shape=ranks.shape, dtype=dtypes.i64)
    return (ops.cast(ranks, dtypes.i64) << 32) | positions


def _sorted_positions(ranks: Value, axis: int) -> Value:
    if _can_pack(ranks, axis):
        return ops.sort(_packed(ranks, axis), axis=axis) & _LOW_HALF
    positions = ops.iota(axis=axis, shape=ranks.shape, dtype=dtypes.i64)
    return ops.sort.many(ranks, positions, axis=axis)[1]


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
    return [moved_along(x, order, axis) for x in op.operands]
