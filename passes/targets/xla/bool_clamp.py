"""XLA's CPU backend cannot always compile a clamp of bools, in jaxlib 0.10 and 0.11."""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.passes.rewriter import Replacement, RuleSet

bool_clamp = RuleSet(repeat=False)


@bool_clamp.rule(ops.maximum, ops.minimum, on=dtypes.BOOL)
def bound_bools_by_logic(op: Op) -> Replacement:
    """It would join the two into a clamp, and then fail in a small loop."""
    return (ops.or_ if op.kind is ops.maximum else ops.and_)(*op.operands)
