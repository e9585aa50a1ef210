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

_BLOCK = 8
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


def _running_totals(keys: Value, rows: Value, monoid: _Monoid) -> Value:
    """Each row joined with the earlier ones of its key, as a tree, for keys that are sorted.

    That is done within blocks. The last rows of the blocks are then the same problem, but shorter.
    """
    length = keys.shape[0]
    places = ops.iota(axis=0, shape=keys.shape, dtype=index_dtype_for(length))

    def extended(rows: Value, source: Value, other_keys: Value, others: Value) -> Value:
        """Each row after the other one at `source`, if that is there and has its key."""
        goes_on = (source >= 0) & ops.eq(keys, ops.gather(other_keys, source, axes=(0,)))
        joined = monoid.join(ops.gather(others, source, axes=(0,)), rows)
        return ops.select(ops.spread(goes_on, rows.shape, [0]), joined, rows)

    def double(step: Value, rows: Value) -> list[Value]:
        return [step * 2, extended(rows, places - ops.spread(step, keys.shape), keys, rows)]

    if not isinstance(length, int):  # The levels cannot be counted, so it takes log2(n) passes.
        start = [ops.splat(1, places.type.with_shape(())), rows]
        return ops.build_while(lambda n, _: n < ops.size_like(length, n.type), double, start)[1]
    totals = _within_blocks(keys, rows, monoid)
    if length <= _BLOCK:
        return totals
    last_keys, last_rows = _ends_of_blocks(keys), _ends_of_blocks(totals)
    carried = _running_totals(last_keys, last_rows, monoid)
    return extended(totals, places / _BLOCK - 1, last_keys, carried)


def _within_blocks(keys: Value, rows: Value, monoid: _Monoid) -> Value:
    """One reduction over the pairs of each block, which XLA does not store."""
    length, rest = int(keys.shape[0]), rows.shape[1:]
    count = -(-length // _BLOCK)
    pairs = (count, _BLOCK, _BLOCK)

    def paired(x: Value, axis: int) -> Value:
        zero, own = ops.splat(0, x.type.with_shape(())), x.shape[1:]
        padded = ops.pad(x, zero, start=(0,) * x.rank, shape=(count * _BLOCK, *own))
        return ops.unreduce(ops.reshaped(padded, (count, _BLOCK, *own)), (*pairs, *own), [axis])

    mine, other = (ops.iota(axis=axis, shape=pairs, dtype=dtypes.i32) for axis in (1, 2))
    counts = (other <= mine) & ops.eq(paired(keys, 2), paired(keys, 1))
    terms = ops.select(
        ops.spread(counts, (*pairs, *rest), range(3)), paired(rows, 1), monoid.identity
    )
    (totals,) = ops.fold([terms], [monoid.identity], lambda a, b: [monoid.join(a, b)], [2])
    return ops.slice_axis(ops.reshaped(totals, (count * _BLOCK, *rest)), 0, 0, length)


def _ends_of_blocks(x: Value) -> Value:
    count, rest = x.shape[0] // _BLOCK, x.shape[1:]
    start, step = (_BLOCK - 1, *[0] * len(rest)), (_BLOCK, *[1] * len(rest))
    return ops.slice_(x, start=start, step=step, shape=(count, *rest))


@ordered_scatters.rule(ops.scatter, on={dtypes.c128})
def scatter_parts(op: Op) -> Replacement:
    """That is a pass over the table, which a few updates to a vast one are not worth."""
    x, updates, *indices = op.operands
    count = indices[0].type.size
    if count == 1 or dims.at_least(x.type.size, _LAUNCH * count):
        return None
    parts = (ops.scatter(f(x), f(updates), *indices, **op.attrs) for f in (ops.real, ops.imag))
    return ops.complex_(*parts)
