"""Running sums on a CPU."""

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.types import TensorType
from edgewise.passes.rewriter import Replacement, RuleSet

FUSED = 16
"""Up to this length, the expansion is a few shifted sums that fuse with their neighbours."""

running = RuleSet()


@running.rule(ops.cumsum)
def cumsum_in_one_pass(op: Op) -> Replacement:
    """XLA makes one native loop of a small `while`, where the blocks take several passes.

    It adds in the reference's order and precision, so a sum of terms >= 0 never falls.
    """
    (x,), axis = op.operands, op.attrs["axis"]
    if not x.type.is_static or x.shape[axis] <= FUSED or x.type.size == 0:
        return None
    length, row = x.shape[axis], dims.product(x.shape[axis + 1 :])
    wide = dtypes.f64 if x.dtype in dtypes.FLOAT else dtypes.c128
    total = TensorType((row,), wide if x.dtype in dtypes.INEXACT else x.dtype)
    rows = ops.reshaped(x, (x.type.size // row, row))

    def step(position: Value, before: Value, terms: Value) -> list[Value]:
        terms = ops.cast(terms, total.dtype)
        after = ops.select(ops.spread(ops.eq(position, 0), total.shape), terms, before + terms)
        following = ops.select(ops.eq(position, length - 1), 0, position + 1)
        return [following, after, ops.cast(after, x.dtype)]

    start = [ops.splat(0, TensorType((), dtypes.i64)), ops.splat(0, total)]
    return ops.reshaped(ops.build_scan(step, start, [rows], rows.shape[0])[-1], x.shape)
