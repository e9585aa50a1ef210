"""XLA's GPU backend joins the updates of a scatter with atomics (jaxlib 0.10 to 0.12).

So a float sum changes from run to run, and a maximum may keep -0 over +0. There are no atomics of
128 bits, so it takes updates of complex128 one at a time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.keys import Order, index_dtype_for
from edgewise.ir.ops.indexing import SORTING_COST, flat_position, neutral
from edgewise.ir.ops.rules import pick
from edgewise.passes.rewriter import Replacement, RuleSet

ordered_scatters = RuleSet()

_BLOCK = 16
_MOST_LEVELS = 6
"""For a count that has a name. Of 2**32 updates, the last level then gets 4096."""
_LAUNCH = 2**16
"""To launch a kernel takes at least as long as to move so many elements."""


class _Monoid(NamedTuple):
    """How updates are joined, and the way to and from the type in which that is done."""

    join: Callable[[Value, Value], Value]
    identity: Any
    enter: Callable[[Value], Value]
    leave: Callable[[Value], Value]


@ordered_scatters.rule(ops.scatter, on=dtypes.INEXACT)
def join_in_order(op: Op) -> Replacement:
    x, updates, *indices = op.operands
    combine, count = op.attrs["combine"], indices[0].type.size
    if combine == "set" or op.attrs["unique"] or count == 1:
        return None
    if 0 in x.shape + updates.shape:
        return x
    if combine == "add":
        wide = dtypes.widened(x.dtype)
        casts = (lambda y: ops.cast(y, wide)), (lambda y: ops.cast(y, x.dtype))
        return _by_sorting(op, _Monoid(ops.add, neutral("add", wide), *casts))
    order = Order(x.dtype, largest=combine == "max")
    if dims.at_least(x.type.size, SORTING_COST * count + 4 * updates.type.size):
        return _by_sorting(op, _Monoid(ops.maximum, order.worst, order.key, order.element))
    # Integers have one maximum in any order.
    keys = order.key(x), order.key(updates)
    return order.element(ops.scatter(*keys, *indices, axes=op.attrs["axes"], combine="max"))


def _by_sorting(op: Op, monoid: _Monoid) -> Value:
    """The last update to each position writes for all of them. No work grows with the table."""
    x, updates, *indices = op.operands
    axes, count = op.attrs["axes"], indices[0].type.size
    sizes = pick(x.shape, axes)
    keys = ops.cast(flat_position(indices, sizes), index_dtype_for(dims.product(sizes)))
    places = ops.iota(axis=0, shape=(count,), dtype=index_dtype_for(count))
    # XLA would take many seconds to sort constant keys while it compiles.
    keys, order = ops.sort.many(ops.barrier(ops.reshaped(keys, [count])), places, axis=0)

    def in_order(y: Value) -> Value:
        return ops.gather(ops.reshaped(y, (count, *y.shape[indices[0].rank :])), order, axes=(0,))

    totals = _running_totals(keys, monoid.enter(in_order(updates)), monoid)
    first, *others = map(in_order, indices)
    if (number := ops.splat_value(x)) is None:
        old = ops.gather(x, first, *others, axes=axes)
    else:
        old = ops.splat(number, x.type.with_shape(totals.shape))
    new = monoid.leave(monoid.join(monoid.enter(old), totals))
    is_end = ops.eq(places, ops.size_like(count - 1, places.type))
    is_last = is_end | ops.ne(keys, ops.gather(keys, places + 1, axes=(0,)))
    return ops.scatter(x, new, ops.select(is_last, first, -1), *others, axes=axes, unique=True)


def _running_totals(keys: Value, rows: Value, monoid: _Monoid, level: int = 1) -> Value:
    """Each row joined with the earlier ones of its key, as a tree, for keys that are sorted.

    That is done within blocks. The last rows of the blocks are then the same problem, but shorter.
    """
    length, rest = keys.shape[0], rows.shape[1:]
    is_top = dims.at_least(_BLOCK, length) or level == _MOST_LEVELS
    count, block = (1, length) if is_top else ((length + _BLOCK - 1) // _BLOCK, _BLOCK)
    keys, rows = (_in_blocks(y, count, block) for y in (keys, rows))

    pairs = (count, block, block)
    mine, other = (ops.iota(axis=axis, shape=pairs, dtype=dtypes.i32) for axis in (1, 2))
    counts = (other <= mine) & ops.eq(*(ops.unreduce(keys, pairs, [axis]) for axis in (2, 1)))
    terms = ops.unreduce(rows, (*pairs, *rest), [1])
    terms = ops.select(ops.spread(counts, terms.shape, range(3)), terms, monoid.identity)
    (totals,) = ops.fold([terms], [monoid.identity], lambda a, b: [monoid.join(a, b)], [2])

    if not is_top:
        last_keys, last_totals = (
            ops.reshaped(ops.slice_axis(y, 1, block - 1, 1), (count, *y.shape[2:]))
            for y in (keys, totals)
        )
        last_totals = _running_totals(last_keys, last_totals, monoid, level + 1)
        before = ops.iota(axis=0, shape=keys.shape, dtype=index_dtype_for(count)) - 1
        goes_on = (before >= 0) & ops.eq(keys, ops.gather(last_keys, before, axes=(0,)))
        joined = monoid.join(ops.gather(last_totals, before, axes=(0,)), totals)
        totals = ops.select(ops.spread(goes_on, totals.shape, range(2)), joined, totals)
    return ops.slice_axis(ops.reshaped(totals, (count * block, *rest)), 0, 0, length)


def _in_blocks(x: Value, count: dims.Dim, block: dims.Dim) -> Value:
    """The padding comes last, so it reaches no total that is kept."""
    zero, rest = ops.splat(0, x.type.with_shape(())), x.shape[1:]
    padded = ops.pad(x, zero, start=(0,) * x.rank, shape=(count * block, *rest))
    return ops.reshaped(padded, (count, block, *rest))


@ordered_scatters.rule(ops.scatter, on={dtypes.c128})
def scatter_parts(op: Op) -> Replacement:
    """That is a pass over the table, which a few updates to a vast one are not worth."""
    x, updates, *indices = op.operands
    count = indices[0].type.size
    if count == 1 or dims.at_least(x.type.size, _LAUNCH * count):
        return None
    parts = (ops.scatter(f(x), f(updates), *indices, **op.attrs) for f in (ops.real, ops.imag))
    return ops.complex_(*parts)
