"""XLA's CPU backend copies an array that a branch writes into (jaxlib 0.10 to 0.12).

So a `cond` gives only the updates and their indices, and the scatters follow it. The side that does
not write gives an index that is dropped.
"""

from collections import Counter
from collections.abc import Sequence

from edgewise.ir import ops
from edgewise.ir.builder import copy_op, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.ops.control import PREDICATE
from edgewise.passes.rewriter import Replacement, RuleSet

SMALLEST = 2**12
"""Fewer bytes are copied as soon as a scatter is started."""
_SMALL_SHARE = 16

branch_writes = RuleSet()


def _writes(branch: Function, position: int, uses: Counter[Value]) -> tuple[Value, list[Op]]:
    """What a result starts from, and the small scatters that nothing else needs, in order."""
    x, found = branch.results[position], list[Op]()
    while (op := x.made_by(ops.scatter)) and uses[x] == 1 and op.operands[1].type.is_static:
        if _SMALL_SHARE * int(op.operands[1].type.size) > int(x.type.size):
            break
        x, found = op.operands[0], [op, *found]
    return x, found


@branch_writes.rule(ops.cond)
def write_after_branch(op: Op) -> Replacement:
    (pred, *args), sides = op.operands, list(op.regions.values())
    given = {x: arg for side in sides for x, arg in zip(side.params, args, strict=True)}
    uses = Counter(x for side in sides for inner in side.ops for x in inner.operands)
    uses.update(x for side in sides for x in side.results)
    moved: dict[int, tuple[Value, list[Op]]] = {}
    for i, result in enumerate(op.results):
        if result.type.is_static and result.type.nbytes >= SMALLEST:
            (a, first), (b, second) = (_writes(side, i, uses) for side in sides)
            if (first or second) and a in given and given[a] is given.get(b):
                moved[i] = given[a], first + second
    if not moved:
        return None
    kept = [i for i in range(len(op.results)) if i not in moved]
    scatters = [scatter for _, found in moved.values() for scatter in found]

    def run(side: Function) -> list[Value]:
        parts: dict[Op, Sequence[Value]] = {}

        def build(inner: Op, operands: Sequence[Value]) -> Sequence[Value]:
            if inner not in scatters:
                return copy_op(inner, operands)
            parts[inner] = operands[1:]
            return operands[:1]

        results = inline(side, args, build)
        return [results[i] for i in kept] + [x for s in scatters for x in parts.get(s) or _idle(s)]

    results = ops.build_cond(pred, lambda: run(sides[0]), lambda: run(sides[1]))
    new, parts = dict(zip(kept, results, strict=False)), results[len(kept) :]
    rest = iter(_together(parts) if len(scatters) > 1 else parts)
    for i, (x, found) in moved.items():
        for scatter in found:
            x = ops.scatter(x, *(next(rest) for _ in scatter.operands[1:]), **scatter.attrs)
        new[i] = x
    return [new[i] for i in range(len(op.results))]


def _together(parts: Sequence[Value]) -> Sequence[Value]:
    """XLA may turn the branch into selects, and then read for one write after it made another."""
    always = ops.barrier(ops.splat(True, PREDICATE))
    return ops.build_cond(always, lambda: parts, lambda: map(ops.zeros_like, parts))


def _idle(scatter: Op) -> list[Value]:
    _, updates, *indices = scatter.operands
    return [ops.zeros_like(updates), *(ops.splat(-1, index.type) for index in indices)]
