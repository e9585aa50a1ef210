"""Draws by inverting the distribution function, which takes a few random numbers for a whole row.

Tokens lie along the last axis, and what a row has one of is a column. Weights are float64, so that
no total loses a rare token.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import positions
from edgewise.frontend.numpy.cumulative import cumsum
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim
from edgewise.ir.dtypes import DType
from edgewise.random._fractions import fraction, words

_STRIPS, _BLOCK = 16, 32

Weigh = Callable[[Array, Array], Array]
"""Gives the weights of some tokens, from their logits and their indices."""


def at(x: Array, index: Array) -> Array:
    return Tracer(ops.take_along(value(x), value(index), x.ndim - 1))


def uniforms(key: ArrayLike, like: Array, count: int) -> Array:
    """So many for each row. The barrier keeps XLA from making one again for each token."""
    return Tracer(ops.barrier(fraction(*words(key, (*like.shape[:-1], count)))))


def pick(weights: Array, uniform: Array) -> Array:
    """However the running sums round, a weight of 0 is not picked."""
    running = cumsum(weights, -1)
    is_reached = (weights > 0) & (running - weights <= uniform * running[..., -1, None])
    return where(is_reached, positions(weights.shape[-1]), 0).max(-1, keepdims=True)


def _pick_of_many(weights: Array, uniform: Array, another: Array) -> Array:
    """Picks a block by its total, and then within it, so that no running sum is long."""
    *rows, size = weights.shape
    width = size if dims.at_least(_BLOCK, size) else _BLOCK
    count = (size + width - 1) // width
    weights = Tracer(_padded(value(weights), count * width, 0))
    start = pick(weights.reshape(*rows, count, width).sum(-1), uniform) * width
    return start + pick(at(weights, start + positions(width)), another)


def _padded(x: Value, size: Dim, filler: float) -> Value:
    shape = (*x.shape[:-1], size)
    if shape == x.shape:
        return x
    return ops.pad(x, value(filler, x.dtype), start=(0,) * x.rank, shape=shape)


@dataclass(frozen=True)
class Strips:
    """Rows of logits, cut into strips. The tokens at one place of all strips are a *group*.

    The groups' totals are then a sum of slices, which is one loop that stores no token's weight.
    """

    bits: Value
    """XLA would widen a whole array of bfloat16 before it slices it."""
    dtype: DType
    length: Dim

    @classmethod
    def of(cls, rows: Array) -> Strips:
        length = (rows.shape[-1] + _STRIPS - 1) // _STRIPS
        bits = ops.bitcast(value(rows), dtype=dtypes.signed_like(rows.dtype))
        never = int(np.array(-np.inf, rows.dtype).view(bits.dtype))
        return cls(_padded(bits, _STRIPS * length, never), rows.dtype, length)

    def tied_to(self, step: Value) -> Strips:
        """For a loop, out of which XLA would otherwise move the weights, and store them all."""
        return replace(self, bits=ops.barrier.many(self.bits, step)[0])

    def logits_at(self, tokens: Array) -> Array:
        return self._logits(value(at(Tracer(self.bits), tokens)))

    def totals(self, weigh: Weigh) -> Array:
        def weights_from(start: Dim) -> Array:
            strip = ops.slice_axis(self.bits, self.bits.rank - 1, start, self.length)
            return weigh(self._logits(strip), positions(self.length) + start)

        starts = (i * self.length for i in range(_STRIPS))
        return functools.reduce(operator.add, map(weights_from, starts))

    def draw(self, key: ArrayLike, weigh: Weigh, totals: Array) -> Array:
        """Picks a group by these totals of `weigh`, and then one of its tokens."""
        u = uniforms(key, totals, 3)
        group = _pick_of_many(totals, u[..., :1], u[..., 1:2]) + positions(_STRIPS) * self.length
        return at(group, pick(weigh(self.logits_at(group), group), u[..., 2:]))

    def _logits(self, bits: Value) -> Array:
        return Tracer(ops.bitcast(bits, dtype=self.dtype))
