"""XLA's CPU backend copies cheap ops into every loop that reads them (jaxlib 0.10 and 0.11).

In a chain such as `x = x + np.roll(x, 1)` or `x = x - x.mean()`, each step has a loop of its own,
which so computes all the steps before it again. Code and work grow with the square of the length.
Storing the value on the way makes them linear. A long chain on a few numbers, such as a quantile's,
is stored too before it is broadcast, or it would be computed for every element.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from edgewise.ir import dims, ops
from edgewise.ir.builder import Builder, copy_op, inline
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.passes.targets.cpu.axis_view import stored

MOST_STEPS = 12
"""So many stay fused, as a layer and its gradient do: to store a value costs passes over memory."""
_JOINING_STEP = 3
"""A step counts as so many where it feeds a concatenation or a pad, whose loops are slow."""
_MANY_REPEATS = 2**14


class Readers(NamedTuple):
    """Those who would compute a value for themselves."""

    loops: frozenset[Op | Value] = frozenset()
    """Each is named by the op that it feeds, or by the result that it writes."""
    steps: int = 0
    """At how many values more of them branch off, along one path from here."""


def store_long_chains(function: Function, parent: Builder | None = None) -> Function:
    links = _links_to_store(function) | _repeated_chains(function)
    if not links and not any(op.kind.has_open_regions for op in function.ops):
        return function

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if op.kind.has_open_regions:
            regions = {name: store_long_chains(x, builder) for name, x in op.regions.items()}
            return op.kind.many(*operands, **{**op.attrs, **regions})
        results = copy_op(op, operands)
        return [stored(*results)] if op in links else results

    with Builder(parent) as builder:
        return builder.finish(inline(function, builder.params_like(function), build), function.name)


def _is_fused(op: Op) -> bool:
    return op.kind.elementwise or Trait.MOVES in op.kind.traits


def _links_to_store(function: Function) -> set[Op]:
    storable, links = _storable(function), set()
    uses = defaultdict(list, {x: [Readers(frozenset([x]))] for x in function.results})
    for op in reversed(function.ops):
        readers = Readers(frozenset([op]))
        if _is_fused(op):
            readers = _joined(uses.pop(op.result, []))
            if readers.steps > MOST_STEPS and len(readers.loops) > 1 and op.result in storable:
                links.add(op)
                # A long stencil is fastest with every step stored, so there the count goes on.
                readers = Readers(frozenset([op]), readers.steps if _joins(readers.loops) else 0)
        for x in op.operands:
            uses[x].append(readers)
    return links


def _repeated_chains(function: Function) -> set[Op]:
    steps, ends = defaultdict[Value, int](int), set()
    for op in filter(_is_fused, function.ops):
        x, size = op.operands[0], op.result.type.size
        is_repeated = op.kind is ops.broadcast and dims.at_least(size, _MANY_REPEATS * x.type.size)
        if is_repeated and x.op and steps[x] > MOST_STEPS:
            ends.add(x.op)
        else:
            steps[op.result] = max(map(steps.__getitem__, op.operands)) + op.kind.elementwise
    return ends


def _joined(uses: Sequence[Readers]) -> Readers:
    loops = frozenset[Op | Value]().union(*(use.loops for use in uses))
    longest = max(uses, key=lambda use: use.steps, default=Readers())
    if any(use.loops == loops for use in uses):
        return Readers(loops, longest.steps)
    return Readers(loops, longest.steps + (_JOINING_STEP if _joins(loops - longest.loops) else 1))


def _joins(loops: frozenset[Op | Value]) -> bool:
    return any(isinstance(x, Op) and x.kind in (ops.concat, ops.pad) for x in loops)


def _storable(function: Function) -> set[Value]:
    """The computed arrays that are no larger than one in memory which they are made from."""
    backed: set[Value] = set(function.params)
    for op in function.ops:
        if not _is_fused(op):
            backed.update(op.results if op.operands else ())
        elif any(
            x in backed and dims.at_least(x.type.size, op.result.type.size) for x in op.operands
        ):
            backed.add(op.result)
    return {x for x in backed if x.op and x.op.kind.elementwise and x.type.size != 1}
