"""XLA's GPU backend approximates quotients and square roots below float64 (jaxlib 0.10 to 0.12).

Those of float64 are exact, and have over twice the digits, so rounding them again does no harm.
`keep-as-written` keeps LLVM from narrowing them back.
"""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.targets.reciprocal_division import is_power_of_two, varies

exact_division = RuleSet(repeat=False)
hidden_division = RuleSet(repeat=False)
"""For the functions that XLA itself builds from quotients and roots."""

_APPROXIMATED = dtypes.FLOAT - {dtypes.f64}


@exact_division.rule(ops.div, on=_APPROXIMATED)
def multiply_by_reciprocal(op: Op) -> Replacement:
    """That takes far fewer of the float64 instructions, which most cards have few units for.

    It is off by 2**-52, and a quotient is 2**-49 from any tie that it is not on. Only a subnormal
    one can be on a tie, and only if the divisor is an even number.
    """
    a, b = op.operands
    if (known := ops.splat_value(b)) is None or float(known) % 2 == 0 or is_power_of_two(b):
        return None
    return ops.cast(ops.cast(a, dtypes.f64) * (1 / float(known)), a.dtype)


@exact_division.rule(ops.div, on=_APPROXIMATED)
def divide_in_float64(op: Op) -> Replacement:
    """The select keeps a broadcast divisor from becoming a reciprocal, and changes no quotient."""
    if is_power_of_two(op.operands[1]):
        return None
    a, b = (ops.cast(x, dtypes.f64) for x in op.operands)
    if not varies(op.operands[1], dtypes.FLOAT):
        b = ops.select(ops.is_nan(op.operands[0]), a, b)
    return ops.cast(a / b, op.result.dtype)


@exact_division.rule(ops.sqrt, on=_APPROXIMATED)
@hidden_division.rule(ops.sqrt, ops.log, ops.log1p, ops.pow_, on={dtypes.c64})
def in_double_precision(op: Op) -> Replacement:
    wide = dtypes.c128 if op.result.dtype == dtypes.c64 else dtypes.f64
    return ops.cast(op.kind(*(ops.cast(x, wide) for x in op.operands)), op.result.dtype)


@hidden_division.rule(ops.pow_, on=_APPROXIMATED)
def power_in_float64(op: Op) -> Replacement:
    return in_double_precision(op) if ops.splat_value(op.operands[1]) in (-1, -0.5, 0.5) else None
