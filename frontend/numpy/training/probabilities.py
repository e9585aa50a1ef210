"""From logits to probabilities, without overflow. Half precision works in float32."""

from __future__ import annotations

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import Axis, as_axes, caller, inexact, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.slopes import logistic, with_derivatives_of
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dtypes import DType
from edgewise.ir.ops.rules import Axes, check_dtype


def as_logits(x: ArrayLike) -> tuple[Value, DType]:
    """x in the type to compute in, and the result's type."""
    v = value(x)
    check_dtype(caller(), v.type, dtypes.ORDERED)
    return ops.cast(v, dtypes.widened(inexact(v.dtype))), inexact(v.dtype)


def below_top(x: Value, axes: Axes) -> Value:
    """The largest element becomes 0. The shift cancels, so it needs no gradient."""
    lowest = float(dtypes.finfo(x.dtype).min)  # An axis may be empty.
    top = reductions.max(Tracer(ops.stop_gradient(x)), axes, initial=lowest)
    return x - ops.unreduce(value(top), x.shape, axes)


def _shifted(x: Value, axes: Axes) -> Value:
    """`below_top`, for a probability near 1 too.

    The gradient of its logit is a difference that cancels. Taking that logit for the shift makes
    it minus the sum of the other gradients.
    """
    shifted = ops.stop_gradient(below_top(x, axes))
    total = ops.sum_(ops.exp(shifted), axes=axes)
    leads = ops.eq(shifted, 0) & ops.unreduce(total < 2, x.shape, axes)
    leader = ops.unreduce(ops.sum_(ops.select(leads, x, 0), axes=axes), x.shape, axes)
    return with_derivatives_of(shifted, ops.select(leads, 0, x - leader))


def nonzero(total: Value) -> Value:
    """A row of -inf has the total 0, which would make NaN of a zero cotangent."""
    return ops.select(ops.eq(total, 0), 1, total)


@traceable
def softmax(x: ArrayLike, axis: Axis = -1) -> Array:
    """`exp(x) / sum(exp(x))` along `axis`. A logit of -inf gives 0, unless all are -inf."""
    v, dtype = as_logits(x)
    axes = as_axes(v, axis)
    powers = ops.exp(_shifted(v, axes))
    total = ops.sum_(powers, axes=axes)
    # The gate stops the infinite cotangent that a logarithm gives a probability of 0.
    gated = ops.select(
        ops.eq(powers, 0), 0, powers * ops.unreduce(1 / nonzero(total), v.shape, axes)
    )
    found = with_derivatives_of(powers / ops.unreduce(total, v.shape, axes), gated)
    return Tracer(ops.cast(found, dtype))


@traceable
def log_softmax(x: ArrayLike, axis: Axis = -1) -> Array:
    """`log(softmax(x))`, finite even where the softmax rounds to 0."""
    v, dtype = as_logits(x)
    axes = as_axes(v, axis)
    shifted = _shifted(v, axes)
    powers = ops.exp(shifted)
    total = ops.sum_(powers, axes=axes)
    rest = ops.sum_(powers - ops.floor(powers), axes=axes)  # Without the largest, which is 1.
    log_total = ops.select((total >= 1) & (total < 2), ops.log1p(rest), ops.log(total))
    found = shifted - ops.unreduce(
        with_derivatives_of(log_total, ops.log(nonzero(total))), v.shape, axes
    )
    return Tracer(ops.cast(found, dtype))


@traceable
def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`."""
    v, dtype = as_logits(x)
    return Tracer(ops.cast(logistic(v)[0], dtype))
