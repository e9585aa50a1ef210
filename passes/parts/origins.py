"""Which axis of its operands an axis of an op's results comes from."""

from collections.abc import Sequence

from edgewise.ir import dims, ops
from edgewise.ir.core import Op, Trait
from edgewise.ir.ops.rules import other_axes

Origins = Sequence[int | None]


def origins(op: Op, axis: int) -> Origins | None:
    """For each operand, the axis that this one of the results comes from, or None for all of it.

    None in place of them all, if a part of the results needs more than parts of the operands.
    """
    kind, attrs = op.kind, op.attrs
    if kind.elementwise or kind in (ops.iota, ops.slice_, ops.reverse):
        return [axis] * len(op.operands)
    if Trait.ALONG_AXES in kind.traits:
        rank = op.operands[0].rank
        kept = other_axes(op.axes, rank)
        origin = axis if op.results[0].rank == rank else kept[axis]
        return [origin if x.rank else None for x in op.operands] if origin in kept else None
    if kind is ops.windows:
        return [attrs["axis"] if axis == op.result.rank - 1 else axis]
    if kind is ops.transpose:
        return [attrs["axes"][axis]]
    if kind is ops.broadcast:
        return [attrs["axes"].index(axis) if axis in attrs["axes"] else None]
    if kind is ops.pad:
        return [axis, None] if op.operands[0].shape[axis] == op.result.shape[axis] else None
    by_kind = {ops.reshape: _of_reshape, ops.dot: _of_dot, ops.gather: _of_gather}.get(kind)
    return by_kind(op, axis) if by_kind else None


def _of_reshape(op: Op, axis: int) -> Origins | None:
    """The axis must be one of the operand's, or that one merged with some that follow it."""
    (x,), shape = op.operands, op.result.shape
    for origin, size in enumerate(x.shape):
        if size != 1 and dims.product(x.shape[:origin]) == dims.product(shape[:axis]):
            is_merged = x.type.is_static and size and shape[axis] % size == 0
            return [origin] if is_merged or size == shape[axis] else None
    return None


def merged(op: Op, axis: int) -> int:
    """How many positions along an axis an op computes together. A reshape may take many."""
    if op.kind is not ops.reshape:
        return 1
    (origin,) = _of_reshape(op, axis) or ()
    assert origin is not None
    before, after = op.operands[0].shape[origin], op.result.shape[axis]
    return 1 if before == after else int(after // before)


def _of_dot(op: Op, axis: int) -> Origins:
    attrs, (a, b) = op.attrs, op.operands
    return [
        *zip(attrs["left_batch"], attrs["right_batch"], strict=True),
        *((free, None) for free in other_axes(attrs["left_batch"] + attrs["left"], a.rank)),
        *((None, free) for free in other_axes(attrs["right_batch"] + attrs["right"], b.rank)),
    ][axis]


def _of_gather(op: Op, axis: int) -> Origins | None:
    """As in `take_along_axis`, an index may say that each position reads only its own."""
    table, *indices = op.operands
    if axis >= indices[0].rank:
        return None
    own = (
        read
        for read, index in zip(op.axes, indices, strict=True)
        if (iota := index.made_by(ops.iota)) and iota.attrs["axis"] == axis
        if table.shape[read] == index.shape[axis]
    )
    return [next(own, None), *[axis] * len(indices)]
