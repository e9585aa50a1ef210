"""`kth` in plain StableHLO: by bisection for few places on a long axis, and else by a sort."""

from collections.abc import Callable

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.keys import Order, moved_along
from edgewise.passes.rewriter import Replacement

SHORTEST_BISECTED = 2**12
MOST_BISECTED = 5
"""Two quantiles, and the last element, which shows a NaN."""


def expand_kth(op: Op) -> Replacement:
    (x, places), axis, last = op.operands, op.attrs["axis"], op.operands[0].rank - 1
    x, places = (ops.moved(y, axis % x.rank, last) for y in (x, places))
    is_few = x.type.is_static and places.type.is_static and places.shape[last] <= MOST_BISECTED
    is_long = is_few and SHORTEST_BISECTED <= x.shape[last] < 2**31
    found = (_by_bisection if is_long else _by_sort)(x, places)
    return [ops.moved(y, last, axis % x.rank) for y in found]


def _by_sort(x: Value, places: Value) -> list[Value]:
    last = x.rank - 1
    positions = ops.take_along(ops.argsort(x, last), places, last)
    if x.dtype in dtypes.INTEGER:  # Equal ones are the same, and sort faster alone.
        return [ops.take_along(ops.sort(x, axis=last), places, last), positions]
    return [moved_along(x, positions, last), positions]


def _least(low: Value, high: Value, holds: Callable[[Value], Value]) -> Value:
    """The least integers from `low` to `high` for which it holds."""

    def halve(low: Value, high: Value) -> list[Value]:
        middle = (low & high) + ((low ^ high) >> 1)
        is_enough = holds(middle)
        return [ops.select(is_enough, low, middle + 1), ops.select(is_enough, middle, high)]

    return ops.build_while(lambda low, high: ~ops.all_(low >= high), halve, [low, high])[1]


def _by_bisection(x: Value, places: Value) -> list[Value]:
    """Each pass counts the elements up to a guess. There are at most as many as a key has bits."""
    order, length, last = Order(x.dtype), int(x.shape[-1]), x.rank - 1
    shape, ranks = (*places.shape, length), order.rank(order.key(x))
    places = ops.cast(ops.clamped(places, length), dtypes.i32)

    def count(test: Callable[..., Value], *bounds: Value) -> Value:
        each = ops.unreduce(ranks, shape, [last])
        passed = test(each, *(ops.unreduce(bound, shape, [x.rank]) for bound in bounds))
        return ops.sum_(ops.cast(passed, dtypes.i32), axes=(x.rank,))

    low, high = [
        ops.unreduce(f(ranks, axes=(last,)), places.shape, [last]) for f in (ops.min_, ops.max_)
    ]
    rank = _least(low, high, lambda guess: count(ops.le, guess) > places)

    def positions() -> Value:
        def comes_by(each: Value, rank: Value, end: Value) -> Value:
            is_early = ops.iota(axis=x.rank, shape=shape, dtype=dtypes.i32) <= end
            return (each < rank) | (ops.eq(each, rank) & is_early)

        first, final = (ops.splat(end, places.type) for end in (0, length - 1))
        return ops.cast(
            _least(first, final, lambda end: count(comes_by, rank, end) > places), dtypes.i64
        )

    values = order.element(rank)
    if x.dtype in dtypes.FLOAT:  # A rank does not tell which zero or which NaN it is.
        zero, nan = (order.rank(order.key(ops.splat(y, values.type))) for y in (0, float("nan")))
        is_plain = ops.all_(ops.ne(rank, zero) & ops.ne(rank, nan))
        (values,) = ops.build_cond(
            is_plain, lambda: [values], lambda: [moved_along(x, positions(), last)]
        )
    return [values, positions()]
