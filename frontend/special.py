"""Special functions, built from elementary ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from edgewise.frontend.array import Array, ArrayLike
from edgewise.frontend.dispatch import traceable
from edgewise.frontend.operands import inexact, value
from edgewise.frontend.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.rules import check_dtype

_SATURATED = 6
"""From here on, erf rounds to 1 in float64."""


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule. The constant term comes first."""
    total = ops.splat(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _erf_series(terms: int) -> list[float]:
    """The Taylor series of erf(x) / x, in x squared."""
    scale = 2 / math.sqrt(math.pi)
    return [scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(terms)]


@functools.cache
def _erf_tail(degree: int) -> list[float]:
    """erfc(x) * exp(x * x) from 1 to 6, as a polynomial in t = 1.2 - 2.4 / x."""

    def scaled(t: np.ndarray) -> np.ndarray:
        return np.array([math.erfc(x) * math.exp(x * x) for x in 2.4 / (1.2 - t)])

    # The fit starts before x = 1, as its slope is least accurate at the ends.
    fit = np.polynomial.Chebyshev.interpolate(scaled, degree, domain=(-1.8, 0.8))
    return [float(c) for c in fit.convert(kind=np.polynomial.Polynomial).coef]


@traceable
def erf(x: ArrayLike, /) -> Array:
    """The error function."""
    dtype = inexact(value(x).dtype)
    check_dtype("erf", value(x, dtype).type, dtypes.FLOAT)
    v = value(x, dtypes.widened(dtype))
    terms, degree = (19, 26) if dtype == dtypes.f64 else (11, 10)
    # Each side sees only numbers that it can take, so that neither spoils the gradient.
    is_large = ops.abs_(v) >= 1
    small = ops.select(is_large, 0, v)
    large = ops.clip(ops.select(is_large, ops.abs_(v), 1), 1, 30)
    t = 1.2 - 2.4 / ops.clip(large, 1, _SATURATED)
    far = 1 - ops.exp(-large * large) * polynomial(t, _erf_tail(degree))
    near = small * polynomial(small * small, _erf_series(terms))
    return Tracer(ops.cast(ops.select(is_large, ops.select(v < 0, -far, far), near), dtype))
