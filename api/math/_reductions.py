"""Reductions, running totals and normalizations. Integers keep their type, as in TensorFlow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike, Known
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import (
    as_axes,
    as_axis,
    broadcast_value,
    caller,
    floating,
    reduced,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions, statistics
from edgewise.frontend.numpy.common import array, safe_sqrt
from edgewise.frontend.numpy.elementwise import elementary, logic
from edgewise.frontend.numpy.elementwise.floats import is_finite, widening
from edgewise.frontend.numpy.scaling import scaled_squares
from edgewise.frontend.numpy.training import probabilities
from edgewise.frontend.numpy.training.optimizer import hyperparameter
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.rules import check_dtype, pick, replaced, without
from edgewise.math._define import defined, evaluated


def _reduction(label: str, fn: Callable[..., Array], doc: str = "") -> Callable[..., Array]:
    def function(
        input_tensor: ArrayLike, axis: Known = None, keepdims: bool = False, name: str | None = None
    ) -> Array:
        return fn(array(input_tensor), axis, keepdims=keepdims)

    return defined(function, label, doc or fn.__doc__)


def _in_own_type(total: Callable[..., Array]) -> Callable[..., Array]:
    def function(x: Array, axis: Any, keepdims: bool) -> Array:
        check_dtype(caller(), x._type, dtypes.NUMBER)
        return total(x, axis, dtype=x.dtype, keepdims=keepdims)

    return function


def integer_mean(total: Array, count: ArrayLike) -> Array:
    """Rounds toward zero, and gives 0 for no elements."""
    return Tracer(value(total) / value(array(count), total.dtype, total.shape))


def _mean(x: Array, axis: Any, keepdims: bool) -> Array:
    if x.dtype not in dtypes.INTEGER:
        return reductions.mean(x, axis, keepdims=keepdims)
    count = dims.product(pick(x.shape, as_axes(value(x), axis)))
    return array(integer_mean(reductions.sum(x, axis, keepdims=keepdims), count), x.dtype)


def _logsumexp(x: Array, axis: Any, keepdims: bool) -> Array:
    axes = as_axes(value(x), axis)

    def formula(v: Value) -> Value:
        top = value(reductions.max(Tracer(ops.stop_gradient(v)), axes, initial=-np.inf))
        shift = ops.select(is_finite(top), top, 0)
        return shift + ops.log(ops.sum_(ops.exp(v - ops.unreduce(shift, v.shape, axes)), axes=axes))

    return reduced(value(evaluated(formula, x)), value(x), axes, keepdims)


def _scaled_length(x: Value, axis: Any) -> tuple[Value, Value]:
    """The Euclidean norm times a power of two, and that power, with the axes kept."""
    wide = ops.cast(x, dtypes.widened(floating(x.dtype)))
    real = ops.abs_(wide) if x.dtype in dtypes.COMPLEX else wide
    total, scale = scaled_squares(real, as_axes(x, axis))
    return safe_sqrt(total), scale


def _euclidean_norm(x: Array, axis: Any, keepdims: bool) -> Array:
    length = ops.cast(ops.div(*_scaled_length(value(x), axis)), x.dtype)
    kept = without(x.shape, as_axes(value(x), axis))
    return Tracer(length if keepdims else ops.reshaped(length, kept))


reduce_all, reduce_any, reduce_max, reduce_min = (
    _reduction(f"reduce_{fn.__name__}", fn, str(fn.__doc__).partition(" An empty")[0])
    for fn in (reductions.all, reductions.any, reductions.max, reductions.min)
)
reduce_sum = _reduction("reduce_sum", _in_own_type(reductions.sum), "The sum.")
reduce_prod = _reduction("reduce_prod", _in_own_type(reductions.prod), "The product.")
reduce_mean = _reduction("reduce_mean", _mean, "The mean. That of integers is truncated.")
reduce_variance = _reduction("reduce_variance", statistics.var, "The mean squared deviation.")
reduce_std = _reduction("reduce_std", statistics.std)
reduce_logsumexp = _reduction("reduce_logsumexp", _logsumexp, "log(sum(exp(x))), without overflow.")
reduce_euclidean_norm = _reduction(
    "reduce_euclidean_norm", _euclidean_norm, "sqrt(sum(|x|**2)), without overflow."
)


@traceable
def count_nonzero(
    input: ArrayLike,
    axis: Known = None,
    keepdims: bool | None = None,
    dtype: Any = "int64",
    name: str | None = None,
) -> Array:
    """How many elements are not 0."""
    return array(reductions.count_nonzero(input, axis, keepdims=bool(keepdims)), dtype)


@traceable
def zero_fraction(value: ArrayLike, name: str | None = None) -> Array:
    """The share of the elements that are 0, as float32. That of no elements is NaN."""
    return array(reductions.mean(logic.logical_not(value)), "float32")


@traceable
def l2_normalize(
    x: ArrayLike,
    axis: Known = None,
    epsilon: ArrayLike = 1e-12,
    name: str | None = None,
    dim: Known = None,
) -> Array:
    """`x / sqrt(max(sum(|x|**2), epsilon))`, without overflow. `dim` is an old name of `axis`."""
    v = value(x)
    length, scale = _scaled_length(v, dim if axis is None else axis)
    least = ops.cast(ops.sqrt(hyperparameter(epsilon, "epsilon")), scale.dtype)
    length = ops.maximum(length, ops.spread(least, scale.shape) * scale)
    wide = dtypes.widened(floating(v.dtype))
    scale, length = (broadcast_value(ops.cast(y, wide), v.shape) for y in (scale, length))
    return Tracer(ops.cast(ops.cast(v, wide) * scale / length, floating(v.dtype)))


@traceable
def softmax(logits: ArrayLike, axis: Known = None, name: str | None = None) -> Array:
    """`exp(logits) / sum(exp(logits))` along `axis`, by default the last."""
    return probabilities.softmax(logits, -1 if axis is None else axis)


@traceable
def log_softmax(logits: ArrayLike, axis: Known = None, name: str | None = None) -> Array:
    """The logarithm of `softmax`."""
    return probabilities.log_softmax(logits, -1 if axis is None else axis)


def _running(label: str, doc: str, combine: Any, identity: float, allowed: Any) -> Any:
    def function(
        x: ArrayLike,
        axis: Known = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Array:
        v = value(x)
        check_dtype(label, v.type, allowed)
        axis = as_axis(v, axis)

        def run(v: Value) -> Value:
            if exclusive:
                first = ops.splat(identity, v.type.with_shape(replaced(v.shape, axis, 1)))
                v = ops.slice_axis(ops.concat(first, v, axis=axis), axis, 0, v.shape[axis])
            if combine is ops.add:
                return ops.cumsum(v, axis=axis)
            return ops.prefixes(v, axis, combine, identity)

        def flipped(v: Value) -> Value:
            return ops.reverse(v, axes=(axis,)) if reverse else v

        return Tracer(flipped(widening(run)(flipped(v))))

    doc += " `exclusive` leaves out each element itself, and `reverse` starts from the end."
    return defined(function, label, doc)


cumsum = _running("cumsum", "The running sum.", ops.add, 0, dtypes.NUMBER)
cumprod = _running("cumprod", "The running product.", ops.mul, 1, dtypes.NUMBER)
cumulative_logsumexp = _running(
    "cumulative_logsumexp",
    "log(cumsum(exp(x))), without overflow.",
    lambda a, b: value(elementary.logaddexp(Tracer(a), Tracer(b))),
    -np.inf,
    dtypes.FLOAT,
)
