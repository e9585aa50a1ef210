"""Keeps IREE from fusing more than it can compile."""

from __future__ import annotations

from collections import Counter

from edgewise.ir import ops
from edgewise.ir.core import Function, Op, Value
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.targets.iree.layout import grown, is_static, positions, read

MOST_COPIES = 1024
MOST_GATHERED_WORDS = 40
"""Of the 64 words of sizes and offsets that a kernel takes. The rest are for its other arrays."""

hide_iotas = RuleSet(repeat=False)


def copies_too_often(function: Function) -> bool:
    """IREE copies whatever it can compute from an iota into each of its readers.

    In a chain that reads each step twice, as a random generator does, the copies double at every
    step, and the compile never ends.
    """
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


def split_long_fusions(function: Function) -> Function:
    """Stores the operands that would make a kernel at named sizes too much for IREE."""
    rules = RuleSet(repeat=False)
    gathered: dict[Value, frozenset[Value]] = {}

    def sources(x: Value) -> frozenset[Value]:
        return gathered.get(x, frozenset())

    @rules.rule()
    def gather_from_few_arrays(op: Op) -> Replacement:
        if op.kind is ops.gather and not is_static(op):
            gathered[op.result] = frozenset(op.operands[:1]).union(*map(sources, op.operands[1:]))
        elif op.kind.elementwise:
            joined = frozenset().union(*map(sources, op.operands))
            if sum(4 * x.rank + 1 for x in joined) <= MOST_GATHERED_WORDS:
                gathered[op.result] = joined
                return None
            operands = [_stored(x) if len(sources(x)) > 1 else x for x in op.operands]
            result = op.kind(*operands, **op.attrs)
            gathered[result] = frozenset(operands)
            return result
        return None

    # IREE wants a stack of unknown size for what it has fused into a scatter's updates, or into
    # both sides of a product.
    @rules.rule(ops.dot)
    def store_one_side_of_square(op: Op) -> Replacement:
        a, b = op.operands
        if a is not b or b.op is None or is_static(op):
            return None
        return ops.dot(a, _stored(b), **op.attrs)

    @rules.rule(ops.scatter)
    def store_updates(op: Op) -> Replacement:
        x, updates, *indices = op.operands
        if updates.op is None or updates.type.is_static:
            return None
        return ops.scatter(x, _stored(updates), *indices, **op.attrs)

    return rules(function)


def _stored(x: Value) -> Value:
    if not x.rank:
        return x
    return read(grown(x, [0]), [positions(x.shape, axis) for axis in range(x.rank)])
