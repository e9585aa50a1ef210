"""The cross entropy of logits, with PyTorch's class weights, label smoothing and ignored label."""

from __future__ import annotations

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import as_axis, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import constant
from edgewise.frontend.numpy.indexing.analysis import known_range
from edgewise.frontend.numpy.indexing.reading import one_hot
from edgewise.frontend.numpy.slopes import sloped_reduction, with_derivatives_of
from edgewise.frontend.numpy.training.probabilities import (
    as_logits,
    below_top,
    log_softmax,
    nonzero,
)
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.errors import BoundsError, DTypeError, ShapeError
from edgewise.ir.ops.rules import Axes, check_dtype, without
from edgewise.nn._losses import reduced


def _scalar(x: ArrayLike, name: str, allowed: frozenset[dtypes.DType]) -> Value:
    v = value(x)
    check_dtype(f"cross_entropy's {name}", v.type, allowed)
    if v.rank:
        raise ShapeError(f"cross_entropy's {name} is {v.type}", "give it one number")
    return v


def _smoothing(given: ArrayLike, logits: Value) -> Value | None:
    """The share of each label that is spread over the classes, unless it is known to be 0."""
    share = _scalar(given, "label_smoothing", dtypes.INTEGER | dtypes.FLOAT)
    message, hint = "cross_entropy needs a label_smoothing from 0 to 1", "0 turns smoothing off"
    if (known := constant(Tracer(share))) is None:
        ok = (share >= 0) & (share <= 1)
        ops.check.many(ok, error="BoundsError", message=message, hint=hint, marked=True)
        return ops.select(ok, ops.cast(share, logits.dtype), np.nan)
    if not 0 <= known <= 1:
        raise BoundsError(f"{message}, but has {known}", hint)
    return ops.cast(share, logits.dtype) if known else None


def _class_weights(given: ArrayLike, logits: Value, axis: int) -> Value:
    """In the logits' shape."""
    weights = value(given)
    check_dtype("cross_entropy's weight", weights.type, dtypes.ORDERED)
    require_same_shape(
        weights.shape,
        (logits.shape[axis],),
        lambda: ShapeError(
            f"cross_entropy cannot weigh the classes of logits {logits.type} by {weights.type}",
            f"give one weight for each class, which axis {axis} counts",
        ),
    )
    return ops.spread(ops.cast(weights, logits.dtype), logits.shape, [axis])


def _refuse_negative(labels: Value) -> None:
    """Elsewhere they mark padding. Counted from the end, they would train on a wrong class."""
    known = known_range(labels)
    if labels.dtype in dtypes.SIGNED and not (known and dims.at_least(known[0], 0)):
        hint = "if it marks padding, pass ignore_index={0}"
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


def _weighted(losses: Value, weights: Value) -> Value:
    """A loss without weight does not count, even if it is infinite."""
    is_infinite = ops.eq(losses, np.inf)
    terms = weights * ops.select(is_infinite & ops.eq(weights, 0), 0, losses)
    return with_derivatives_of(terms, weights * ops.select(is_infinite, 0, losses))


def _even_shares(smoothing: Value, logits: Value, axis: int) -> Value:
    return value(Tracer(smoothing) / Tracer(logits).shape[axis], logits.dtype, logits.shape)


def _of_probabilities(
    logits: Value, labels: Value, axis: int, weights: Value | None, smoothing: Value | None
) -> Value:
    shares = ops.cast(labels, logits.dtype)
    if smoothing is not None:
        rest = ops.spread(1 - smoothing, logits.shape, [])
        shares = shares * rest + _even_shares(smoothing, logits, axis)
    return _against_probabilities(logits, shares if weights is None else shares * weights, (axis,))


def _of_classes(
    logits: Value, labels: Value, axis: int, weights: Value | None, smoothing: Value | None
) -> tuple[Value, Value | None]:
    """Each example's loss, and the weight of its class."""
    _refuse_negative(labels)
    axes, own = (axis,), None
    chosen = value(one_hot(Tracer(labels), Tracer(logits).shape[axis], axis=axis, dtype=bool))
    losses = _against_class(logits, chosen, axes)
    if weights is not None:
        own = ops.sum_(ops.select(chosen, weights, 0), axes=axes)
        losses = _weighted(losses, own)
    if smoothing is not None:
        shares = _even_shares(smoothing, logits, axis)
        even = _against_probabilities(logits, shares if weights is None else shares * weights, axes)
        losses = _weighted(losses, ops.spread(1 - smoothing, losses.shape, [])) + even
    return losses, own


def _counted(labels: Value, ignore_index: ArrayLike) -> Value:
    if labels.dtype not in dtypes.INTEGER:
        raise DTypeError(
            f"cross_entropy cannot take an ignore_index with the probabilities {labels.type}",
            "give integer classes, or leave ignore_index out",
        )
    _scalar(ignore_index, "ignore_index", dtypes.INTEGER)
    return value(Tracer(labels) != ignore_index)


@traceable
def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    axis: int = -1,
    reduction: str = "mean",
    weight: ArrayLike | None = None,
    ignore_index: ArrayLike | None = None,
    label_smoothing: ArrayLike = 0.0,
) -> Array:
    """The negative log-likelihood of `labels` under `softmax(logits, axis)`.

    Integer labels name a class and lack `axis`; a negative or too large one is a BoundsError,
    unless it is `ignore_index`. Float labels are probabilities, in the logits' shape. `weight` has
    a factor for each class, and `label_smoothing` is the share of each label that is spread evenly
    over the classes. `reduction` is "mean", "sum", or "none" for the loss of each example. For
    integer labels, the mean divides by the total weight of those that are not ignored.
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
    weights = None if weight is None else _class_weights(weight, v, axis)
    smoothing = _smoothing(label_smoothing, v)
    if ignore_index is not None:
        # An ignored row may hold anything, so its logits are replaced as well as its loss.
        counted = _counted(given, ignore_index)
        v = ops.select(ops.unreduce(counted, v.shape, (axis,)), v, 0)
        losses, own = _of_classes(v, ops.select(counted, given, 0), axis, weights, smoothing)
        losses = ops.select(counted, losses, 0)
        own = ops.cast(counted, v.dtype) if own is None else ops.select(counted, own, 0)
    elif are_classes:
        losses, own = _of_classes(v, given, axis, weights, smoothing)
    else:
        losses, own = _of_probabilities(v, given, axis, weights, smoothing), None
    if reduction == "mean" and own is not None:
        return (Tracer(losses).sum() / Tracer(own).sum()).astype(dtype)
    return reduced(Tracer(losses), reduction).astype(dtype)
