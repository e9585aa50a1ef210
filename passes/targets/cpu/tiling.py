"""Selects from a large product tile by tile, so that the whole product never exists."""

from edgewise.ir import ops
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.ops.rules import other_axes, replaced
from edgewise.ir.record import with_trait
from edgewise.passes import tiles
from edgewise.passes.rewriter import Replacement, RuleSet, has_one_use

LARGE_BYTES = 8 * 2**20
TILE_BYTES = 2 * 2**20
FEWEST_ROWS = 64
"""Thinner tiles would read the product's other operand too often."""

_SEARCH_DEPTH = 12

tiling = RuleSet(repeat=False)


def _product_side(x: Value, axis: int) -> tuple[int, int] | None:
    """If x is a product, the operand that this axis of it comes from, and its axis there."""
    if not (op := x.made_by(ops.dot)):
        return None
    origins = [None] * len(op.attrs["left_batch"]) + [
        (side, free)
        for side, name in enumerate(("left", "right"))
        for free in other_axes(op.attrs[name] + op.attrs[f"{name}_batch"], op.operands[side].rank)
    ]
    return origins[axis]


def _comes_from_product(x: Value, axis: int, depth: int = _SEARCH_DEPTH) -> bool:
    if x.op is None or depth == 0 or not has_one_use(x):
        return False
    if x.op.kind.elementwise:
        return any(_comes_from_product(y, axis, depth - 1) for y in set(x.op.operands))
    return _product_side(x, axis) is not None


def _tile(x: Value, axis: int, rows: Value, depth: int = _SEARCH_DEPTH) -> Value:
    """x at these positions of an axis, computed from as little as they need."""
    op, shape = x.op, replaced(x.shape, axis, rows.shape[0])
    if (number := ops.splat_value(x)) is not None:
        return ops.splat(number, x.type.with_shape(shape))
    if op and op.kind is ops.broadcast:
        (source,), axes = op.operands, op.attrs["axes"]
        return ops.spread(
            _tile(source, axes.index(axis), rows, 0) if axis in axes else source, shape, axes
        )
    if op and depth and has_one_use(x):
        if op.kind.elementwise:
            parts = {y: _tile(y, axis, rows, depth - 1) for y in dict.fromkeys(op.operands)}
            return op.kind(*map(parts.get, op.operands), **op.attrs)
        if origin := _product_side(x, axis):
            side, free = origin
            return ops.dot(
                *replaced(op.operands, side, _tile(op.operands[side], free, rows, depth - 1)),
                **op.attrs,
            )
    return ops.moved(ops.gather(x, rows, axes=(axis,)), 0, axis)


@tiling.rule(*with_trait(Trait.SELECTS))
def tile_product(op: Op) -> Replacement:
    """Rows are independent. The last tile repeats the last row, and the repeats are dropped."""
    (x,) = op.operands
    kept = other_axes(op.axes, x.rank)
    if not x.type.is_static or x.type.nbytes < LARGE_BYTES or not op.results[0].type.is_static:
        return None
    candidates = [axis for axis in kept if _comes_from_product(x, axis)]
    if not candidates:
        return None
    axis = max(candidates, key=x.shape.__getitem__)
    total = int(x.shape[axis])
    count = total // max(FEWEST_ROWS, total * TILE_BYTES // x.type.nbytes)
    if count < 2:
        return None
    height = -(-total // count)

    def body(start: Value) -> tuple[Value, ...]:
        return op.kind.many(_tile(x, axis, tiles.rows(start, height)), **op.attrs)

    starts = tiles.starts(count, height)
    place = axis if op.results[0].rank == x.rank else kept.index(axis)
    stacks = [ops.moved(stack, 0, place) for stack in ops.build_scan(body, [], [starts], count)]
    joined = replaced(op.results[0].shape, place, count * height)
    return [ops.slice_axis(ops.reshape(stack, shape=joined), place, 0, total) for stack in stacks]
