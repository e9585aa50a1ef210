"""Chooses what becomes a loop kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Set

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, copy_op
from edgewise.ir.core import Function, Op
from edgewise.ir.record import OpDef
from edgewise.passes.flow import CONTROL
from edgewise.passes.targets.native import thresholds
from edgewise.passes.targets.native.loops import costs
from edgewise.passes.targets.native.loops.restating import has_sizes, restated

MOST_AROUND = 256
"""So many ops outside the loops may join their kernel."""
_LOOPS = (ops.scan, ops.while_)


def _if_small(function: Function) -> Function | None:
    found = restated(function)
    return found if found and all(map(costs.is_small, found.walk())) else None


def _as_kernel(loop: Op) -> Function | None:
    """The loop as a function of its operands, if a kernel takes it."""
    inside = [loop, *(x for region in loop.regions.values() for x in region.walk())]
    if len(inside) > costs.MOST_OPS or not all(map(has_sizes, inside)):
        return None
    if costs.steps(loop) < thresholds.FEWEST_STEPS or not costs.has_few_calls(inside):
        return None
    with Builder() as builder:
        alone = builder.finish(copy_op(loop, [builder.param(x.type) for x in loop.operands]))
    return _if_small(alone)


def _split(
    function: Function, as_kernel: Callable[[Op], Function | None], refused: Set[OpDef]
) -> tuple[dict[Op, Function], list[Op]]:
    """The outermost loops that become kernels, and the ops outside them."""
    loops, outside = {}, []
    for op in function.ops:
        body = as_kernel(op) if op.kind in _LOOPS else None
        if body and refused.isdisjoint(x.kind for x in body.walk()):
            loops[op] = body
            continue
        outside.append(op)
        for region in op.regions.values() if op.kind in CONTROL else ():
            more_loops, more_outside = _split(region, as_kernel, refused)
            loops |= more_loops
            outside += more_outside
    return loops, outside


def choose_loops(function: Function) -> tuple[dict[Op, Function], list[Op], set[Op]]:
    """Gives the loops with their code, the ops outside, and those of them that are kernels too.

    An equal expression has the same bits. So `exp` is the C library's everywhere or nowhere.
    """
    as_kernel, refused = functools.cache(_as_kernel), set[OpDef]()
    while True:
        loops, outside = _split(function, as_kernel, refused)
        allowed: dict[OpDef, float] = {}
        for loop, body in loops.items():
            for kind in {op.kind for op in body.walk()}.intersection(ops.ELEMENTARY):
                saved = costs.CALLS_FOR_A_START * costs.sure_steps(loop)
                allowed[kind] = allowed.get(kind, costs.MOST_ELEMENTS) + saved
        shared = {
            op
            for op in outside
            if op.kind in allowed and has_sizes(op) and op.result.dtype in dtypes.FLOAT
        }
        for op in shared:
            allowed[op.kind] -= costs.work(op)
        if min(allowed.values(), default=0) >= 0:
            return loops, outside, shared
        refused.update(kind for kind, left in allowed.items() if left < 0)


def as_one_kernel(function: Function, outside: Collection[Op]) -> Function | None:
    """The whole function, if what surrounds its loops is small too. XLA then only calls it."""
    if len(outside) > MOST_AROUND or not all(map(has_sizes, outside)):
        return None
    if not all(x.type.is_static and x.type.size for x in (*function.params, *function.results)):
        return None
    if any(op.kind in _LOOPS and costs.steps(op) >= thresholds.FEWEST_STEPS for op in outside):
        return None
    if costs.calls(outside) > thresholds.SMALL:
        return None
    return _if_small(function) if sum(1 for _ in function.walk()) <= costs.MOST_OPS else None
