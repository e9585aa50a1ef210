"""Computes elementary functions another way in the ranges where a backend's own lose digits.

These rules change rounding, which those of `harden` do not.
"""

from __future__ import annotations

import math

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.passes.rewriter import Replacement, RuleSet

keep_digits = RuleSet(repeat=False)


def _log_or(usual: Value, x: Value, scale: float = 1) -> Value:
    """`scale * log(x)` where XLA's float64 `log1p(x - 1)` loses two digits, and else `usual`."""
    return ops.select((x > 0.5) & (x < 0.75), ops.log(x) * scale, usual)


@keep_digits.rule(ops.log1p)
def log1p_by_log(op: Op) -> Replacement:
    """That far from 0, the rounding of 1 + x costs an ulp at most."""
    (x,) = op.operands
    return _log_or(ops.log1p(x), x + 1) if x.dtype == dtypes.f64 else None


def _complex_log(z: Value) -> Value:
    """XLA's real part is half the `log1p` of the squared magnitude less 1."""
    usual, a, b = ops.log(z), ops.real(z), ops.imag(z)
    if z.dtype != dtypes.c128:
        return usual
    return ops.complex_(_log_or(ops.real(usual), a * a + b * b, 0.5), ops.imag(usual))


@keep_digits.rule(ops.log)
def complex_log_by_log(op: Op) -> Replacement:
    return _complex_log(*op.operands) if op.result.dtype == dtypes.c128 else None


@keep_digits.rule(ops.log1p)
def complex_log1p_by_log(op: Op) -> Replacement:
    """Each backend's own has a flaw: XLA's underflows near -1, and IREE's cancels near 0."""
    (z,) = op.operands
    if z.dtype not in dtypes.COMPLEX:
        return None
    a, b = ops.real(z), ops.imag(z)
    plain, near_zero = _complex_log(ops.complex_(a + 1, b)), ops.log1p(a * (a + 2) + b * b) * 0.5
    return ops.complex_(
        ops.select(ops.abs_(z) < 0.125, near_zero, ops.real(plain)), ops.imag(plain)
    )


@keep_digits.rule(ops.pow_)
def complex_power_by_exp(op: Op) -> Replacement:
    """XLA multiplies |a| ** real(b) by exp(-imag(b) * angle(a)), and either can overflow alone."""
    a, b = op.operands
    known = ops.splat_value(b)
    if a.dtype not in dtypes.COMPLEX or (known is not None and known.imag == 0):
        return None
    exponent = b * _complex_log(a)
    has_two_factors = ops.ne(ops.imag(b), 0) & (ops.abs_(exponent) < math.inf)
    usual = ops.select(ops.eq(a, 0) & (ops.real(b) > 0), 0, ops.pow_(a, b))  # XLA's can be NaN.
    return ops.select(has_two_factors, ops.exp(exponent), usual)


@keep_digits.rule(ops.sin, ops.cos)
def complex_sine_by_expm1(op: Op) -> Replacement:
    """XLA takes the sinh in the imaginary part as a difference, which cancels near 0."""
    (z,) = op.operands
    if z.dtype not in dtypes.COMPLEX:
        return None
    usual, a, b = op.kind(z), ops.real(z), ops.imag(z)
    sinh = (ops.expm1(b) - ops.expm1(-b)) * 0.5
    near_zero = sinh * (ops.cos(a) if op.kind is ops.sin else -ops.sin(a))
    return ops.complex_(ops.real(usual), ops.select(ops.abs_(b) < 1, near_zero, ops.imag(usual)))
