"""Recognizes the sum in a softmax that is written out with its shift, and so is at least 1."""

import math

from edgewise.ir import ops
from edgewise.ir.core import Op, Value


def holds_exp_of_zero(total: Op) -> bool:
    """Whether this is `sum(exp(x - max(x)))`, with the difference perhaps scaled.

    Both reductions may be under one mask. A sum from which that leaves nothing is exactly 0.
    """
    mask, terms = unmasked(total.operands[0], 0)
    power = terms.made_by(ops.exp)
    gaps = [power.operands[0]] if power else []
    for _ in range(2):
        scaled = (x.made_by(ops.mul, ops.div, ops.neg) for x in gaps)
        gaps += [x for op in scaled if op for x in op.operands]
    for op in filter(None, (x.made_by(ops.sub) for x in gaps)):
        for x, shift in (op.operands, op.operands[::-1]):
            top = _before_moves(shift).made_by(ops.max_, ops.min_)
            if top and _searches(top, mask, x):
                return {a % x.rank for a in top.axes} <= {a % x.rank for a in total.axes}
    return False


def _searches(top: Op, mask: Value | None, x: Value) -> bool:
    searched = top.operands[0]
    if mask is not None:
        its_mask, searched = unmasked(searched, -math.inf if top.kind is ops.max_ else math.inf)
        if its_mask is not mask:
            return False
    return _before_moves(searched) is _before_moves(x)


def unmasked(x: Value, filler: float) -> tuple[Value | None, Value]:
    """The mask and the value in `select(mask, value, filler)`, or else None and x."""
    op = x.made_by(ops.select)
    is_masked = op is not None and ops.splat_value(op.operands[2]) == filler
    return (op.operands[0], op.operands[1]) if op and is_masked else (None, x)


def _before_moves(x: Value) -> Value:
    while op := x.made_by(ops.broadcast, ops.reshape, ops.stop_gradient):
        x = op.operands[0]
    return x
