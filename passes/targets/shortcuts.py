"""Several devices would have to agree on a shortcut, and XLA gathers what it branches on."""

from collections.abc import Sequence

from edgewise.ir import ops
from edgewise.ir.builder import copy_op, inline
from edgewise.ir.core import Op, Value
from edgewise.passes.rewriter import Replacement, RuleSet

drop_shortcuts = RuleSet()


@drop_shortcuts.rule(ops.cond)
def go_the_long_way(op: Op) -> Replacement:
    """The barrier was there to keep the branch."""
    pred, *args = op.operands

    def build(inner: Op, operands: Sequence[Value]) -> Sequence[Value]:
        return operands if inner.kind is ops.barrier else copy_op(inner, operands)

    return inline(op.attrs["if_false"], args, build) if pred.made_by(ops.shortcut) else None
