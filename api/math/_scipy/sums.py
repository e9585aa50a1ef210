"""SciPy's logsumexp, softmax and log_softmax."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import (
    Axis,
    as_axes,
    caller,
    floating,
    promoted,
    reduced,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array
from edgewise.frontend.numpy.elementwise.floats import is_finite
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.slopes import with_derivatives_of
from edgewise.frontend.numpy.training import probabilities
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.errors import DTypeError
from edgewise.ir.ops.rules import Axes, check_dtype
from edgewise.math._log_sums import reduce_logsumexp


def _weighted(a: Value, b: Value, axes: Axes) -> tuple[Value, Value]:
    """log |sum(b exp(a))|, and the sum's sign. A term of weight 0 does not set the scale."""

    def total(terms: Value) -> Value:
        return ops.sum_(terms, axes=axes)

    counted = ops.stop_gradient(ops.select(ops.eq(b, 0), -np.inf, a))
    top = value(reductions.max(Tracer(counted), axes, initial=-np.inf))
    gaps = a - ops.unreduce(top, a.shape, axes)
    terms = b * ops.exp(ops.select(ops.eq(b, 0) & ~is_finite(ops.exp(gaps)), -np.inf, gaps))
    leads = ops.eq(gaps, 0)
    lead, rest, whole = (
        total(ops.select(leads, b, 0)),
        total(ops.select(leads, 0, terms)),
        total(terms),
    )
    plain = ops.log(ops.abs_(whole))
    is_slight = ops.abs_(rest) < ops.abs_(lead) * 0.5
    logs = ops.select(is_slight, ops.log1p(rest / lead) + ops.log(ops.abs_(lead)), plain)
    found = with_derivatives_of(logs, plain) + top
    direct = ops.stop_gradient(total(b * ops.exp(a)))  # SciPy leaves the edges to this.
    is_usual = is_finite(found)
    sign = ops.sign(ops.select(is_usual, whole, direct))
    return ops.select(is_usual, found, ops.log(ops.abs_(direct))), sign


@traceable
def logsumexp(
    a: ArrayLike,
    axis: Axis = None,
    b: ArrayLike = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    values = promoted(a, *([] if b is None else [b]), to=floating)
    dtype = values[0].dtype
    check_dtype("logsumexp", values[0].type, dtypes.FLOAT)
    x, *weights = (
        ops.cast(ops.reshaped(v, v.shape or (1,)), dtypes.widened(dtype)) for v in values
    )
    axes = as_axes(x, axis)
    if weights:
        found, sign = _weighted(x, weights[0], axes)
    else:
        found = value(reduce_logsumexp(Tracer(x), axes))
        sign = ops.select(ops.is_nan(found), np.nan, ops.cast(found > -np.inf, found.dtype))
    if not return_sign:
        return reduced(ops.cast(ops.select(sign < 0, np.nan, found), dtype), x, axes, keepdims)
    is_empty = value(array(Tracer(x).size) == 0, shape=sign.shape)  # SciPy's sign of log(0).
    results = found, ops.select(is_empty, -1, sign)
    return tuple(reduced(ops.cast(y, dtype), x, axes, keepdims) for y in results)


def _logits(x: ArrayLike) -> Array:
    logits = array(x)
    if logits.dtype.kind in "bu":
        raise DTypeError(
            f"scipy.special.{caller()} subtracts the largest element, which {logits.dtype} cannot",
            "convert the logits to floats",
        )
    return logits


@traceable
def softmax(x: ArrayLike, axis: Axis = None) -> Array:
    return probabilities.softmax(_logits(x), axis)


@traceable
def log_softmax(x: ArrayLike, axis: Axis = None) -> Array:
    found = probabilities.log_softmax(_logits(x), axis)
    logits = array(x, found.dtype)
    top = reductions.max(logits, axis, keepdims=True, initial=-np.inf)
    return where(top == np.inf, logits - np.inf, found)


FORMS: dict[str, Any] = {"logsumexp": logsumexp, "softmax": softmax, "log_softmax": log_softmax}
