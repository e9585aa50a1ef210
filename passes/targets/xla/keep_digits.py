"""XLA loses significance in `log1p` and `log` (jaxlib 0.10), and `sin` and `cos` (to 0.12)."""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.passes.legalize.expand_complex import complex_log, log_or, real_and_imag
from edgewise.passes.rewriter import Replacement, RuleSet

keep_digits = RuleSet(repeat=False)


@keep_digits.rule(ops.log1p, on={dtypes.f64})
def log1p_by_log(op: Op) -> Replacement:
    """That far from 0, the rounding of 1 + x costs an ulp at most."""
    (x,) = op.operands
    return log_or(ops.log1p(x), x + 1)


@keep_digits.rule(ops.log, on={dtypes.c128})
def complex_log_by_log(op: Op) -> Replacement:
    return complex_log(*op.operands)


@keep_digits.rule(ops.sin, ops.cos, on=dtypes.COMPLEX)
def complex_sine_by_expm1(op: Op) -> Replacement:
    """XLA takes the sinh in the imaginary part as a difference, which cancels near 0."""
    usual, (a, b) = op.kind(*op.operands), real_and_imag(*op.operands)
    sinh = (ops.expm1(b) - ops.expm1(-b)) * 0.5
    near_zero = sinh * (ops.cos(a) if op.kind is ops.sin else -ops.sin(a))
    return ops.complex_(ops.real(usual), ops.select(ops.abs_(b) < 1, near_zero, ops.imag(usual)))
