"""XLA loses significance in `log1p` and `log` (jaxlib 0.10), and `sin` and `cos` (to 0.12)."""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.passes.legalize.expand_complex import complex_log, log_or, real_and_imag, times_exp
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
    """XLA's sinh is a difference, which cancels near 0, and it overflows before the result does."""
    a, b = real_and_imag(*op.operands)
    even, odd = (ops.sin(a), ops.cos(a)) if op.kind is ops.sin else (ops.cos(a), -ops.sin(a))
    rest = ops.expm1(-2 * ops.abs_(b))
    halves = even * (1 + rest * 0.5), odd * (ops.sign(b) * (rest * -0.5))
    return ops.complex_(*times_exp(ops.abs_(b), *halves))
