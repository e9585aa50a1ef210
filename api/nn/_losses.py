"""Losses. `reduction` is "mean", "sum", or "none" for the loss of each element."""

from __future__ import annotations

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import as_axis, caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.indexing.analysis import known_range
from edgewise.frontend.numpy.indexing.reading import one_hot
from edgewise.frontend.numpy.slopes import logistic, sloped_reduction, with_derivatives_of
from edgewise.frontend.numpy.training.probabilities import (
    as_logits,
    below_top,
    log_softmax,
    nonzero,
)
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import Axes, check_choice, check_dtype, without
from edgewise.nn._parameters import floats, widened
from edgewise.nn._rectifiers import softplus


def _pair(prediction: Array, target: ArrayLike) -> tuple[Array, Array]:
    """Both in the type to compute in. Broadcasting [n, 1] with [n] is a classic slip: refuse it."""
    given, wide = value(target), widened(prediction)
    require_same_shape(
        prediction.shape,
        given.shape,
        lambda: ShapeError(
            f"{caller()} cannot compare {value(prediction).type} with the target {given.type}",
            "give both one shape",
        ),
    )
    return wide, Tracer(value(target, wide.dtype))


def _reduced(losses: Array, reduction: str) -> Array:
    check_choice(caller(), "reduction", reduction, ["mean", "sum", "none"])
    return losses if reduction == "none" else getattr(losses, reduction)()


def _refuse_negative(labels: Value) -> None:
    """Elsewhere they mark padding. Counted from the end, they would train on a wrong class."""
    known = known_range(labels)
    if labels.dtype in dtypes.SIGNED and not (known and dims.at_least(known[0], 0)):
        hint = 'for padding, give any class, and mask the losses of reduction="none"'
        details = {"error": "BoundsError", "message": "the label {0} is negative", "hint": hint}
        ops.check.many(labels >= 0, ops.cast(labels, dtypes.i64), **details)


def _against_class(logits: Value, chosen: Value, axes: Axes) -> Value:
    """The other classes are summed apart, as 1 less a probability near 1 would cancel."""

    def repeated(y: Value) -> Value:
        return ops.unreduce(y, logits.shape, axes)

    shifted = below_top(logits, axes)
    powers = ops.select(chosen, 0, ops.exp(shifted))
    own, others = (ops.sum_(y, axes=axes) for y in (ops.select(chosen, shifted, 0), powers))
    total = others + ops.exp(own)
    loss = ops.select(ops.eq(own, 0), ops.log1p(others), ops.log(total) - own)
    # The loss of a masked class is infinite whatever the logits are.
    share = ops.select(ops.eq(own, -np.inf), 0, 1 / nonzero(total))
    slopes = ops.select(chosen, repeated(-others), powers) * repeated(share)
    return sloped_reduction(loss, axes, (logits, slopes))


def _against_probabilities(logits: Value, weights: Value, axes: Axes) -> Value:
    logs = value(log_softmax(Tracer(logits), axes))
    terms = weights * ops.select(ops.eq(weights, 0) & ops.eq(logs, -np.inf), 0, logs)
    is_masked = ops.eq(logits, -np.inf) | ops.eq(logs, -np.inf)
    terms = with_derivatives_of(terms, weights * ops.select(is_masked, 0, logs))
    return 0 - ops.sum_(terms, axes=axes)


@traceable
def cross_entropy(
    logits: ArrayLike, labels: ArrayLike, *, axis: int = -1, reduction: str = "mean"
) -> Array:
    """The negative log-likelihood of `labels` under `softmax(logits, axis)`.

    Integer labels name a class and lack `axis`; a negative or too large one is a BoundsError.
    Float labels are probabilities, in the logits' shape. `reduction` is "mean", "sum", or "none"
    for the loss of each example.
    """
    (v, dtype), given = as_logits(logits), value(labels)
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
    if are_classes:
        _refuse_negative(given)
        chosen = value(one_hot(Tracer(given), Tracer(v).shape[axis], axis=axis, dtype=bool))
        losses = _against_class(v, chosen, (axis,))
    else:
        losses = _against_probabilities(v, ops.cast(given, v.dtype), (axis,))
    return _reduced(Tracer(losses), reduction).astype(dtype)


@traceable
def binary_cross_entropy(logits: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> Array:
    """-log(likelihood), where `sigmoid(logits)` predicts targets from 0 to 1."""
    logits = floats(logits)
    x, t = _pair(logits, target)
    # A side without weight does not count, even against an infinite logit.
    if_one, if_zero = softplus(-x), softplus(x)
    if_one = where((t == 0) & (if_one == float("inf")), 0, if_one)
    if_zero = where((t == 1) & (if_zero == float("inf")), 0, if_zero)
    losses, v, share = map(value, (t * if_one + (1 - t) * if_zero, x, t))
    up, down = logistic(v)
    by_target = ops.select(ops.eq(ops.abs_(v), np.inf), 0, -v)
    losses = ops.sloped(losses, (v, (1 - share) * up - share * down), (share, by_target))
    return _reduced(Tracer(losses), reduction).astype(logits.dtype)


@traceable
def mean_squared_error(
    prediction: ArrayLike, target: ArrayLike, *, reduction: str = "mean"
) -> Array:
    """(prediction - target) ** 2."""
    prediction = floats(prediction)
    x, t = _pair(prediction, target)
    return _reduced((x - t) ** 2, reduction).astype(prediction.dtype)


@traceable
def mean_absolute_error(
    prediction: ArrayLike, target: ArrayLike, *, reduction: str = "mean"
) -> Array:
    """|prediction - target|."""
    prediction = floats(prediction)
    x, t = _pair(prediction, target)
    return _reduced(abs(x - t), reduction).astype(prediction.dtype)


@traceable
def huber_loss(
    prediction: ArrayLike, target: ArrayLike, *, delta: ArrayLike = 1.0, reduction: str = "mean"
) -> Array:
    """Half the squared error, continued as a straight line beyond `delta`."""
    prediction = floats(prediction)
    x, t = _pair(prediction, target)
    inside = (x - t).clip(-delta, delta)
    return _reduced(inside * (x - t - inside / 2), reduction).astype(prediction.dtype)
