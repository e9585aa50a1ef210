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

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Shape
from edgewise.ir.keys import Order, index_dtype_for, order_of
from edgewise.ir.ops.rules import pick
from edgewise.ir.types import TensorType
from edgewise.passes.rewriter import has_one_use

MOST_FUSED_OPS = 12
RUN_BYTES = 64
"""What lies side by side in a slice: one cache line."""


@dataclass(frozen=True, eq=False)
class AxisView:
    x: Value
    order: Order
    groups: list[list[int]]
    """The axes of x that make up outer, length and inner."""
    outer: int
    length: int
    inner: int

    @staticmethod
    def of(op: Op) -> AxisView | None:
        """None unless the sizes are known and the axes are neighbours."""
        x = op.operands[0]
        axes = sorted(a % x.rank for a in op.axes)
        if not x.type.is_static or not axes or axes[-1] - axes[0] != len(axes) - 1:
            return None
        groups = ops.split(range(x.rank), axes[0], len(axes))
        return AxisView(
            x, order_of(op), groups, *(math.prod(pick(x.type.static_shape, g)) for g in groups)
        )

    @property
    def size(self) -> int:
        return self.outer * self.length * self.inner

    @property
    def run(self) -> int:
        """How many positions, a power of two, make up about RUN_BYTES."""
        fitting = RUN_BYTES // (self.inner * self.x.dtype.itemsize)
        return 1 << max(fitting.bit_length() - 1, 0)

    def _read(self, middle: Shape, piece: Callable[[Value], Value]) -> Value:
        """The [outer, *middle, inner] elements that `piece` picks along the axis.

        They come without axes of size 1, which would lead XLA to odd layouts.
        """
        shape = (self.outer, *middle, self.inner)

        @functools.cache
        def read(x: Value) -> Value:
            if (number := ops.splat_value(x)) is not None:
                return squeezed(ops.splat(number, x.type.with_shape(shape)))
            if x.op is not None and x in self._fused:
                return x.op.kind(*map(read, x.op.operands), **x.op.attrs)
            x = self._unrepeated(x)
            same_all_along = (x.shape[0], *[1] * len(middle), x.shape[2])
            x = ops.reshape(x, shape=same_all_along) if x.shape[1] == 1 else piece(x)
            kept = [a for a, size in enumerate(shape) if size != 1]
            own = [place for place, a in enumerate(kept) if x.shape[a] != 1]
            return ops.spread(squeezed(x), pick(shape, kept), own)

        return read(self.x)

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
        return self._read((count,), lambda x: ops.slice_axis(x, 1, start, count))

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

        return ops.reshaped(self.order.key(self._read(shape[1:2], gathered)), shape)

    def block_maxima(self, block: int) -> Value:
        """The best key in each block of the axis, from one vectorized pass. The last may be short.

        A block is `slices` runs of `run` positions. The pass combines the runs; what it leaves is
        `slices` times smaller than the operand, and is then reduced along the run.
        """
        run = min(self.run, max(1, block // 8))
        slices, whole = block // run, self.length // block
        is_ragged = whole * block < self.length
        # With a ragged end, each slice takes its own stretch from the axis, starting at its run.
        # XLA would copy a stretch that they shared. The last whole block then joins the end.
        whole -= is_ragged

        def runs(x: Value, j: int) -> Value:
            outer, _, inner = x.shape
            if is_ragged:
                x, j = ops.slice_axis(x, 1, j * run, whole * block), 0
            blocks = ops.reshape(x, shape=(outer, whole, slices, run * inner))
            return ops.reshape(ops.slice_axis(blocks, 2, j, 1), shape=(outer, whole, run, inner))

        parts = (self._read((whole, run), functools.partial(runs, j=j)) for j in range(slices))
        maxima = [
            self._largest(functools.reduce(ops.maximum, map(self.order.key, parts)), whole, run)
        ]
        for start in range(whole * block, self.length, block):
            count = min(block, self.length - start)
            maxima.append(self._largest(self.order.key(self.span(start, count)), 1, count))
        return ops.concat(*maxima, axis=1)

    def _largest(self, keys: Value, blocks: int, count: int) -> Value:
        """[outer, blocks, inner] maxima, each over `count` keys."""
        if count > 1:
            axis = keys.rank - 1 - (self.inner > 1)
            if self.inner > 1:
                keys = ops.max_(keys, axes=(axis,))
            else:
                (keys,) = ops.fold(
                    [keys], [self.order.worst], lambda a, b: [ops.maximum(a, b)], [axis]
                )
        return ops.reshaped(keys, (self.outer, blocks, self.inner))

    def positions_in(self, blocks: Value, block: int) -> Value:
        """Every position in [outer, m, inner] blocks, in order. Some may be past the end."""
        shape = (self.outer, blocks.shape[1], block, self.inner)
        starts = ops.unreduce(blocks * block, shape, [2])
        positions = starts + ops.iota(axis=2, shape=shape, dtype=blocks.dtype)
        return ops.reshape(positions, shape=(self.outer, blocks.shape[1] * block, self.inner))


def squeezed(x: Value) -> Value:
    shape = tuple(size for size in x.shape if size != 1)
    number = ops.splat_value(x)
    return ops.reshaped(x, shape) if number is None else ops.splat(number, x.type.with_shape(shape))


def stored(x: Value) -> Value:
    """x, written to memory. Fused into its readers, it would be computed again for each of them.

    jaxlib 0.10 drops barriers before it fuses, but it cannot see through a branch.
    """
    always = ops.barrier(ops.splat(True, TensorType((), dtypes.bool_)))
    return ops.build_cond(always, lambda: [x], lambda: [ops.zeros_like(x)])[0]
