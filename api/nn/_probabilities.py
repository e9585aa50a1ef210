"""From logits to probabilities and losses, without overflow. Half precision works in float32."""

from __future__ import annotations

import numpy as np

from edgewise.frontend import reductions
from edgewise.frontend.array import Array, ArrayLike
from edgewise.frontend.dispatch import traceable
from edgewise.frontend.indexing import one_hot
from edgewise.frontend.operands import Axis, as_axes, as_axis, caller, inexact, value
from edgewise.frontend.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import Axes, check_choice, check_dtype, without


def _widened(x: ArrayLike) -> tuple[Value, DType]:
    """x in the type to compute in, and the result's type."""
    v = value(x)
    check_dtype(caller(), v.type, dtypes.ORDERED)
    return ops.cast(v, dtypes.widened(inexact(v.dtype))), inexact(v.dtype)


def _shifted(x: Value, axes: Axes) -> Value:
    """The largest element becomes 0. The shift cancels, so it needs no gradient."""
    lowest = float(dtypes.finfo(x.dtype).min)  # An axis may be empty.
    top = reductions.max(Tracer(ops.stop_gradient(x)), axes, initial=lowest)
    return x - ops.unreduce(value(top), x.shape, axes)


def _log_softmax(x: Value, axes: Axes) -> Value:
    x = _shifted(x, axes)
    return x - ops.unreduce(ops.log(ops.sum_(ops.exp(x), axes=axes)), x.shape, axes)


@traceable
def softmax(x: ArrayLike, axis: Axis = -1) -> Array:
    """`exp(x) / sum(exp(x))` along `axis`. A logit of -inf gives 0, unless all are -inf."""
    v, dtype = _widened(x)
    axes = as_axes(v, axis)
    powers = ops.exp(_shifted(v, axes))
    total = ops.unreduce(ops.sum_(powers, axes=axes), v.shape, axes)
    return Tracer(ops.cast(powers / total, dtype))


@traceable
def log_softmax(x: ArrayLike, axis: Axis = -1) -> Array:
    """`log(softmax(x))`, finite even where the softmax rounds to 0."""
    v, dtype = _widened(x)
    return Tracer(ops.cast(_log_softmax(v, as_axes(v, axis)), dtype))


@traceable
def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`."""
    v, dtype = _widened(x)
    small = ops.exp(ops.select(v < 0, v, -v))  # abs would lose the gradient at 0.
    return Tracer(ops.cast(ops.select(v < 0, small, 1) / (1 + small), dtype))


@traceable
def cross_entropy(
    logits: ArrayLike, labels: ArrayLike, *, axis: int = -1, reduction: str = "mean"
) -> Array:
    """The negative log-likelihood of `labels` under `softmax(logits, axis)`.

    Integer labels name a class and lack `axis`; one out of range is a BoundsError. Float labels
    are probabilities, in the logits' shape. `reduction` is "mean", "sum", or "none" for the loss
    of each example.
    """
    check_choice("cross_entropy", "reduction", reduction, ["mean", "sum", "none"])
    (v, dtype), given = _widened(logits), value(labels)
    check_dtype("cross_entropy's labels", given.type, dtypes.INTEGER | dtypes.FLOAT)
    axis, are_classes = as_axis(v, axis), given.dtype in dtypes.INTEGER
    require_same_shape(
        given.shape,
        without(v.shape, [axis]) if are_classes else v.shape,
        lambda: ShapeError(
            f"cross_entropy cannot pair logits {v.type} with labels {given.type}",
            "give an integer class for each example, or a float probability for each logit",
        ),
    )
    logs = _log_softmax(v, (axis,))
    if are_classes:
        chosen = value(one_hot(Tracer(given), Tracer(v).shape[axis], axis=axis, dtype=bool))
        terms = ops.select(chosen, logs, 0)
    else:
        weights = ops.cast(given, v.dtype)
        terms = weights * ops.select(ops.eq(weights, 0) & ops.eq(logs, -np.inf), 0, logs)
    losses: Array = Tracer(0 - ops.sum_(terms, axes=(axis,)))
    if reduction != "none":
        losses = (reductions.mean if reduction == "mean" else reductions.sum)(losses)
    return Tracer(value(losses, dtype))
