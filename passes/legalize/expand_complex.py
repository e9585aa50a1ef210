"""Computes from real parts the complex functions on which no two backends agree.

Unlike those of `harden`, these rules change the rounding.
"""

import math

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.passes.rewriter import Replacement, RuleSet

expand_complex = RuleSet(repeat=False)


def real_and_imag(z: Value) -> tuple[Value, Value]:
    return ops.real(z), ops.imag(z)


def log_or(usual: Value, x: Value, scale: float = 1) -> Value:
    """`scale * log(x)` where XLA's float64 `log1p(x - 1)` loses two digits, and else `usual`."""
    return ops.select((x > 0.5) & (x < 0.75), ops.log(x) * scale, usual)


def complex_log(z: Value) -> Value:
    """XLA's real part is half the `log1p` of the squared magnitude less 1."""
    usual, (a, b) = ops.log(z), real_and_imag(z)
    if z.dtype != dtypes.c128:
        return usual
    return ops.complex_(log_or(ops.real(usual), a * a + b * b, 0.5), ops.imag(usual))


@expand_complex.rule(ops.log1p, on=dtypes.COMPLEX)
def complex_log1p_by_log(op: Op) -> Replacement:
    """Each backend's own has a flaw: XLA's underflows near -1, and IREE's cancels near 0."""
    (z,) = op.operands
    a, b = real_and_imag(z)
    plain, near_zero = complex_log(ops.complex_(a + 1, b)), ops.log1p(a * (a + 2) + b * b) * 0.5
    return ops.complex_(
        ops.select(ops.abs_(z) < 0.125, near_zero, ops.real(plain)), ops.imag(plain)
    )


@expand_complex.rule(ops.pow_, on=dtypes.COMPLEX)
def complex_power_by_exp(op: Op) -> Replacement:
    """XLA multiplies |a| ** real(b) by exp(-imag(b) * angle(a)), and either can overflow alone."""
    a, b = op.operands
    known = ops.splat_value(b)
    if known is not None and known != 0 and known.imag == 0:
        return None
    exponent = b * complex_log(a)
    has_two_factors = ops.ne(ops.imag(b), 0) & (ops.abs_(exponent) < math.inf)
    # A backend's own powers of 0 can be NaN.
    usual = ops.select(ops.eq(a, 0) & (ops.real(b) > 0), 0, ops.pow_(a, b))
    return ops.select(has_two_factors, ops.exp(exponent), ops.select(ops.eq(b, 0), 1, usual))


@expand_complex.rule(ops.tanh, on=dtypes.COMPLEX)
def complex_tanh_by_parts(op: Op) -> Replacement:
    """IREE's cancels near 0, and XLA's near the poles.

    This is (sinh a cosh a + i sin b cos b) / (sinh² a + cos² b), scaled so that nothing overflows.
    """
    a, b = real_and_imag(*op.operands)
    distance = ops.abs_(a)
    small, rest = ops.exp(-2 * distance), -ops.expm1(-2 * distance)
    b = ops.select(ops.eq(distance, math.inf), 0, b)
    cos = ops.cos(b)
    divisor = rest * rest + 4 * small * cos * cos
    real, imag = ops.sign(a) * rest * (1 + small), 4 * small * ops.sin(b) * cos
    return ops.complex_(real / divisor, imag / divisor)


@expand_complex.rule(ops.div, on=dtypes.COMPLEX)
def complex_division_by_ratio(op: Op) -> Replacement:
    """Smith's method, as in NumPy. IREE squares the divisor, and all differ on infinities."""
    (a, b), (c, d) = map(real_and_imag, op.operands)
    is_flat = ops.abs_(c) >= ops.abs_(d)
    # Otherwise both are rotated by a right angle, which leaves the quotient as it is.
    a, b, c, d = (ops.select(is_flat, *pair) for pair in ((a, b), (b, -a), (c, d), (d, -c)))
    is_zero, ratio = ops.eq(c, 0) & ops.eq(d, 0), d / c
    divisor = ops.select(is_zero, 0, c + d * ratio)
    real, imag = ops.select(is_zero, a, a + b * ratio), ops.select(is_zero, b, b - a * ratio)
    return ops.complex_(real / divisor, imag / divisor)


@expand_complex.rule(ops.expm1, on=dtypes.COMPLEX)
def complex_expm1_by_parts(op: Op) -> Replacement:
    """IREE and StableHLO's interpreter subtract 1 from exp(z), which cancels near 0."""
    a, b = real_and_imag(*op.operands)
    half = ops.sin(b * 0.5)
    return ops.complex_(ops.expm1(a) * ops.cos(b) - 2 * half * half, ops.exp(a) * ops.sin(b))


@expand_complex.rule(ops.abs_, on=dtypes.COMPLEX)
def complex_abs_by_ratio(op: Op) -> Replacement:
    """IREE squares the parts, which overflows. An infinite part outweighs a NaN, as in NumPy."""
    a, b = map(ops.abs_, real_and_imag(*op.operands))
    large, small = ops.maximum(a, b), ops.minimum(a, b)
    ratio = ops.select(ops.eq(small, 0), 0, small / large)
    is_infinite = ops.eq(a, math.inf) | ops.eq(b, math.inf)
    return ops.select(is_infinite, math.inf, large * ops.sqrt(1 + ratio * ratio))
