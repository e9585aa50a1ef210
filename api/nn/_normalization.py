"""Batch and layer normalization, and dropout."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise import random
from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.control import stop_gradient
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import common_dtype, operand, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.creation import ones, zeros
from edgewise.frontend.numpy.elementwise.arithmetic import maximum, sqrt
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.reductions import mean
from edgewise.frontend.numpy.scaling import unit_scale
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.errors import BoundsError, ShapeError
from edgewise.nn._parameters import Params, count, entries, flag, floats, plus_bias, shaped, widened


def _normalized(params: Params, x: Array, deviations: Array, spread: Array) -> Array:
    scale, bias = entries(params, optional=["scale", "bias"])
    if scale is None:
        y = deviations * (1 / spread)
    elif value(spread).shape[-1] == value(x).shape[-1]:  # One division for each channel.
        y = deviations * (shaped(scale, "scale", x.shape[-1]) / spread)
    else:
        y = deviations * (1 / spread) * shaped(scale, "scale", x.shape[-1])
    dtype = common_dtype(operand(y) for y in (x, scale, bias) if y is not None)
    return plus_bias(y, bias).astype(dtype)


def _standardized(
    params: Params, x: Array, axes: tuple[int, ...], epsilon: ArrayLike
) -> tuple[Array, Array, Array]:
    """x normalized by its own mean and variance, and those. A power of two keeps it in range."""
    wide = widened(x)
    least = sqrt(stop_gradient(Tracer(value(epsilon, wide.dtype))))
    # A mean is found faster than a maximum. Shrunk so, its sum overflows only with an infinity.
    shrunk = mean(abs(stop_gradient(wide)) * 2.0**-32, axes, keepdims=True)
    unit = Tracer(unit_scale(value(maximum(shrunk * 2.0**32, least))))
    # A masked row gives NaN, which is added last and so meets no cotangent.
    is_masked = shrunk == np.inf
    nan_if_masked = where(is_masked, np.nan, -0.0).astype(wide.dtype)
    v = where(is_masked, 0, wide) * unit
    center = mean(v, axes, keepdims=True)
    deviations = v - center
    variance = mean(deviations**2, axes, keepdims=True)
    squared = variance + epsilon * unit * unit
    is_lost = squared == 0  # In a constant row of huge numbers, epsilon underflows.
    spread = where(is_lost, least * unit, sqrt(where(is_lost, 1, squared)))
    y = _normalized(params, x, deviations, spread)
    found = y, center / unit, variance / unit / unit
    return tuple(z + nan_if_masked.astype(z.dtype) for z in found)


@traceable
def init_layer_norm(features: int, *, dtype: Any = "float32") -> Params:
    """`scale` of ones and `bias` of zeros, both [features]."""
    features = count(features, "features")
    return {"scale": floats(ones(features, dtype)), "bias": zeros(features, dtype)}


@traceable
def layer_norm(params: Params, x: ArrayLike, *, epsilon: ArrayLike = 1e-5) -> Array:
    """Brings the last axis to mean 0 and variance 1, then applies `scale` and `bias`."""
    x = floats(x, "..., features")
    return _standardized(params, x, (-1,), epsilon)[0]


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
        y = _normalized(params, x, widened(x) - widened(old[0]), sqrt(widened(old[1]) + epsilon))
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
    y, center, variance = _standardized(params, x, tuple(range(x.ndim - 1)), epsilon)
    seen = stop_gradient([center.ravel(), (variance + variance / (samples - 1)).ravel()])
    state = {
        name: (before + momentum * (now - before)).astype(before.dtype)
        for name, before, now in zip(names, old, seen, strict=True)
    }
    return y, state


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
