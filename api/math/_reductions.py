"""Reductions and running totals. Integers keep their type, as in TensorFlow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike, Known
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import as_axes, as_axis, caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import cumulative, reductions, statistics
from edgewise.frontend.numpy.common import array
from edgewise.frontend.numpy.elementwise import logic
from edgewise.frontend.numpy.elementwise.floats import widening
from edgewise.frontend.numpy.training import probabilities
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.rules import check_dtype, pick, replaced
from edgewise.math._define import defined


def reduction(label: str, fn: Callable[..., Array], doc: str = "") -> Callable[..., Array]:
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


reduce_all, reduce_any, reduce_max, reduce_min = (
    reduction(f"reduce_{fn.__name__}", fn, str(fn.__doc__).partition(" An empty")[0])
    for fn in (reductions.all, reductions.any, reductions.max, reductions.min)
)
reduce_sum = reduction("reduce_sum", _in_own_type(reductions.sum), "The sum.")
reduce_prod = reduction("reduce_prod", _in_own_type(reductions.prod), "The product.")
reduce_mean = reduction("reduce_mean", _mean, "The mean. That of integers is truncated.")
reduce_variance = reduction("reduce_variance", statistics.var, "The mean squared deviation.")
reduce_std = reduction("reduce_std", statistics.std)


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
def softmax(logits: ArrayLike, axis: Known = None, name: str | None = None) -> Array:
    """`exp(logits) / sum(exp(logits))` along `axis`, by default the last."""
    return probabilities.softmax(logits, -1 if axis is None else axis)


@traceable
def log_softmax(logits: ArrayLike, axis: Known = None, name: str | None = None) -> Array:
    """The logarithm of `softmax`."""
    return probabilities.log_softmax(logits, -1 if axis is None else axis)


def running(
    label: str, doc: str, totals: Callable[[Value, int], Value], identity: float, allowed: Any
) -> Callable[..., Array]:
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
            return totals(v, axis)

        def flipped(v: Value) -> Value:
            return ops.reverse(v, axes=(axis,)) if reverse else v

        return Tracer(flipped(widening(run)(flipped(v))))

    doc += " `exclusive` leaves out each element itself, and `reverse` starts from the end."
    return defined(function, label, doc)


cumsum = running(
    "cumsum", "The running sum.", lambda x, axis: ops.cumsum(x, axis=axis), 0, dtypes.NUMBER
)
cumprod = running(
    "cumprod",
    "The running product.",
    lambda x, axis: value(cumulative.cumprod(Tracer(x), axis, x.dtype)),
    1,
    dtypes.NUMBER,
)
