"""Restates a loop in the few ops that a loop kernel has code for."""

from __future__ import annotations

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, inline
from edgewise.ir.core import OPS, Function, Op, Trait, Value
from edgewise.ir.keys import Order, order_of
from edgewise.ir.ops.indexing import IN_TURN
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import other_axes, pick, without
from edgewise.ir.overlays import overlaid
from edgewise.ir.record import with_trait
from edgewise.passes.canonicalize.simplify import simplify
from edgewise.passes.legalize import decompose
from edgewise.passes.legalize.expand_complex import expand_complex
from edgewise.passes.legalize.harden import round_once
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.targets.native.loops.pairs import in_pairs, joined, part_types, parted

_TAKEN = {
    *with_trait(Trait.ELEMENTWISE),
    *with_trait(Trait.MOVES),
    *(ops.constant, ops.iota, ops.pad, ops.concat, ops.gather, ops.scatter),
    *(ops.reduce, ops.sum_, ops.dot, ops.cumsum, ops.running),
    *(ops.while_, ops.cond, ops.check),
}

restate = RuleSet()
restate.rule(*(x for x in OPS.values() if x.expansion_rule and (x.elementwise or x not in _TAKEN)))(
    decompose.expand
)
restate.rule(ops.stop_gradient, ops.with_slope, ops.shortcut)(decompose.drop_annotation)
restate.rule(ops.max_, ops.min_)(decompose.extreme_by_keys)
restate.rule(ops.argmax, ops.argmin)(decompose.index_by_variadic_reduce)
restate.rule(ops.max_with_index, ops.min_with_index)(decompose.pair_by_variadic_reduce)
restate.rule(ops.reduce)(decompose.apply_init_once)
restate.rule(ops.search)(decompose.search_by_halving)
restate.rule(ops.while_)(decompose.count_iterations)
restate.rule(ops.scan)(decompose.scan_as_while)
restate.rule(ops.convert)(round_once)


@restate.rule(ops.barrier)
def drop_barrier(op: Op) -> Replacement:
    """A kernel regroups nothing."""
    return op.operands


@restate.rule(ops.select)
def write_through_slice(op: Op) -> Replacement:
    """`x[1:][i] = y` then costs one element, and not the slice. What misses it is still dropped."""
    pad = overlaid(op)
    scatter = pad.operands[0].made_by(ops.scatter) if pad else None
    part = scatter.operands[0].made_by(ops.slice_) if scatter else None
    if not pad or not scatter or not part or part.operands[0] is not op.operands[2]:
        return None
    start, step = part.attrs["start"], steps(part.attrs["step"], op.result.rank)
    if (start, step) != (pad.attrs["start"], steps(pad.attrs["step"], op.result.rank)):
        return None
    if without(part.result.shape, scatter.axes) != without(op.result.shape, scatter.axes):
        return None
    _, updates, *indices = scatter.operands
    inside = ops.in_range(indices, pick(part.result.shape, scatter.axes))
    moved = (
        ops.select(inside, ops.cast(index, dtypes.i64) * step[axis] + start[axis], -1)
        for index, axis in zip(indices, scatter.axes, strict=True)
    )
    return ops.scatter(op.operands[2], updates, *moved, **scatter.attrs)


def _places(ranks: Value, axis: int) -> Value:
    """Where a stable sort puts each element: after as many as come before it.

    That takes time by the square, and no branch. The limit on an op's work keeps it to short axes.
    """
    shape = (ranks.shape[axis], *ranks.shape)
    own = range(1, ranks.rank + 1)
    mine = ops.spread(ranks, shape, own)
    others = ops.spread(ops.moved(ranks, axis, 0), shape, other_axes([axis + 1], len(shape)))
    theirs, my = (ops.iota(axis=a, shape=shape, dtype=dtypes.i64) for a in (0, axis + 1))
    is_before = (others < mine) | (ops.eq(others, mine) & (theirs < my))
    return ops.sum_(ops.cast(is_before, dtypes.i64), axes=(0,))


@restate.rule(ops.sort)
def sort_by_counting(op: Op) -> Replacement:
    keys, axis = op.operands[0], op.attrs["axis"]
    ranks = Order(keys.dtype).rank_of(keys)
    places = _places(~ranks if op.attrs["descending"] else ranks, axis)
    return [ops.put_along(ops.zeros_like(x), places, x, axis) for x in op.operands]


@restate.rule(ops.top_k)
def top_k_by_counting(op: Op) -> Replacement:
    """A scatter drops the places from k on."""
    (x,), axis = op.operands, op.attrs["axis"]
    places = _places(~order_of(op).rank_of(x), axis)
    moved = zip(op.results, (x, ops.iota(axis=axis, shape=x.shape, dtype=dtypes.i64)), strict=True)
    return [ops.put_along(ops.zeros_like(result), places, y, axis) for result, y in moved]


@restate.rule(ops.kth)
def kth_by_counting(op: Op) -> Replacement:
    (x, wanted), axis = op.operands, op.attrs["axis"]
    order = ops.take_along(ops.argsort(x, axis), wanted, axis)
    return [ops.take_along(x, order, axis), order]


def has_sizes(op: Op) -> bool:
    """Whether all are known, and none is 0."""
    named = (op.attrs.get("length", 0), *op.attrs.get("start", ()))
    types = (x.type for x in (*op.operands, *op.results))
    return all(isinstance(x, int) for x in named) and all(x.is_static and x.size for x in types)


def _is_real(op: Op) -> bool:
    return all(x.dtype in dtypes.ORDERED for x in (*op.operands, *op.results))


def _keeps_digits(op: Op) -> bool:
    """A kernel's scatter adds in turn, and rounds each sum."""
    if op.kind is not ops.scatter or op.attrs["combine"] != "add" or op.attrs["unique"]:
        return True
    most = 1 if op.result.dtype in dtypes.HALF else IN_TURN
    return op.result.dtype not in dtypes.FLOAT or op.operands[2].type.size <= most


def restated(function: Function) -> Function | None:
    """None if some op has no code. A complex parameter or result becomes two."""
    has_complex = not all(map(_is_real, function.walk()))
    code = restate(simplify(expand_complex(function)) if has_complex else function)
    if any(x.dtype in dtypes.COMPLEX for x in (*code.params, *code.results)) or has_complex:
        with Builder() as builder:
            args = joined(map(builder.param, part_types(code.params)), code.params)
            code = in_pairs(builder.finish(parted(inline(code, args))))
    is_taken = all(
        op.kind in _TAKEN and has_sizes(op) and _is_real(op) and _keeps_digits(op)
        for op in code.walk()
    )
    return code if is_taken else None
