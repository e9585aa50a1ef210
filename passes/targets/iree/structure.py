"""Sorts, reductions and products in the few forms in which IREE's agree with the IR's."""

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.rules import Axes, other_axes, pick
from edgewise.ir.types import TensorType
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.targets.iree.layout import is_static, positions

structure = RuleSet(repeat=False)

_SCALAR = TensorType((), dtypes.i64)


@structure.rule()
def skip_empty_results(op: Op) -> Replacement:
    """A static size of 0 can crash IREE's compiler."""
    if op.kind is ops.constant or op.has_effect or any(0 not in x.shape for x in op.results):
        return None
    return list(map(ops.zeros_like, op.results))


@structure.rule(ops.scatter)
def skip_empty_updates(op: Op) -> Replacement:
    return op.operands[0] if 0 in op.operands[1].shape else None


@structure.rule(ops.reduce)
def skip_empty_operands(op: Op) -> Replacement:
    if 0 not in op.operands[0].shape:
        return None
    return [ops.spread(x, op.results[0].shape) for x in op.operands[len(op.results) :]]


@structure.rule(ops.sort)
def sort_by_network(op: Op) -> Replacement:
    """IREE's own sort is not stable, takes n² steps and needs static sizes.

    This is a bitonic one, on (key, position). Every exchange puts the lesser first, so an element
    whose partner is past the end stays.
    """
    keys, axis = op.operands[0], op.attrs["axis"]
    here, size = positions(keys.shape, axis), keys.shape[axis]

    def exchange(block: Value, distance: Value, keys: Value, order: Value) -> list[Value]:
        flipped = ops.select(ops.eq(distance, block), 2 * block - 1, distance)
        partner = here ^ ops.spread(flipped, keys.shape)
        partner = ops.select(partner < ops.size_like(size, here.type), partner, here)
        other_keys, other_order = (ops.take_along(x, partner, axis) for x in (keys, order))
        is_less = (other_keys < keys) | (ops.eq(other_keys, keys) & (other_order < order))
        swaps = ops.eq(is_less, here < partner)
        block = ops.select(distance > 1, block, 2 * block)
        return [
            block,
            ops.select(distance > 1, distance >> 1, block),
            ops.select(swaps, other_keys, keys),
            ops.select(swaps, other_order, order),
        ]

    one = ops.splat(1, _SCALAR)
    *_, keys, order = ops.build_while(
        lambda block, *_: block < ops.size_like(size, _SCALAR), exchange, [one, one, keys, here]
    )
    return [keys, *(ops.take_along(x, order, axis) for x in op.operands[1:])]


@structure.rule(ops.dot)
def dot_of_matrices(op: Op) -> Replacement:
    """IREE would bring other products to this form with reshapes that need static sizes."""
    a, b = op.operands
    left, right = op.attrs["left"], op.attrs["right"]
    left_batch, right_batch = op.attrs["left_batch"], op.attrs["right_batch"]

    def matrices(x: Value, batch: Axes, *groups: Axes) -> Value:
        groups = (batch, *groups) if batch else groups
        shape = [dims.product(pick(x.shape, group)) for group in groups]
        return ops.reshaped(ops.transposed(x, sum(groups, ())), shape)

    a = matrices(a, left_batch, other_axes(left_batch + left, a.rank), left)
    b = matrices(b, right_batch, right, other_axes(right_batch + right, b.rank))
    batch, rows = (0,) if left_batch else (), a.rank - 2
    # IREE cannot multiply a matrix by a vector at named sizes.
    if 1 in a.shape + b.shape or a.dtype not in dtypes.FLOAT:
        shape, wide = (*a.shape, b.shape[-1]), dtypes.widened(a.dtype)
        a = ops.spread(ops.cast(a, wide), shape, range(a.rank))
        b = ops.unreduce(ops.cast(b, wide), shape, [rows])
        (total,) = ops.fold([a * b], [0], lambda x, y: [x + y], [rows + 1])
        product = ops.cast(total, op.result.dtype)
    else:
        product = ops.dot(
            a, b, left=(rows + 1,), right=(rows,), left_batch=batch, right_batch=batch
        )
    return ops.reshaped(product, op.result.shape)


@structure.rule(ops.barrier)
def drop_barrier_at_named_sizes(op: Op) -> Replacement:
    """IREE loses a named size behind a barrier. It keeps a division exact without one."""
    return None if is_static(op) else op.operands


@structure.rule(ops.reduce)
def reduce_flags_along_one_axis(op: Op) -> Replacement:
    """Over several named axes, IREE can want a stack of unknown size for bools."""
    x, *initial = op.operands
    if len(initial) > 1 or x.dtype != dtypes.bool_ or is_static(op) or op.result.rank or x.rank < 2:
        return None
    return ops.reduce(ops.reshape(x, shape=(x.type.size,)), *initial, **{**op.attrs, "axes": (0,)})
