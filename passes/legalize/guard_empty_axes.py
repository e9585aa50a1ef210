"""Keeps StableHLO from reading along an axis that turns out to be empty at the call."""

from collections.abc import Iterable

from edgewise.ir import dims, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.rules import replaced
from edgewise.passes.rewriter import Replacement, RuleSet

guard_empty_axes = RuleSet(repeat=False)


def never_empty(x: Value, axes: Iterable[int]) -> Value:
    """x, or one zero along those of `axes` that are empty. At other sizes nothing is added."""
    for axis in axes:
        missing = dims.maximum(x.shape[axis], 1) - x.shape[axis]
        if missing != 0:
            zeros = ops.splat(0, x.type.with_shape(replaced(x.shape, axis, missing)))
            x = ops.concat(x, zeros, axis=axis)
    return x


@guard_empty_axes.rule(ops.gather)
def gather_from_something(op: Op) -> Replacement:
    """StableHLO takes no slice of an empty axis, even with no indices. Our gather gives zeros."""
    x, *indices = op.operands
    padded = never_empty(x, op.attrs["axes"])
    return None if padded is x else ops.gather(padded, *indices, **op.attrs)
