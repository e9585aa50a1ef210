"""The relatives of relu. Half precision is computed in float32."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.elementwise.arithmetic import exp, expm1, log1p
from edgewise.frontend.numpy.elementwise.floats import negated_where, widening
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.math._error_functions import _BEND, _erfc_factor
from edgewise.nn._parameters import flag, floats, widened


def _gated(x: Value, tail: Value, tail_slope: Value, shrink: Callable[[Value], Value]) -> Value:
    """x times a symmetric distribution's function at x.

    At -|x|, that function is `shrink(tail)`, and the slope of the product `shrink(tail_slope)`.
    Shrinking comes last, as the function underflows before the product does.
    """
    is_left, slope = x < 0, shrink(tail_slope)
    gap = ops.select(ops.eq(x, -np.inf), -0.0, shrink(x * tail))
    y = ops.select(is_left, gap, x * (1 - shrink(tail)))
    return ops.sloped(y, (x, ops.select(is_left, slope, 1 - slope)))


def _size(x: Value, limit: float) -> Value:
    """|x| up to a limit. Unlike abs, it has a slope at 0."""
    size = negated_where(x < 0, x)
    return ops.select(size > limit, limit, size)


def _logistic_gated(x: Value, size: Value, logit: Value, steepness: Value | float) -> Value:
    small, limit = 2.0**-16, float(dtypes.finfo(x.dtype).maxexp)
    root = ops.exp(ops.select(logit > limit, limit, logit) * 0.5)
    tail = 1 / (root * small * root + small)
    slope = tail * (1 - size * steepness * (1 - tail * small))
    return _gated(x, tail, slope, lambda y: y * small)


def _silu(x: Value) -> Value:
    size = _size(x, 800)
    return _logistic_gated(x, size, size, 1)


def _tanh_gelu(x: Value) -> Value:
    """(1 + tanh(u)) / 2 cancels, and is the sigmoid of 2u."""
    size, linear = _size(x, 25), math.sqrt(8 / math.pi)
    cubic = size * size * (linear * 0.044715)
    return _logistic_gated(x, size, size * (linear + cubic), linear + 3 * cubic)


def _gelu(x: Value) -> Value:
    size = _size(x, 39)
    # exp would magnify the rounding error of the square, so that is found and taken out.
    square, head = size * size, ops.floor(size * 64) * (1 / 64)
    error = ops.stop_gradient((head * head - square) + (size - head) * (size + head))
    root = ops.exp(square * -0.25) * (1 - error * 0.25)
    u = size * math.sqrt(0.5)
    tail = _erfc_factor(u / (u + _BEND)) / (2 + 4 * u)
    return _gated(x, tail, tail - size * (1 / math.sqrt(math.tau)), lambda y: y * root * root)


@traceable
def gelu(x: ArrayLike, *, approximate: bool = False) -> Array:
    """x times the normal distribution's function at x, or GPT-2's tanh approximation of that."""
    formula = _tanh_gelu if flag(approximate, "approximate") else _gelu
    return Tracer(widening(formula)(value(floats(x))))


@traceable
def silu(x: ArrayLike) -> Array:
    """x * sigmoid(x)."""
    return Tracer(widening(_silu)(value(floats(x))))


@traceable
def leaky_relu(x: ArrayLike, slope: ArrayLike = 0.01) -> Array:
    """x where it is above 0, else slope * x."""
    x = floats(x)
    return where(x > 0, x, slope * x)


@traceable
def elu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """x where it is above 0, else alpha * (exp(x) - 1)."""
    x = floats(x)
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)))


@traceable
def softplus(x: ArrayLike) -> Array:
    """log(1 + exp(x)), without overflow."""
    x = floats(x)
    v = widened(x)
    # Unlike maximum and abs, a choice between two whole formulas has every derivative right at 0.
    return (where(v > 0, v, 0) + log1p(exp(where(v > 0, -v, v)))).astype(x.dtype)
