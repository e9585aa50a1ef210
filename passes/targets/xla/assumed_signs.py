"""XLA takes an abs or a square to be at least 0: a NaN in jaxlib 0.10 to 0.12, an int in 0.10."""

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.targets.reciprocal_division import varies

assumed_signs = RuleSet(repeat=False)


@assumed_signs.rule(ops.ge, ops.le, on=dtypes.FLOAT)
def keep_nan_unordered(op: Op) -> Replacement:
    """XLA takes `x >= 0` to be true where x is an abs, a square, an exp or a relu, even of NaN."""
    larger, smaller = op.operands if op.kind is ops.ge else op.operands[::-1]
    known = ops.splat_value(smaller)
    if varies(smaller, dtypes.FLOAT):
        return None
    if (known is not None and known != 0) or (larger.op is None and varies(larger)):
        return None
    return op.kind(*op.operands) & ~ops.is_nan(larger)


@assumed_signs.rule(ops.abs_, ops.mul, on=dtypes.SIGNED)
def let_magnitudes_wrap(op: Op) -> Replacement:
    """XLA takes an abs or a square to be at least 0, though a signed one can overflow."""
    x = op.operands[0]
    if x is not op.operands[-1]:
        return None
    if op.kind is ops.abs_:
        return ops.maximum(x, -x)
    bits = ops.bitcast(x, dtype=np.dtype(f"u{x.dtype.itemsize}"))
    return ops.bitcast(bits * bits, dtype=x.dtype)
