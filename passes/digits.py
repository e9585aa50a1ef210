"""Computes elementary functions another way in the ranges where XLA's own lose digits.

Each rule keeps the op for all other input, and so its infinities, NaNs and zeros.
"""

from __future__ import annotations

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


@keep_digits.rule(ops.log, ops.log1p)
def complex_log_by_log(op: Op) -> Replacement:
    """XLA's real part is half the `log1p` of the squared magnitude less 1."""
    (z,) = op.operands
    if z.dtype != dtypes.c128:
        return None
    usual, a, b = op.kind(z), ops.real(z), ops.imag(z)
    a = a + 1 if op.kind is ops.log1p else a
    return ops.complex_(_log_or(ops.real(usual), a * a + b * b, 0.5), ops.imag(usual))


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
