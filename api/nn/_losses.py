"""Losses. `reduction` is "mean", "sum", or "none" for the loss of each element."""

from __future__ import annotations

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.slopes import logistic
from edgewise.ir import ops
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_choice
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


def reduced(losses: Array, reduction: str) -> Array:
    check_choice(caller(), "reduction", reduction, ["mean", "sum", "none"])
    return losses if reduction == "none" else getattr(losses, reduction)()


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
    return reduced(Tracer(losses), reduction).astype(logits.dtype)


@traceable
def mean_squared_error(
    prediction: ArrayLike, target: ArrayLike, *, reduction: str = "mean"
) -> Array:
    """(prediction - target) ** 2."""
    prediction = floats(prediction)
    x, t = _pair(prediction, target)
    return reduced((x - t) ** 2, reduction).astype(prediction.dtype)


@traceable
def mean_absolute_error(
    prediction: ArrayLike, target: ArrayLike, *, reduction: str = "mean"
) -> Array:
    """|prediction - target|."""
    prediction = floats(prediction)
    x, t = _pair(prediction, target)
    return reduced(abs(x - t), reduction).astype(prediction.dtype)


@traceable
def huber_loss(
    prediction: ArrayLike, target: ArrayLike, *, delta: ArrayLike = 1.0, reduction: str = "mean"
) -> Array:
    """Half the squared error, continued as a straight line beyond `delta`."""
    prediction = floats(prediction)
    x, t = _pair(prediction, target)
    inside = (x - t).clip(-delta, delta)
    return reduced(inside * (x - t - inside / 2), reduction).astype(prediction.dtype)
