"""Keeps the mean of several calls' gradients, for one update.

An update changes only what some gradient named. To know which elements those are at no cost in
memory, a mean that is zero is stored as -0.0, and +0.0 is left for those that none has named.
"""

from __future__ import annotations

from edgewise.frontend.numpy.slopes import with_derivatives_of
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.optim._gradients import Gradient, scalar_like, unscaled


def _marked(x: Value) -> Value:
    return with_derivatives_of(ops.select(ops.eq(x, 0), -0.0, x), x)


def _is_marked(x: Value) -> Value:
    return ops.ne(ops.bitcast(ops.stop_gradient(x), dtype=dtypes.signed_like(x.dtype)), 0)


class Window:
    """The calls that make up one update, as this one finds them.

    The update reads the mean from the state, so the next call clears it, and none needs a copy.
    """

    def __init__(self, pending: Value, length: Value, is_finite: Value | None) -> None:
        taken = ops.cast(pending, dtypes.f64) + 1
        self._is_begun, self._weight, self._is_finite = pending > 0, 1 / taken, is_finite
        self.is_full = taken >= length
        self.pending = ops.select(self.is_full, 0, pending + 1)
        if is_finite is not None:
            self.is_full &= is_finite
            self.pending = ops.select(is_finite, self.pending, pending)

    def mean(self, stored: Value, g: Gradient | None, scale: Value | None) -> Gradient:
        """With this call's gradient. It weights first, since a sum could overflow."""
        before = ops.select(ops.spread(self._is_begun, stored.shape), stored, 0)
        new = zeros = ops.zeros_like(stored)
        if g is not None:
            new = ops.cast(unscaled(g.values, scale), stored.dtype)
            if g.targets is not None:
                new = ops.scatter(zeros, _marked(new), g.targets, axes=(0,), unique=True)
        weights = scalar_like(1 - self._weight, new), scalar_like(self._weight, new)
        mean = _marked(before * weights[0] + new * weights[1])
        is_dense = g is not None and g.targets is None
        if not is_dense:
            mean = ops.select(_is_marked(before) | _is_marked(new), mean, 0)
        if self._is_finite is not None:
            mean = ops.select(ops.spread(self._is_finite, mean.shape), mean, stored)
        return Gradient(mean, mask=None if is_dense else _is_marked(mean))
