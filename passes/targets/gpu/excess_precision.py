"""XLA's GPU backend hands bfloat16 on without rounding it (jaxlib 0.10 to 0.12).

It computes in float32 what the card has no bfloat16 instruction for, and then deletes the casts
between two such ops. It cannot do that where the value passes through its own bits.
"""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import OPS, Op, Value
from edgewise.ir.keys import from_bits, to_bits
from edgewise.passes.rewriter import Replacement, RuleSet

round_bfloat16 = RuleSet(repeat=False)

_PASS_ON = {ops.select, ops.neg, ops.abs_, ops.bitcast, ops.convert}
"""A cast from bfloat16 is lowered with a rounding of its own."""
_COMPUTE = [kind for kind in OPS.values() if kind.elementwise and kind not in _PASS_ON]


@round_bfloat16.rule(*_COMPUTE, ops.dot, ops.conv, on={dtypes.bf16})
def read_through_bits(op: Op) -> Replacement:
    return op.kind(*map(_rounded, op.operands), **op.attrs)


def _rounded(x: Value) -> Value:
    """XLA does not see that the two flips cancel. LLVM does, so they cost no instruction."""
    if x.op is None or ops.constant_value(x) is not None:
        return x
    return from_bits(to_bits(x) ^ 1 ^ 1, x.dtype)
