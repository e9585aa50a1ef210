"""Replaces named ops by the primitives that StableHLO has."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.builder import inline, region
from edgewise.ir.core import OPS, Op, Value
from edgewise.ir.keys import Order, from_bits, index_dtype_for, order_of, to_bits
from edgewise.ir.ops.reduction import apply_elementwise
from edgewise.ir.ops.rules import Axes, pick
from edgewise.ir.types import TensorType
from edgewise.passes.flow import scan_by_while
from edgewise.passes.legalize.convolution import conv_at_named_sizes, conv_of_nothing
from edgewise.passes.legalize.kth import expand_kth
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.search import by_halving

decompose = RuleSet()


@decompose.rule(ops.running, on=dtypes.FLOAT)
def running_extreme_by_keys(op: Op) -> Replacement:
    """Keys keep subnormal numbers."""
    (x,), axis, combine = op.operands, op.attrs["axis"], op.attrs["combine"]
    if combine == "mul":
        return None
    order = Order(x.dtype, largest=combine == "max")
    return order.element(ops.running(order.key(x), axis=axis, combine="max"))


@decompose.rule(*(kind for kind in OPS.values() if kind.expansion_rule and kind is not ops.kernel))
def expand(op: Op) -> Replacement:
    return op.kind.expanded(op.operands, op.attrs)


for _rule in (conv_of_nothing, conv_at_named_sizes):
    decompose.rule(ops.conv)(_rule)
decompose.rule(ops.kth)(expand_kth)


@decompose.rule(ops.stop_gradient, ops.with_slope, ops.shortcut)
def drop_annotation(op: Op) -> Replacement:
    return op.operands[0]


@decompose.rule(ops.max_, ops.min_)
def extreme_by_keys(op: Op) -> Replacement:
    """XLA's float max reduction can drop NaN and confuse the zeros. Its integer one cannot."""
    order = order_of(op)
    keys = order.key(op.operands[0])
    (best,) = ops.fold([keys], [order.worst], lambda a, b: [ops.maximum(a, b)], op.attrs["axes"])
    return order.element(best)


def first_best(
    values: Value, axes: Axes, rank: Callable[[Value], Value] = lambda x: x, merged: bool = True
) -> tuple[Value, ...]:
    """One reduce over (value, index). Lower indices win ties, so the order of combining is free."""
    count = dims.product(pick(values.shape, axes))
    positions = ops.flat_positions(values.shape, axes, index_dtype_for(count))

    def combine(a: Value, i: Value, b: Value, j: Value) -> list[Value]:
        a_wins = (rank(a) > rank(b)) | (ops.eq(rank(a), rank(b)) & (i < j))
        return [ops.maximum(a, b) if merged else ops.select(a_wins, a, b), ops.select(a_wins, i, j)]

    nothing = [dtypes.limits(values.dtype)[0], dtypes.limits(positions.dtype)[1]]
    return ops.fold([values, positions], nothing, combine, axes)


@decompose.rule(ops.argmax, ops.argmin)
def index_by_variadic_reduce(op: Op) -> Replacement:
    ranks = order_of(op).rank_of(op.operands[0])
    return ops.cast(first_best(ranks, op.attrs["axes"])[1], op.attrs["dtype"])


@decompose.rule(ops.max_with_index, ops.min_with_index)
def pair_by_variadic_reduce(op: Op) -> Replacement:
    """A rank cannot give the element back, so keys are reduced, and ranked in the combiner."""
    order = order_of(op)
    keys = order.key(op.operands[0])
    best, index = first_best(keys, op.attrs["axes"], order.rank, op.attrs["merged"])
    return [order.element(best), ops.cast(index, op.attrs["dtype"])]


@decompose.rule(ops.sort)
def sort_by_ranks(op: Op) -> Replacement:
    """Leaves an ascending sort of integers. Floats move as bits, which keeps subnormals."""
    keys, descending = op.operands[0], op.attrs["descending"]
    if keys.dtype in dtypes.INTEGER and not descending:
        return None
    ranks = Order(keys.dtype).rank_of(keys)
    moved = [to_bits(x) if x.dtype in dtypes.FLOAT else x for x in op.operands]
    _, *results = ops.sort.many(~ranks if descending else ranks, *moved, axis=op.attrs["axis"])
    return [from_bits(new, old.dtype) for new, old in zip(results, op.operands, strict=True)]


@decompose.rule(ops.top_k)
def top_k_by_sort(op: Op) -> Replacement:
    (x,), axis, k = op.operands, op.attrs["axis"] % op.operands[0].rank, op.attrs["k"]
    positions = ops.iota(axis=axis, shape=x.shape, dtype=index_dtype_for(x.shape[axis]))
    keys = order_of(op).key(x)
    _, keys, positions = ops.sort.many(~order_of(op).rank(keys), keys, positions, axis=axis)
    keys, positions = (ops.slice_axis(part, axis, 0, k) for part in (keys, positions))
    return [order_of(op).element(keys), ops.cast(positions, dtypes.i64)]


@decompose.rule(ops.search)
def search_by_halving(op: Op) -> Replacement:
    return by_halving(*op.operands, **op.attrs)


@decompose.rule(ops.reduce)
def apply_init_once(op: Op) -> Replacement:
    """StableHLO may combine `init` many times, so a flag marks real data and `init` comes last."""
    if op.attrs["identity"]:
        return None
    count, combiner = len(op.results), op.attrs["combiner"]
    arrays, initial = ops.split(op.operands, count)

    def combine(*scalars: Value) -> list[Value]:
        (a_real, *a), (b_real, *b) = ops.split(scalars, count + 1)
        merged = zip(inline(combiner, [*a, *b]), a, b, strict=True)
        return [a_real | b_real] + [
            ops.select(a_real, ops.select(b_real, both, left), right)
            for both, left, right in merged
        ]

    is_real = ops.splat(True, arrays[0].type.with_dtype(dtypes.bool_))
    any_real, *totals = ops.fold([is_real, *arrays], [0] * (count + 1), combine, op.attrs["axes"])
    initial = [ops.spread(x, any_real.shape) for x in initial]
    combined = apply_elementwise(combiner, [*initial, *totals])
    return [ops.select(any_real, *pair) for pair in zip(combined, initial, strict=True)]


@decompose.rule(ops.reduce)
def mix_floats_as_bits(op: Op) -> Replacement:
    """XLA refuses a reduce over floats of different widths."""
    types = [x.dtype for x in op.results]
    if len(dtypes.FLOAT.intersection(types)) < 2:
        return None

    def packed(values: Sequence[Value]) -> list[Value]:
        return [to_bits(x) if x.dtype in dtypes.FLOAT else x for x in values]

    def combine(*scalars: Value) -> list[Value]:
        return packed(inline(op.attrs["combiner"], list(map(from_bits, scalars, types * 2))))

    operands = packed(op.operands)
    combiner, _ = region(combine, [x.type for x in operands[len(types) :]] * 2)
    results = ops.reduce.many(*operands, **{**op.attrs, "combiner": combiner})
    return list(map(from_bits, results, types))


@decompose.rule(ops.scatter)
def let_last_update_win(op: Op) -> Replacement:
    """StableHLO leaves the order of updates open, so those to be overwritten are dropped."""
    x, updates, first, *more = op.operands
    if op.attrs["combine"] != "set" or op.attrs["unique"] or first.type.size == 1:
        return None
    last = ops.is_last([first, *more], pick(x.shape, op.attrs["axes"]))
    return ops.scatter(
        x, updates, ops.select(last, first, -1), *more, **{**op.attrs, "unique": True}
    )


@decompose.rule(ops.gather, ops.scatter)
def index_empty_array(op: Op) -> Replacement:
    return ops.zeros_like(op.result) if 0 in op.operands[0].shape else None


_COUNTER = TensorType((), dtypes.i64)


@decompose.rule(ops.while_)
def count_iterations(op: Op) -> Replacement:
    limit, test, body = op.attrs["limit"], op.attrs["test"], op.attrs["body"]
    if limit < 0:
        return None
    state, fixed = ops.split(op.operands, len(op.results))
    return ops.build_while(
        lambda i, *state: (i < limit) & inline(test, [*state, *fixed])[0],
        lambda i, *state: [i + 1, *inline(body, [*state, *fixed])],
        [ops.splat(0, _COUNTER), *state],
    )[1:]


@decompose.rule(ops.scan)
def scan_as_while(op: Op) -> Replacement:
    return scan_by_while(
        op,
        op.operands,
        lambda: map(ops.zeros_like, op.results[op.attrs["carried"] :]),
        lambda args: inline(op.attrs["body"], args),
        lambda size: ops.size_like(size, _COUNTER),
    )
