"""In jaxlib 0.10, XLA's CPU backend drops barriers and merges equal ops, which undoes `remat`."""

import functools
import operator

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.control import PREDICATE
from edgewise.passes.rewriter import Replacement, RuleSet

merged_replays = RuleSet(repeat=False)


@merged_replays.rule(ops.barrier)
def select_what_is_read_again(op: Op) -> Replacement:
    """By a flag that is always true. It comes from a branch, which waits for the other operands."""
    if not op.attrs["reread"]:
        return None
    reread, awaited = ops.split(op.operands, op.attrs["reread"])
    true = ops.splat(True, PREDICATE)

    def never() -> list[Value]:
        return [functools.reduce(operator.and_, (ops.all_(ops.is_nan(x)) for x in awaited), true)]

    (flag,) = ops.build_cond(ops.barrier(true), lambda: [true], never)

    def hidden(x: Value) -> Value:
        return ops.select(ops.spread(flag, x.shape), x, ops.zeros_like(x))

    return [*map(hidden, reread), *awaited]
