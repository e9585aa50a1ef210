"""Computes on the elements that windows share once, and not once for each window."""

from collections.abc import Callable

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.keys import order_of
from edgewise.ir.ops.rules import pick
from edgewise.ir.record import with_trait
from edgewise.passes.rewriter import Replacement, RuleSet

MANY = 16
"""Doubling pays from so many windows on, of so many elements each."""

window_reductions = RuleSet()


def _scalar(x: Value) -> Value | None:
    if (number := ops.splat_value(x)) is not None:
        return ops.splat(number, x.type.with_shape(()))
    op = x.made_by(ops.broadcast)
    return op.operands[0] if op and not op.attrs["axes"] else None


@window_reductions.rule(*with_trait(Trait.ELEMENTWISE))
def map_before_windows(op: Op) -> Replacement:
    """An elementwise op gives the same for an element in each window that holds it."""
    views = [view for x in op.operands if (view := x.made_by(ops.windows))]
    if not views or any(view.attrs != views[0].attrs for view in views):
        return None
    operands = []
    for x in op.operands:
        if view := x.made_by(ops.windows):
            operands.append(view.operands[0])
        elif scalar := _scalar(x):
            operands.append(ops.spread(scalar, views[0].operands[0].shape))
        else:
            return None
    return ops.windows(op.kind(*operands, **op.attrs), **views[0].attrs)


def _by_doubling(x: Value, axis: int, width: int, combine: Callable[..., Value]) -> Value:
    """Two runs make one of twice the length, and a window is a run for each bit of its width."""
    count, total, length = x.shape[axis] - width + 1, None, 1
    while True:
        if width & length:
            run = ops.slice_axis(x, axis, width % length, count)
            total = run if total is None else combine(total, run)
        if total is not None and 2 * length > width:
            return total
        left = x.shape[axis] - length
        halves = (ops.slice_axis(x, axis, start, left) for start in (0, length))
        # Fused with the next step, each would be computed twice.
        x, length = ops.barrier(combine(*halves)), 2 * length


def _under_windows(x: Value, axis: int, along: Callable[[Value], Value]) -> Value:
    """`along(x)`, for a function that slides along an axis, and so commutes with other windows."""
    if (view := x.made_by(ops.windows)) and axis < x.rank - 1:
        return ops.windows(_under_windows(view.operands[0], axis, along), **view.attrs)
    return along(x)


@window_reductions.rule(ops.sum_, ops.max_, ops.min_, on=dtypes.ORDERED)
def reduce_by_doubling(op: Op) -> Replacement:
    """Takes log2(width) passes. No element enters a window that lacks it, so nor does a NaN.

    A sum is pairwise. An extreme is taken of keys, which order NaN, the zeros and subnormals.
    """
    (x,), view = op.operands, op.operands[0].made_by(ops.windows)
    if not view or x.rank - 1 not in op.axes:
        return None
    axis, width = view.attrs["axis"], view.attrs["width"]
    sizes = dims.product(pick(x.shape, op.axes)), x.shape[axis]
    if not isinstance(width, int) or width < 2 or any(dims.at_least(MANY - 1, n) for n in sizes):
        return None
    others = tuple(a for a in op.axes if a != x.rank - 1)

    def sums(source: Value) -> Value:
        total = _by_doubling(ops.cast(source, dtypes.widened(x.dtype)), axis, width, ops.add)
        return total + 0  # A sum starts from +0.

    def extremes(source: Value) -> Value:
        order = order_of(op)
        return order.element(_by_doubling(order.key(source), axis, width, ops.maximum))

    found = _under_windows(view.operands[0], axis, sums if op.kind is ops.sum_ else extremes)
    return ops.cast(op.kind(found, axes=others) if others else found, x.dtype)
