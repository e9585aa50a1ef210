"""Looking up the positions that a selection gave yields the values that it gave with them."""

import numpy as np

from edgewise.ir import ops
from edgewise.ir.builder import copy_op
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.rules import other_axes, pick
from edgewise.passes.rewriter import Replacement


def axis_taken_along(gather: Op) -> int | None:
    """If it is as `take_along` builds it, the axis. The indices may lack that axis."""
    x, *indices = gather.operands
    rank = indices[0].rank
    if len(indices) != x.rank or not x.type.is_static or rank not in (x.rank - 1, x.rank):
        return None
    for axis in range(x.rank):
        others = other_axes([axis], x.rank)
        own = others if rank == x.rank else range(rank)
        is_whole = pick(indices[0].shape, own) == pick(x.shape, others)
        if is_whole and all(map(_counts_along, pick(indices, others), own)):
            return axis
    return None


def _counts_along(index: Value, axis: int) -> bool:
    if op := index.made_by(ops.broadcast):
        axes = op.attrs["axes"]
        return axis in axes and _counts_along(op.operands[0], axes.index(axis))
    if op := index.made_by(ops.iota):
        return bool(op.attrs["axis"] == axis)
    held = ops.constant_value(index) if index.type.is_static else None
    if held is None or not held.ndim:
        return held == 0 and index.shape[axis] == 1
    return np.array_equal(held, np.indices(held.shape)[axis])


def reuse_found_values(op: Op) -> Replacement:
    """Negating twice gives back every bit, and so does reversing."""
    axis = axis_taken_along(op)
    if axis is None or op.result.rank != op.operands[0].rank:
        return None
    return _values_at(op.operands[0], op.operands[1 + axis], axis, is_reversed=False)


def _values_at(x: Value, positions: Value, axis: int, is_reversed: bool) -> Value | None:
    if not (op := positions.op):
        return None
    if op.kind in (ops.top_k, ops.kth) and positions is op.results[1] and op.axes == (axis,):
        return _as_elements_of(x, op.operands[0], op.results[0], axis, is_reversed)
    if op.kind is ops.sub and ops.splat_value(op.operands[0]) == x.shape[axis] - 1:
        return _values_at(x, op.operands[1], axis, not is_reversed)
    is_along = op.kind is ops.slice_ or (op.kind is ops.reverse and op.axes == (axis,))
    found = _values_at(x, op.operands[0], axis, is_reversed) if is_along else None
    return found and copy_op(op, [found])[0]


def _as_elements_of(
    x: Value, searched: Value, found: Value, axis: int, is_reversed: bool
) -> Value | None:
    if searched is x and not is_reversed:
        return found
    if op := searched.made_by(ops.neg):
        inner = _as_elements_of(x, op.operands[0], found, axis, is_reversed)
        return inner and -inner
    if (op := searched.made_by(ops.reverse)) and op.axes == (axis,):
        return _as_elements_of(x, op.operands[0], found, axis, not is_reversed)
    return None
