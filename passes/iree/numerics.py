"""Arithmetic that IREE computes otherwise than the IR means it."""

from __future__ import annotations

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.passes.rewriter import Replacement, RuleSet

numerics = RuleSet(repeat=False)

ELEMENTARY = (
    *(ops.exp, ops.expm1, ops.log, ops.log1p, ops.pow_),
    *(ops.sin, ops.cos, ops.tanh, ops.atan2, ops.rem),
)


@numerics.rule(*ELEMENTARY)
def compute_in_float64(op: Op) -> Replacement:
    """In float32 IREE uses polynomials that make sin(1e20) infinite; in float64, the C library."""
    if op.result.dtype not in dtypes.FLOAT - {dtypes.f64}:
        return None
    wide = op.kind(*(ops.cast(x, dtypes.f64) for x in op.operands))
    return ops.cast(ops.cast(wide, dtypes.f32), op.result.dtype)
