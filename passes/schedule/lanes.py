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
from edgewise.passes.decompose import index_dtype_for, order_of
from edgewise.passes.keys import Order
from edgewise.passes.rewriter import has_one_use

MOST_FUSED_OPS = 12
RUN = 16
"""Elements that lie side by side in a slice: enough to fill vector registers and a cache line."""


@dataclass(frozen=True)
class Lanes:
    x: Value
    order: Order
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
        sizes = map(math.prod, ops.split(x.type.static_shape, axes[0], len(axes)))
        return Lanes(x, order_of(op), *sizes)

    @property
    def size(self) -> int:
        return self.outer * self.length * self.inner

    def keys(self, piece: Callable[[Value], Value]) -> Value:
        """The keys of `piece(x)`. `piece` may only pick elements."""
        done: dict[Value, Value] = {}

        def read(x: Value) -> Value:
            if x not in done:
                if x.op is None or x not in self._fused:
                    done[x] = piece(ops.reshaped(x, (self.outer, self.length, self.inner)))
                else:
                    done[x] = x.op.kind(*map(read, x.op.operands), **x.op.attrs)
            return done[x]

        return self.order.key(read(self.x))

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
        return self.keys(lambda x: ops.slice_axis(x, 1, start, count))

    def at(self, positions: Value) -> Value:
        """The keys at [outer, m, inner] positions along the axis, which must be in range."""
        dtype, shape = index_dtype_for(self.size), positions.shape
        outer, inner = (ops.iota(axis=axis, shape=shape, dtype=dtype) for axis in (0, 2))
        flat = (outer * self.length + ops.cast(positions, dtype)) * self.inner + inner

        def pick(x: Value) -> Value:
            if (number := ops.splat_value(_unreshaped(x))) is not None:
                return ops.splat(number, x.type.with_shape(shape))
            return ops.gather(ops.reshape(x, shape=(self.size,)), flat, axes=(0,))

        return self.keys(pick)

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
        shape = (self.outer, whole, slices, run * self.inner)

        def runs(x: Value, j: int) -> Value:
            if is_ragged:
                x, j = ops.slice_axis(x, 1, j * run, whole * block), 0
            return ops.slice_axis(ops.reshape(x, shape=shape), 2, j, 1)

        parts = (self.keys(functools.partial(runs, j=j)) for j in range(slices))
        best = ops.reshape(
            functools.reduce(ops.maximum, parts), shape=(self.outer, whole, run, self.inner)
        )
        maxima = [ops.max_(ops.barrier(best), axes=(2,))]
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


def _unreshaped(x: Value) -> Value:
    op = x.made_by(ops.reshape)
    return op.operands[0] if op else x
