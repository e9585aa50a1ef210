"""Batch and layer normalization, and dropout."""

from __future__ import annotations

from typing import Any

from edgewise import random
from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.control import stop_gradient
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import common_dtype, operand, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.creation import ones, zeros
from edgewise.frontend.numpy.elementwise.arithmetic import sqrt
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.reductions import mean
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.errors import BoundsError, ShapeError
from edgewise.nn._parameters import Params, count, entries, flag, floats, plus_bias, shaped, widened


def _normalized(params: Params, x: Array, center: Array, variance: Array, epsilon: Any) -> Array:
    scale, bias = entries(params, optional=["scale", "bias"])
    factor = 1 / sqrt(variance + epsilon)
    if scale is not None:
        factor = factor * shaped(scale, "scale", x.shape[-1])
    dtype = common_dtype(operand(y) for y in (x, scale, bias) if y is not None)
    return plus_bias((widened(x) - center) * factor, bias).astype(dtype)


def _moments(x: Array, axes: tuple[int, ...], keepdims: bool) -> tuple[Array, Array]:
    center = mean(widened(x), axes, keepdims=keepdims)
    return center, mean((widened(x) - center) ** 2, axes, keepdims=keepdims)


@traceable
def init_layer_norm(features: int, *, dtype: Any = "float32") -> Params:
    """`scale` of ones and `bias` of zeros, both [features]."""
    features = count(features, "features")
    return {"scale": floats(ones(features, dtype)), "bias": zeros(features, dtype)}


@traceable
def layer_norm(params: Params, x: ArrayLike, *, epsilon: ArrayLike = 1e-5) -> Array:
    """Brings the last axis to mean 0 and variance 1, then applies `scale` and `bias`."""
    x = floats(x, "..., features")
    return _normalized(params, x, *_moments(x, (-1,), keepdims=True), epsilon)


@traceable
def init_batch_norm(features: int, *, dtype: Any = "float32") -> tuple[Params, Params]:
    """Parameters as for `layer_norm`, and the state `mean` and `variance`, in float32 or wider."""
    params, wide = init_layer_norm(features, dtype=dtype), dtypes.widened(dtypes.as_dtype(dtype))
    return params, {"mean": zeros(features, wide), "variance": ones(features, wide)}


@traceable
def batch_norm(
    params: Params,
    state: Params,
    x: ArrayLike,
    *,
    training: bool,
    momentum: ArrayLike = 0.1,
    epsilon: ArrayLike = 1e-5,
) -> tuple[Array, Params]:
    """Normalizes each channel over all other axes. Returns the result and the new state.

    In training it uses the batch's mean and variance, and moves the state `momentum` of the way to
    them (to the unbiased variance). Otherwise it uses the state, which stays as it is.
    """
    x = floats(x, "batch, ..., channels")
    names = "mean", "variance"
    old = [shaped(y, n, x.shape[-1]) for n, y in zip(names, entries(state, *names), strict=True)]
    if not flag(training, "training"):
        y = _normalized(params, x, widened(old[0]), widened(old[1]), epsilon)
        return y, dict(zip(names, old, strict=True))
    samples = dims.product(x.shape[:-1])
    require_at_least(
        samples,
        2,
        lambda: ShapeError(
            f"batch_norm cannot train on {value(x).type}: a variance needs 2 values or more",
            "use a larger batch, or training=False",
        ),
    )
    center, variance = _moments(x, tuple(range(x.ndim - 1)), keepdims=False)
    seen = stop_gradient([center, variance * samples / (samples - 1)])
    state = {
        name: (before + momentum * (now - before)).astype(before.dtype)
        for name, before, now in zip(names, old, seen, strict=True)
    }
    return _normalized(params, x, center, variance, epsilon), state


def _check_rate(rate: ArrayLike) -> None:
    number = value(shaped(rate, "rate"))
    message, hint = "dropout is given a rate that is not from 0 to 1", "the rate is a probability"
    if (known := ops.splat_value(number)) is None:
        ok = (number >= 0) & (number <= 1)
        ops.check.many(ok, error="BoundsError", message=message, hint=hint)
    elif not 0 <= known <= 1:
        raise BoundsError(message, hint)


@traceable
def dropout(key: ArrayLike, x: ArrayLike, rate: ArrayLike, *, training: bool) -> Array:
    """In training, zeroes each element with probability `rate` and scales the rest to make up.

    Otherwise it is x, and the key may be None.
    """
    x = floats(x)
    _check_rate(rate)
    if not flag(training, "training"):
        return x
    kept = 1 - Tracer(value(rate, dtypes.f64))
    scaled = (x * (1 / where(kept > 0, kept, 1)).astype(dtypes.widened(x.dtype))).astype(x.dtype)
    return where(random.bernoulli(key, kept, x.shape), scaled, 0)
