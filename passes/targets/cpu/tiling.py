"""Selects from a large product tile by tile, so that the whole product never exists.

The longest axis is cut first, and a tile that is still large is cut again.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.keys import LARGEST, order_of
from edgewise.ir.ops.rules import other_axes, replaced
from edgewise.ir.record import with_trait
from edgewise.ir.strides import is_view, place_of
from edgewise.passes import tiles
from edgewise.passes.parts.origins import origins
from edgewise.passes.parts.runs import Parts, Run
from edgewise.passes.rewriter import Replacement, RuleSet, has_one_use

LARGE_BYTES = 8 * 2**20
TILE_BYTES = 2 * 2**20
FEWEST_ROWS = 64
"""Thinner tiles would read the product's other operand too often."""
SHORTEST_SEARCHED = 2048
FEWEST_PER_CHOICE = 64
"""A selection from a shorter tile would cost about as much as its product."""

_SEARCH_DEPTH = 12


def _maker(x: Value) -> Op | None:
    """The op that is run on each tile, if that repeats no work worth the name."""
    op = x.op
    is_cheap = is_view(op) or x.made_by(ops.convert, ops.iota)
    return op if op and (is_cheap or (has_one_use(x) and len(op.results) == 1)) else None


def _factor(x: Value, axis: int, depth: int = _SEARCH_DEPTH) -> Value | None:
    """If x comes from a product of matrices, the one that has this axis."""
    op = _maker(x) if depth and has_one_use(x) else None
    if op is None or not (op.kind.elementwise or op.kind in (ops.dot, ops.reverse, ops.transpose)):
        return None
    pairs = zip(op.operands, origins(op, axis) or (), strict=True)
    sources = [(y, origin) for y, origin in pairs if origin is not None]
    if op.kind is ops.dot:
        return sources[0][0] if len(sources) == 1 and x.type.size > x.shape[axis] else None
    return next(filter(None, (_factor(*source, depth - 1) for source in set(sources))), None)


def in_tiles(op: Op, is_staged: bool) -> Replacement:
    """A factor that would be staged or converted counts as the product does."""
    (x,) = op.operands
    if not x.type.is_static or not op.results[0].type.is_static or not op.results[0].type.size:
        return None
    axes = range(x.rank) if len(op.axes) == 1 else other_axes(op.axes, x.rank)
    for axis in sorted(axes, key=lambda axis: (-x.shape[axis], axis in op.axes)):
        if not (factor := _factor(x, axis)) or not factor.type.is_static:
            continue
        source = place_of(factor, {})[0]
        is_copied = source.made_by(ops.convert) or (is_staged and source.op is None)
        total, size = int(x.shape[axis]), x.type.nbytes + (factor.type.nbytes if is_copied else 0)
        least = FEWEST_ROWS
        if axis in op.axes:
            least = max(SHORTEST_SEARCHED, FEWEST_PER_CHOICE * op.attrs.get("k", 1))
        count = total // max(least, total * TILE_BYTES // size)
        if size >= LARGE_BYTES and count >= 2:
            return (_merged if axis in op.axes else _stacked)(op, axis, count, -(-total // count))
    return None


def _stacked(op: Op, axis: int, count: int, height: int) -> list[Value]:
    """Rows are independent. What the last tile has beyond their end is dropped."""
    (x,), shape = op.operands, op.results[0].shape

    def body(start: Value) -> tuple[Value, ...]:
        return op.kind.many(
            Parts(_maker).of(x, axis, Run(start, height), _SEARCH_DEPTH), **op.attrs
        )

    place = axis if len(shape) == x.rank else other_axes(op.axes, x.rank).index(axis)
    stacks = ops.build_scan(body, [], [tiles.starts(count, height)], count)
    return [tiles.joined(stack, place, shape[place]) for stack in stacks]


def _merged(op: Op, axis: int, count: int, height: int) -> list[Value]:
    """The best so far stand before a tile's, and so win ties. So do all before the filler."""
    (x,), order = op.operands, order_of(op)
    shape = replaced(x.shape, axis, op.attrs.get("k", 1))
    filler: Any = dtypes.limits(x.dtype)[not order.largest]
    if x.dtype in dtypes.FLOAT and not order.nan_wins and not order.largest:
        filler = np.nan

    def best(y: Value) -> Sequence[Value]:
        if op.kind is ops.top_k:
            return ops.top_k.many(y, **op.attrs)
        pair = ops.max_with_index if op.kind in LARGEST else ops.min_with_index
        found = pair.many(y, axes=(axis,), merged=op.attrs.get("merged", True))
        return [ops.reshaped(z, shape) for z in found]

    def body(values: Value, positions: Value, start: Value) -> list[Value]:
        tile = Parts(_maker).of(x, axis, run := Run(start, height), _SEARCH_DEPTH)
        if count * height > x.shape[axis]:
            is_real = run.positions([height], 0) < int(x.shape[axis])
            tile = ops.select(ops.spread(is_real, tile.shape, [axis]), tile, filler)
        found, places = best(tile)
        places, is_first = places + ops.spread(start, shape), ops.spread(ops.eq(start, 0), shape)
        both = ops.select(is_first, found, values), ops.select(is_first, filler, found)
        values, chosen = best(ops.concat(*both, axis=axis))
        positions = ops.concat(ops.select(is_first, places, positions), places, axis=axis)
        return [values, ops.take_along(positions, chosen, axis)]

    nothing = [ops.splat(0, x.type.with_shape(shape).with_dtype(t)) for t in (x.dtype, dtypes.i64)]
    found = ops.build_scan(body, nothing, [tiles.starts(count, height)], count)
    found = found[:1] if op.kind in (ops.max_, ops.min_) else found[-len(op.results) :]
    return [
        ops.reshaped(ops.cast(new, old.dtype), old.shape)
        for new, old in zip(found, op.results, strict=True)
    ]


@functools.cache
def tiling(is_staged: bool = False) -> RuleSet:
    """With `is_staged`, kernels can take the tiles from arguments that would be copied whole."""
    rules = RuleSet()

    @rules.rule(*with_trait(Trait.SELECTS))
    def tile_product(op: Op) -> Replacement:
        return in_tiles(op, is_staged)

    return rules
