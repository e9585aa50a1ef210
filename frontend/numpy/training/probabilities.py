"""From logits to probabilities, without overflow. Half precision works in float32."""

from __future__ import annotations

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import Axis, as_axes, caller, inexact, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dtypes import DType
from edgewise.ir.ops.rules import Axes, check_dtype


def as_logits(x: ArrayLike) -> tuple[Value, DType]:
    """x in the type to compute in, and the result's type."""
    v = value(x)
    check_dtype(caller(), v.type, dtypes.ORDERED)
    return ops.cast(v, dtypes.widened(inexact(v.dtype))), inexact(v.dtype)


def _shifted(x: Value, axes: Axes) -> Value:
    """The largest element becomes 0. The shift cancels, so it needs no gradient."""
    lowest = float(dtypes.finfo(x.dtype).min)  # An axis may be empty.
    top = reductions.max(Tracer(ops.stop_gradient(x)), axes, initial=lowest)
    return x - ops.unreduce(value(top), x.shape, axes)


@traceable
def softmax(x: ArrayLike, axis: Axis = -1) -> Array:
    """`exp(x) / sum(exp(x))` along `axis`. A logit of -inf gives 0, unless all are -inf."""
    v, dtype = as_logits(x)
    axes = as_axes(v, axis)
    powers = ops.exp(_shifted(v, axes))
    total = ops.unreduce(ops.sum_(powers, axes=axes), v.shape, axes)
    return Tracer(ops.cast(powers / total, dtype))


@traceable
def log_softmax(x: ArrayLike, axis: Axis = -1) -> Array:
    """`log(softmax(x))`, finite even where the softmax rounds to 0."""
    v, dtype = as_logits(x)
    axes = as_axes(v, axis)
    v = _shifted(v, axes)
    total = ops.unreduce(ops.log(ops.sum_(ops.exp(v), axes=axes)), v.shape, axes)
    return Tracer(ops.cast(v - total, dtype))


@traceable
def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`."""
    v, dtype = as_logits(x)
    small = ops.exp(ops.select(v < 0, v, -v))  # abs would lose the gradient at 0.
    return Tracer(ops.cast(ops.select(v < 0, small, 1) / (1 + small), dtype))
