"""Positions for a loop that takes an axis a tile of rows at a time."""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim


def starts(count: Dim, height: int) -> Value:
    return ops.iota(axis=0, shape=(count,), dtype=dtypes.i64) * height


def rows(start: Value, height: int) -> Value:
    return ops.iota(axis=0, shape=(height,), dtype=dtypes.i64) + ops.spread(start, (height,))


def joined(stack: Value, axis: int, size: Dim) -> Value:
    """A loop's tiles side by side, without what the last has beyond `size`."""
    stack = ops.moved(stack, 0, axis)
    shape = (
        *stack.shape[:axis],
        stack.shape[axis] * stack.shape[axis + 1],
        *stack.shape[axis + 2 :],
    )
    return ops.slice_axis(ops.reshape(stack, shape=shape), axis, 0, size)
