"""Logarithms of sums of exponentials.

A sum is held as its largest exponent, and its `excess`: the other terms over the largest. Then
`log1p` keeps the digits of a small excess, and no weight in the gradient is rounded to the
exponents' size. An element of -inf is masked, and has a gradient of 0.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.frontend.core.operands import as_axes, reduced, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.math._define import evaluated
from edgewise.math._reductions import reduction, running


def _gap(x: Value, top: Value) -> Value:
    """x - top, where equal infinities are 0 apart."""
    return ops.select(ops.eq(x, top), 0, x - top)


def _relative(x: Value, gap: Value) -> Value:
    """exp(gap), for a gap between x and a constant."""
    unmasked = ops.select(ops.eq(x, -np.inf), 0, x)
    return ops.exp(ops.sloped(gap, (unmasked, ops.splat(1, x.type))))


def _logsumexp(x: Array, axis: Any, keepdims: bool) -> Array:
    axes = as_axes(value(x), axis)

    def formula(v: Value) -> Value:
        top = value(reductions.max(Tracer(ops.stop_gradient(v)), axes, initial=-np.inf))
        gap = _gap(v, ops.unreduce(top, v.shape, axes))
        is_top = ops.cast(ops.eq(gap, 0), v.dtype)
        ties = ops.maximum(ops.sum_(is_top, axes=axes) - 1, 0)
        return top + ops.log1p(ops.sum_(_relative(v, gap) - is_top, axes=axes) + ties)

    return reduced(value(evaluated(formula, x)), value(x), axes, keepdims)


def _halves(pairs: Value) -> tuple[Value, Value]:
    top, excess = (ops.slice_axis(pairs, 0, i, 1) for i in range(2))
    return ops.stop_gradient(top), excess


def _joined(first: Value, second: Value) -> Value:
    (a, a_excess), (b, b_excess) = _halves(first), _halves(second)
    top, low = ops.maximum(a, b), ops.minimum(a, b)
    kept, added = ops.select(a > b, a_excess, b_excess), ops.select(a > b, b_excess, a_excess)
    # The padding between blocks has -inf for an excess too.
    excess = ops.select(ops.eq(top, -np.inf), 0, kept)
    terms = ops.select(ops.eq(low, -np.inf), 0, 1 + added)
    return ops.concat(top, excess + terms * ops.exp(_gap(low, top)), axis=0)


def _cumulative_logsumexp(x: Value, axis: int) -> Value:
    row = ops.reshaped(x, (1, *x.shape))
    pairs = ops.concat(row, _relative(row, ops.zeros_like(row)) - 1, axis=0)
    top, excess = _halves(ops.prefixes(pairs, axis + 1, _joined, -np.inf))
    return ops.reshaped(top + ops.log1p(excess), x.shape)


reduce_logsumexp = reduction("reduce_logsumexp", _logsumexp, "log(sum(exp(x))), without overflow.")
cumulative_logsumexp = running(
    "cumulative_logsumexp",
    "log(cumsum(exp(x))), without overflow.",
    _cumulative_logsumexp,
    -np.inf,
    dtypes.FLOAT,
)
