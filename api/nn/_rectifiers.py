"""The relatives of relu. Half precision is computed in float32."""

from __future__ import annotations

import math

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.numpy.elementwise.arithmetic import exp, expm1, log1p, tanh
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.training.probabilities import sigmoid
from edgewise.math._error_functions import erf
from edgewise.nn._parameters import flag, floats, widened


def _gated(x: Array, gate: Array) -> Array:
    """x * gate, where a closed gate stops -inf too."""
    return (where(gate == 0, 0, widened(x)) * gate).astype(x.dtype)


@traceable
def gelu(x: ArrayLike, *, approximate: bool = False) -> Array:
    """x times the normal distribution's function at x, or GPT-2's tanh approximation of that."""
    x = floats(x)
    v = widened(x).clip(-20, 20)  # Beyond this the gate is constant, and a cube could overflow.
    if flag(approximate, "approximate"):
        return _gated(x, 0.5 + 0.5 * tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3)))
    return _gated(x, 0.5 + 0.5 * erf(v * math.sqrt(0.5)))


@traceable
def silu(x: ArrayLike) -> Array:
    """x * sigmoid(x)."""
    x = floats(x)
    return _gated(x, sigmoid(widened(x)))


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
