"""Recognizes the sum in a softmax that is written out with its shift, and so is at least 1."""

from edgewise.ir import ops
from edgewise.ir.core import Op, Value


def holds_exp_of_zero(total: Op) -> bool:
    """Whether this is `sum(exp(x - max(x)))`, with the difference perhaps scaled."""
    power = total.operands[0].made_by(ops.exp)
    gaps = [power.operands[0]] if power else []
    for _ in range(2):
        scaled = (x.made_by(ops.mul, ops.div, ops.neg) for x in gaps)
        gaps += [x for op in scaled if op for x in op.operands]
    for op in filter(None, (x.made_by(ops.sub) for x in gaps)):
        for x, shift in (op.operands, op.operands[::-1]):
            top = _before_moves(shift).made_by(ops.max_, ops.min_)
            if top and _before_moves(top.operands[0]) is _before_moves(x):
                return {a % x.rank for a in top.axes} <= {a % x.rank for a in total.axes}
    return False


def _before_moves(x: Value) -> Value:
    while op := x.made_by(ops.broadcast, ops.reshape, ops.stop_gradient):
        x = op.operands[0]
    return x
