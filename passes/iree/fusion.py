"""IREE copies whatever it can compute from an iota into each of its readers.

In a chain that reads each step twice, as a random generator does, the copies double at every step,
and the compile never ends.
"""

from __future__ import annotations

from collections import Counter

from edgewise.ir import ops
from edgewise.ir.core import Function, Op, Value
from edgewise.passes.rewriter import Replacement, RuleSet

MOST_COPIES = 1024

hide_iotas = RuleSet(repeat=False)


def copies_too_often(function: Function) -> bool:
    paths: Counter[Value] = Counter()
    for op in function.walk():
        if op.kind is ops.iota:
            paths[op.result] = 1
        elif op.kind.elementwise or op.kind in (ops.reshape, ops.broadcast):
            paths[op.result] = sum(paths[x] for x in op.operands)
            if paths[op.result] > MOST_COPIES:
                return True
    return False


@hide_iotas.rule(ops.iota)
def add_unknown_zero(op: Op) -> Replacement:
    zero = ops.barrier(ops.splat(0, op.result.type.with_shape(())))
    return ops.iota(**op.attrs) + ops.spread(zero, op.result.shape)
