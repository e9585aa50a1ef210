"""Where a view's elements lie in its source's memory. Kernels read views without copying them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from edgewise.ir import dtypes
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.ops import broadcast, reshape, reverse, transpose, windows
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import normalized, pick
from edgewise.ir.types import TensorType

Strides = tuple[int, ...]

ADDRESS = TensorType((), dtypes.u64)
"""What is passed for an array that is *lent*: read by kernels where it lies."""


def dense_strides(shape: Sequence[int], itemsize: int = 1) -> Strides:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Strided(NamedTuple):
    """As in NumPy, the strides and the offset count bytes."""

    shape: tuple[int, ...]
    strides: Strides
    offset: int = 0

    @staticmethod
    def of(x: Value, strides: Strides | None = None) -> Strided:
        """In C order, unless strides are given."""
        shape = x.type.static_shape
        return Strided(shape, strides or dense_strides(shape, x.dtype.itemsize))

    def through(self, views: Iterable[Op]) -> Strided | None:
        """None if a reshape among them would have to copy."""
        found: Strided | None = self
        for op in views:
            found = found and found._moved(op)
        return found

    def _moved(self, op: Op) -> Strided | None:
        shape, (_, strides, offset) = op.result.type.static_shape, self
        if op.kind is reshape:
            return self.reshaped(shape)
        if op.kind is transpose:
            return Strided(shape, pick(strides, op.attrs["axes"]), offset)
        if op.kind is broadcast:
            placed = dict(zip(op.attrs["axes"], strides, strict=True))
            return Strided(shape, tuple(placed.get(axis, 0) for axis in range(len(shape))), offset)
        if op.kind is windows:
            return Strided(shape, (*strides, strides[op.attrs["axis"]]), offset)
        if op.kind is reverse:
            axes = normalized(op.axes, len(shape))
            start = [size - 1 if axis in axes else 0 for axis, size in enumerate(shape)]
            step = tuple(-1 if axis in axes else 1 for axis in range(len(shape)))
        else:
            start, step = op.attrs["start"], steps(op.attrs["step"], len(shape))
        offset += sum(first * stride for first, stride in zip(start, strides, strict=True))
        return Strided(shape, tuple(a * b for a, b in zip(step, strides, strict=True)), offset)

    def reshaped(self, shape: tuple[int, ...]) -> Strided | None:
        old = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] != 1]
        strides, left, stride = [], 1, 0
        for size in reversed(shape):
            while left % size:
                more, apart = old.pop()
                if left > 1 and apart != stride * left:
                    return None
                left, stride = left * more, stride if left > 1 else apart
            strides.append(stride)
            left, stride = left // size, stride * size
        return Strided(shape, tuple(reversed(strides)), self.offset)

    @property
    def extent(self) -> int:
        """How many elements there are, without a broadcast's repeats."""
        return math.prod(n for n, stride in zip(self.shape, self.strides, strict=True) if stride)


def is_view(op: Op | None) -> bool:
    return op is not None and Trait.MOVES in op.kind.traits


def place_of(x: Value, lent: Mapping[Value, Strides]) -> tuple[Value, Strided | None]:
    """The value that x is a view of, and where x lies in it. `lent` ones are not in C order."""
    views: list[Op] = []
    while x.op and is_view(x.op):
        views.insert(0, x.op)
        x = x.op.operands[0]
    return x, Strided.of(x, lent.get(x)).through(views)
