"""The elementary functions that are no op of their own.

The formulas avoid cancellation near zeros and branch points, and overflow before the result
overflows. The derivative of such a formula would not, so each function states its slope. A branch
that is not taken gets a harmless input, so that it leaves higher derivatives finite.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import array_function, stand_in
from edgewise.frontend.core.operands import floating, inexact, promote_types, promoted, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import safe_sqrt
from edgewise.frontend.numpy.elementwise.arithmetic import binary, unary
from edgewise.frontend.numpy.elementwise.floats import (
    binary_exponent,
    has_sign,
    is_finite,
    negated_where,
    real_float,
    times_power_of_two,
    widening,
)
from edgewise.frontend.numpy.slopes import direction, logistic
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value

Formula = Callable[[Value], Value]

_LN2, _LN10 = math.log(2), math.log(10)
_HUGE = 2.0**30
"""From here on, x*x + 1 is x*x in every float type."""


def odd(formula: Formula) -> Formula:
    """Extends a formula from x >= 0 to an odd function. Unlike abs, this has a slope at 0."""
    return lambda x: negated_where(has_sign(x), formula(negated_where(has_sign(x), x)))


def split_at(x: Value, limit: float, below: Formula, above: Formula) -> Value:
    is_above = x > limit
    large, small = above(ops.select(is_above, x, limit)), below(ops.select(is_above, limit, x))
    return ops.select(is_above, large, small)


def _half_exp(x: Value) -> Value:
    """exp(x) / 2, also where exp(x) overflows."""
    is_large = x > 64
    scale = ops.select(is_large, math.exp(32) / 2, ops.splat(0.5, x.type))
    return ops.exp(ops.select(is_large, x - 32, x)) * scale


@odd
def _sinh(x: Value) -> Value:
    def near(x: Value) -> Value:
        e = ops.expm1(x)
        return (e + e / (e + 1)) * 0.5

    return split_at(x, 20, near, _half_exp)


def _cosh(x: Value) -> Value:
    def near(x: Value) -> Value:
        e = ops.expm1(x)
        return 1 + e * (e / (e + 1)) * 0.5

    return split_at(negated_where(x < 0, x), 20, near, _half_exp)


def _log_of_twice(x: Value) -> Value:
    return ops.log(x) + _LN2


@odd
def _asinh(x: Value) -> Value:
    return split_at(
        x, _HUGE, lambda x: ops.log1p(x + x * x / (1 + ops.sqrt(1 + x * x))), _log_of_twice
    )


def _acosh(x: Value) -> Value:
    return split_at(
        x, _HUGE, lambda x: ops.log1p(x - 1 + ops.sqrt(x - 1) * ops.sqrt(x + 1)), _log_of_twice
    )


def _atanh(x: Value) -> Value:
    return (ops.log1p(x) - ops.log1p(-x)) * 0.5


def _other_leg(x: Value) -> Value:
    return ops.sqrt(1 - x) * ops.sqrt(1 + x)


def _shifted_root(x: Value, shift: float) -> Value:
    """sqrt(x + shift). A complex sum would lose the sign of an imaginary zero."""
    if x.dtype not in dtypes.COMPLEX:
        return ops.sqrt(x + shift)
    return ops.complex_(*_root(ops.real(x) + shift, ops.imag(x)))


def _log2(x: Value) -> Value:
    """Exact at powers of two, so that floor and ceil of it count bits."""
    exponent = binary_exponent(x * math.sqrt(0.5))
    return ops.cast(exponent, x.dtype) + ops.log(times_power_of_two(x, -exponent)) * (1 / _LN2)


def _log10(x: Value) -> Value:
    """Exact at powers of ten, by dividing out the nearest one."""
    reach = 22
    powers = np.array([float(f"1e{k}") for k in range(-reach, reach + 1)], x.dtype)
    estimate = ops.round_(ops.cast(binary_exponent(x), x.dtype) * (_LN2 / _LN10) - 0.15)
    k = ops.clip(ops.cast(estimate, dtypes.i32), -reach, reach)
    power = ops.gather(ops.literal(powers), k + reach, axes=(0,))
    return ops.cast(k, x.dtype) + ops.log(x / power) * (1 / _LN10)


@odd
def _cube_root(x: Value) -> Value:
    root = ops.pow_(x, 1 / 3)
    # 1/3 is rounded, and one step of Newton's method makes up for it.
    error = ops.stop_gradient((root - x / (root * root)) * (1 / 3))
    return root - ops.select(is_finite(error), error, 0)


def _cbrt(x: Value) -> Value:
    root = _cube_root(x)
    return ops.sloped(root, (x, (1 / 3) / (root * root)))


def _length(a: Value, b: Value) -> Value:
    larger = ops.maximum(ops.abs_(a), ops.abs_(b))
    half_range = dtypes.finfo(a.dtype).maxexp // 2
    far, shift = 2.0 ** (half_range - 14), 2.0 ** (half_range + 16)
    scale = ops.select(larger < 1 / far, shift, ops.splat(1, a.type))
    scale = ops.select(larger > far, 1 / shift, scale)
    x, y = a * scale, b * scale
    is_infinite = ops.eq(ops.abs_(a), np.inf) | ops.eq(ops.abs_(b), np.inf)
    return ops.select(is_infinite, np.inf, safe_sqrt(x * x + y * y) / scale)


def _hypot(a: Value, b: Value) -> Value:
    length = _length(a, b)
    return ops.sloped(length, (a, direction(a, length)), (b, direction(b, length)))


def _log_of_sum(log_of_base: float) -> Callable[[Value, Value], Value]:
    def build(a: Value, b: Value) -> Value:
        gap = ops.select(ops.eq(a, b) & ~is_finite(a), 0, a - b) * log_of_base
        excess = ops.log1p(ops.exp(-ops.abs_(gap))) * (1 / log_of_base)
        shares = zip((a, b), logistic(gap), strict=True)
        slopes = ((x, ops.select(ops.eq(x, -np.inf), 0, share)) for x, share in shares)
        return ops.sloped(ops.select(a > b, a, b) + excess, *slopes)

    return widening(build)


def _sinc(x: Value) -> Value:
    """Near 0 it is a series, as the closed form of the slope cancels there."""
    is_small = ops.abs_(x) < 0.5
    near, far = ops.select(is_small, x, 0), ops.select(is_small, 1, x)
    square, series, slope = near * near, ops.zeros_like(x), ops.zeros_like(x)
    for k in range(11, 0, -1):
        term = (-(math.pi**2)) ** k / math.factorial(2 * k + 1)
        series, slope = series * square + term, slope * square + 2 * k * term
    # Whole periods go first, since pi * x would be rounded.
    periods = ops.round_((ops.real(far) if x.dtype in dtypes.COMPLEX else far) * 0.5)
    phase = (far - ops.cast(periods * 2, x.dtype)) * math.pi
    y = ops.select(is_small, 1 + series * square, ops.sin(phase) * (1 / math.pi) / far)
    return ops.sloped(y, (x, ops.select(is_small, slope * near, (ops.cos(phase) - y) / far)))


# Complex forms. Those of the inverse sine and cosines are Kahan's, which respect branch cuts.


def _parts(z: Value) -> tuple[Value, Value]:
    return ops.real(z), ops.imag(z)


def _rotated(formula: Formula) -> Formula:
    """-i f(iz), which leads from a hyperbolic function to the circular one, and back."""

    def rotated(z: Value) -> Value:
        x, y = _parts(formula(ops.complex_(-ops.imag(z), ops.real(z))))
        return ops.complex_(y, -x)

    return rotated


def _root(x: Value, y: Value) -> tuple[Value, Value]:
    """The parts of sqrt(x + yi). On the cut, the sign of y's zero picks the side."""
    a, b = _parts(ops.sqrt(ops.complex_(x, negated_where(has_sign(y), y))))
    return a, negated_where(has_sign(y), b)


def _complex_asin(z: Value) -> Value:
    x, y = _parts(z)
    (a, b), (c, d) = _root(1 - x, -y), _root(1 + x, y)
    return ops.complex_(ops.atan2(x, a * c - b * d), _asinh(a * d - b * c))


def _complex_acos(z: Value) -> Value:
    x, y = _parts(z)
    (a, b), (c, d) = _root(1 - x, -y), _root(1 + x, y)
    return ops.complex_(ops.atan2(a, c) * 2, _asinh(b * c - a * d))


def _complex_acosh(z: Value) -> Value:
    x, y = _parts(z)
    (a, b), (c, d) = _root(x - 1, y), _root(x + 1, y)
    return ops.complex_(_asinh(a * c + b * d), ops.atan2(b, c) * 2)


def _complex_atanh(z: Value) -> Value:
    x, y = _parts(z)

    def real(x: Value) -> Value:
        to_pole = _length(1 - x, y)
        beside_pole = (ops.log(_length(1 + x, y)) - ops.log(to_pole)) * 0.5
        return ops.select(to_pole < 0.5, beside_pole, ops.log1p(x / to_pole * 4 / to_pole) * 0.25)

    return ops.complex_(odd(real)(x), ops.atan2(y, ((1 - x) * (1 + x) - y * y) * 0.5) * 0.5)


def _complex_hyperbolic(function: Formula, slope: Formula) -> Formula:
    def formula(z: Value) -> Value:
        x, y = _parts(z)
        return ops.complex_(function(x) * ops.cos(y), slope(x) * ops.sin(y))

    return formula


def _complex_log(log_of_base: float) -> Formula:
    return lambda z: ops.complex_(*(part * (1 / log_of_base) for part in _parts(ops.log(z))))


def _either(real: Formula, complex: Formula) -> Formula:
    return lambda x: (complex if x.dtype in dtypes.COMPLEX else real)(x)


def _at_right_angle(formula: Formula) -> Formula:
    """f(iz), which is the slope of `_rotated(F)` if f is the slope of F."""
    return lambda z: formula(ops.complex_(-ops.imag(z), ops.real(z)))


def _asin_slope(x: Value) -> Value:
    return 1 / _shifted_root(-x, 1) / _shifted_root(x, 1)


def _atanh_slope(x: Value) -> Value:
    return 1 / (1 - x) / (1 + x)


def _elementary(
    name: str, doc: str, formula: Formula, slope: Formula | None = None
) -> Callable[..., Array]:
    def build(x: Value) -> Value:
        return ops.sloped(formula(x), (x, slope(x))) if slope else formula(x)

    return unary(name, doc, widening(build), inexact)


_any_sinh = _either(_sinh, _complex_hyperbolic(_sinh, _cosh))
_any_cosh = _either(_cosh, _complex_hyperbolic(_cosh, _sinh))

tan = _elementary(
    "tan", "The tangent.", _either(lambda x: ops.sin(x) / ops.cos(x), _rotated(ops.tanh))
)
sinh = _elementary("sinh", "The hyperbolic sine.", _any_sinh, _any_cosh)
cosh = _elementary("cosh", "The hyperbolic cosine.", _any_cosh, _any_sinh)
asin = _elementary(
    "asin",
    "The inverse sine.",
    _either(lambda x: ops.atan2(x, _other_leg(x)), _complex_asin),
    _asin_slope,
)
acos = _elementary(
    "acos",
    "The inverse cosine.",
    _either(lambda x: ops.atan2(_other_leg(x), x), _complex_acos),
    lambda x: -_asin_slope(x),
)
atan = _elementary(
    "atan",
    "The inverse tangent.",
    _either(lambda x: ops.atan2(x, 1), _rotated(_complex_atanh)),
    _either(lambda x: 1 / (1 + x * x), _at_right_angle(_atanh_slope)),
)
asinh = _elementary(
    "asinh",
    "The inverse hyperbolic sine.",
    _either(_asinh, _rotated(_complex_asin)),
    _either(lambda x: 1 / _length(x, ops.splat(1, x.type)), _at_right_angle(_asin_slope)),
)
acosh = _elementary(
    "acosh",
    "The inverse hyperbolic cosine.",
    _either(_acosh, _complex_acosh),
    lambda x: 1 / _shifted_root(x, -1) / _shifted_root(x, 1),
)
atanh = _elementary(
    "atanh", "The inverse hyperbolic tangent.", _either(_atanh, _complex_atanh), _atanh_slope
)
log2 = _elementary(
    "log2", "The logarithm to base 2.", _either(_log2, _complex_log(_LN2)), lambda x: (1 / _LN2) / x
)
log10 = _elementary(
    "log10",
    "The logarithm to base 10.",
    _either(_log10, _complex_log(_LN10)),
    lambda x: (1 / _LN10) / x,
)
hypot = binary("hypot", "sqrt(x1**2 + x2**2), without overflow.", widening(_hypot), real_float)
logaddexp = binary("logaddexp", "log(exp(x1) + exp(x2)).", _log_of_sum(1), real_float)
binary("logaddexp2", "log2(2**x1 + 2**x2).", _log_of_sum(_LN2), real_float)
binary("float_power", "x1 ** x2, in 64 bits.", ops.pow_, lambda t: promote_types(t, dtypes.f64))
unary("exp2", "2 ** x.", lambda x: ops.pow_(2, x), inexact)
unary("cbrt", "The cube root.", widening(_cbrt), real_float)
unary("sinc", "sin(pi x) / (pi x), and 1 at 0.", widening(_sinc), floating)
_radians = unary("radians", "From degrees.", widening(lambda x: x * (math.pi / 180)), real_float)
_degrees = unary("degrees", "From radians.", widening(lambda x: x * (180 / math.pi)), real_float)
stand_in(_radians, "deg2rad")
stand_in(_degrees, "rad2deg")


@array_function
def angle(z: ArrayLike, /, deg: bool = False) -> Array:
    """The argument of a complex number, from -pi to pi."""
    (v,) = promoted(z, to=lambda dtype: dtypes.f64 if dtype == dtypes.bool_ else inexact(dtype))
    x, y = _parts(v) if v.dtype in dtypes.COMPLEX else (v, value(0, v.dtype, v.shape))
    result = Tracer(ops.atan2(y, x))
    return _degrees(result) if deg else result
