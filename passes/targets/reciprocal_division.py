"""XLA (jaxlib 0.10 to 0.12) and IREE turn a division into a product with the reciprocal."""

from collections.abc import Set

import numpy as np

from edgewise.ir import builder, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dtypes import DType
from edgewise.passes.rewriter import Replacement, RuleSet

reciprocal_division = RuleSet(repeat=False)

_SEARCH_DEPTH = 4


@reciprocal_division.rule(ops.div, on=dtypes.FLOAT)
def keep_division_exact(op: Op) -> Replacement:
    """That happens for a constant or broadcast divisor, and rounds twice."""
    a, b = op.operands
    if varies(b, dtypes.FLOAT) or is_power_of_two(b):
        return None
    if varies(a) or a.rank == 0:
        # Where a is NaN so is the quotient. Unlike a barrier, this costs no pass over memory, and
        # may stand in a combiner.
        return a / ops.select(ops.is_nan(a), a, b)
    return a / ops.barrier(b)


def varies(x: Value, through: Set[DType] = dtypes.ALL, depth: int = _SEARCH_DEPTH) -> bool:
    """Whether XLA can be trusted not to see a constant or a broadcast in x.

    It simplifies integer arithmetic freely (`n * 0`), so to be sure, look `through` floats alone.
    """
    op = x.op
    if op is None:  # The parameter of a region may be a constant outside it.
        return builder.current().parent is None
    if op.kind in (ops.dot, ops.barrier):
        return True
    if depth == 0 or x.dtype not in through:
        return False
    if op.kind is ops.select:  # XLA may know which side it takes.
        return all(varies(side, through, depth - 1) for side in op.operands[1:])
    if op.kind.elementwise:
        return any(varies(operand, through, depth - 1) for operand in op.operands)
    passes_on = op.kind in (ops.reshape, ops.transpose, ops.slice_, ops.reduce)
    return passes_on and varies(op.operands[0], through, depth - 1)


def is_power_of_two(x: Value) -> bool:
    number = ops.splat_value(x)
    if number is None:
        return False
    fraction, exponent = np.frexp(float(number))
    return bool(abs(fraction) == 0.5 and abs(exponent) < 14)
