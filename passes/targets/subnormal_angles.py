"""At subnormals, the atan2 of IREE and of XLA's CPU backend (jaxlib 0.10, 0.11) is wrong."""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.keys import from_bits, to_bits
from edgewise.passes.rewriter import Replacement, RuleSet

subnormal_angles = RuleSet(repeat=False)


@subnormal_angles.rule(ops.atan2, ops.log, ops.log1p, ops.pow_)
def flush_before_angle(op: Op) -> Replacement:
    """XLA's gives NaN, or -pi for pi. Complex logarithms and powers hold an atan2 too."""
    dtype = op.result.dtype
    if dtype == dtypes.f16 or (op.kind is not ops.atan2 and dtype not in dtypes.COMPLEX):
        return None
    return op.kind(*map(_flushed, op.operands))


def _flushed(x: Value) -> Value:
    if x.dtype in dtypes.COMPLEX:
        return ops.complex_(_flushed(ops.real(x)), _flushed(ops.imag(x)))
    bits = to_bits(x)
    sign, magnitude = dtypes.limits(bits.dtype)
    is_subnormal = (bits & magnitude) < 2 ** dtypes.finfo(x.dtype).nmant
    return from_bits(ops.select(is_subnormal, bits & sign, bits), x.dtype)
