"""The operand of a selection, seen as [outer, length, inner] and read piece by piece.

XLA's CPU backend runs a reduce one element at a time, but vectorizes elementwise work. So the
schedules take slices, and combine them elementwise. Keys are made after slicing, and so is
whatever elementwise work gives the operand: done before, XLA would write it all out first.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Shape
from edgewise.ir.ops.rules import pick
from edgewise.passes.decompose import index_dtype_for, order_of
from edgewise.passes.keys import Order
from edgewise.passes.rewriter import has_one_use

MOST_FUSED_OPS = 12
RUN = 16
"""Elements that lie side by side in a slice: enough to fill vector registers and a cache line."""


@dataclass(frozen=True, eq=False)
class Lanes:
    x: Value
    order: Order
    groups: list[list[int]]
    """The axes of x that make up outer, length and inner."""
    outer: int
    length: int
    inner: int

    @staticmethod
    def of(op: Op) -> Lanes | None:
        """None unless the sizes are known and the axes are neighbours."""
        x = op.operands[0]
        axes = sorted(a % x.rank for a in op.attrs.get("axes", [op.attrs.get("axis")]))
        if not x.type.is_static or not axes or axes[-1] - axes[0] != len(axes) - 1:
            return None
        groups = ops.split(range(x.rank), axes[0], len(axes))
        return Lanes(
            x, order_of(op), groups, *(math.prod(pick(x.type.static_shape, g)) for g in groups)
        )

    @property
    def size(self) -> int:
        return self.outer * self.length * self.inner

    def _keys(self, middle: Shape, piece: Callable[[Value], Value]) -> Value:
        """The keys of the [outer, *middle, inner] elements that `piece` picks along the axis."""
        shape = (self.outer, *middle, self.inner)

        @functools.cache
        def read(x: Value) -> Value:
            if (number := ops.splat_value(x)) is not None:
                return ops.splat(number, x.type.with_shape(shape))
            if x.op is not None and x in self._fused:
                return x.op.kind(*map(read, x.op.operands), **x.op.attrs)
            x = self._unrepeated(x)
            if x.shape[1] == 1:
                return _stretched(
                    ops.reshape(x, shape=(x.shape[0], *[1] * len(middle), x.shape[2])), shape
                )
            return _stretched(piece(x), shape)

        return self.order.key(read(self.x))

    def _unrepeated(self, x: Value) -> Value:
        """x as [outer, length, inner], but with 1 for each of those that it only repeats along."""
        if op := x.made_by(ops.broadcast):
            own = [
                math.prod(x.type.static_shape[a] for a in g if a in op.attrs["axes"])
                for g in self.groups
            ]
            if all(
                n in (1, full)
                for n, full in zip(own, (self.outer, self.length, self.inner), strict=True)
            ):
                return ops.reshaped(op.operands[0], own)
        return ops.reshaped(x, (self.outer, self.length, self.inner))

    @functools.cached_property
    def _fused(self) -> set[Value]:
        fused: set[Value] = set()
        pending = [self.x]
        while pending and len(fused) < MOST_FUSED_OPS:
            x = pending.pop(0)
            if x.op and x.op.kind.elementwise and has_one_use(x):
                fused.add(x)
                pending += x.op.operands
        return fused

    def span(self, start: int, count: int) -> Value:
        return self._keys((count,), lambda x: ops.slice_axis(x, 1, start, count))

    def at(self, positions: Value) -> Value:
        """The keys at [outer, m, inner] positions along the axis, which must be in range."""
        dtype, shape = index_dtype_for(self.size), positions.shape
        outer, inner = (ops.iota(axis=axis, shape=shape, dtype=dtype) for axis in (0, 2))

        def gathered(x: Value) -> Value:
            flat = ops.cast(positions, dtype)
            if x.shape[0] != 1:
                flat = outer * self.length + flat
            if x.shape[2] != 1:
                flat = flat * self.inner + inner
            return ops.gather(ops.reshape(x, shape=(x.type.size,)), flat, axes=(0,))

        return self._keys(shape[1:2], gathered)

    def block_maxima(self, block: int) -> Value:
        """The best key in each block of the axis, from one vectorized pass. The last may be short.

        A block is `slices` runs of `run` positions. The pass combines the runs; what it leaves is
        `slices` times smaller than the operand, and is then reduced along the run.
        """
        run = max(1, min(RUN // self.inner, block // 8))
        run = 1 << (run.bit_length() - 1)
        slices, whole = block // run, self.length // block
        is_ragged = whole * block < self.length
        # With a ragged end, each slice cuts its own stretch from the axis, starting at its run.
        # XLA would copy a stretch that they shared. The last whole block then joins the end.
        whole -= is_ragged

        def runs(x: Value, j: int) -> Value:
            outer, _, inner = x.shape
            if is_ragged:
                x, j = ops.slice_axis(x, 1, j * run, whole * block), 0
            blocks = ops.reshape(x, shape=(outer, whole, slices, run * inner))
            return ops.reshape(ops.slice_axis(blocks, 2, j, 1), shape=(outer, whole, run, inner))

        parts = (self._keys((whole, run), functools.partial(runs, j=j)) for j in range(slices))
        maxima = [ops.max_(ops.barrier(functools.reduce(ops.maximum, parts)), axes=(2,))]
        for start in range(whole * block, self.length, block):
            end = ops.max_(self.span(start, min(block, self.length - start)), axes=(1,))
            maxima.append(ops.reshape(end, shape=(self.outer, 1, self.inner)))
        return ops.concat(*maxima, axis=1)

    def positions_in(self, blocks: Value, block: int) -> Value:
        """Every position in [outer, m, inner] blocks, in order. Some may be past the end."""
        shape = (self.outer, blocks.shape[1], block, self.inner)
        starts = ops.unreduce(blocks * block, shape, [2])
        positions = starts + ops.iota(axis=2, shape=shape, dtype=blocks.dtype)
        return ops.reshape(positions, shape=(self.outer, blocks.shape[1] * block, self.inner))


def _stretched(x: Value, shape: Shape) -> Value:
    kept = [axis for axis, size in enumerate(shape) if x.shape[axis] == size]
    return ops.spread(ops.reshaped(x, pick(shape, kept)), shape, kept)
