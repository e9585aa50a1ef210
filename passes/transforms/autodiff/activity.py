"""Finds which values depend on which parameters along differentiable paths."""

import functools
import operator
from collections.abc import Collection, Iterable, Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.calls import is_custom, open_calls
from edgewise.ir.core import Function, Op, Value
from edgewise.passes.flow import Flow, is_control


def sources(function: Function, marks: Sequence[int]) -> dict[Value, int]:
    """Each value's marks: the union, as bits, of those of the parameters that flow into it."""
    return _flow.within(function, marks)


def _through(op: Op, marks: list[int]) -> list[int]:
    if not any(marks):
        return [0] * len(op.results)
    if is_custom(op):
        marks = [*marks[: op.attrs["arguments"]], *(marks[i] for i in closed_over(op)), 0]
    elif is_control(op):
        return _flow.out_of_regions(op, marks)
    elif op.kind is ops.with_slope:
        marks = marks[:2]
    if op.kind not in (ops.sort, ops.barrier):  # These give each operand's own result.
        differentiable = op.kind.derivative_rule or op.kind.expansion_rule
        marks = [functools.reduce(operator.or_, marks) if differentiable else 0] * len(op.results)
    pairs = zip(op.results, marks, strict=True)
    return [mark if x.dtype in dtypes.INEXACT else 0 for x, mark in pairs]


_flow: Flow = Flow(_through)


def closed_over(call: Op) -> list[int]:
    """The positions of the operands that a custom function reads, and its rule knows nothing of."""
    body = call.attrs["body"]
    read = {*body.results, *(x for op in body.ops for x in op.operands)}
    return [i for i, x in enumerate(body.params) if i >= call.attrs["arguments"] and x in read]


def feeding(op: Op, results: Iterable[int]) -> set[int]:
    """The positions of the operands that flow into these results."""
    marks = _through(op, [(x.dtype in dtypes.INEXACT) << i for i, x in enumerate(op.operands)])
    joined = functools.reduce(operator.or_, (marks[r] for r in results), 0)
    return {i for i in range(len(op.operands)) if joined >> i & 1}


def fed_by(op: Op, operands: Collection[int]) -> set[int]:
    """The positions of the results that these operands flow into."""
    marks = _through(op, [int(i in operands) for i in range(len(op.operands))])
    return {r for r, mark in enumerate(marks) if mark}


def useful_values(function: Function, marks: Sequence[int], wanted: Collection[int]) -> set[Value]:
    """The values on a differentiable path from a marked parameter to a wanted result."""
    reach = sources(function, marks)
    useful = {y for i in wanted if reach[y := function.results[i]]}
    for op in reversed(function.ops):
        if needed := [i for i, y in enumerate(op.results) if y in useful]:
            useful.update(x for i in feeding(op, needed) if reach[x := op.operands[i]])
    return useful


def blocker(function: Function, param: int, count: int | None = None) -> Op | None:
    """The first op that stops a parameter's gradient on a way to the first `count` results."""
    function = open_calls(function)[0]
    reach = sources(function, [int(i == param) for i in range(len(function.params))])
    needed, found = set(function.results[:count]), None
    for op in reversed(function.ops):
        used = [result for result in op.results if result in needed]
        if not used:
            continue
        needed.update(op.operands)
        if any(reach[x] for x in op.operands) and not any(reach[x] for x in used):
            found = _inside(op, [reach[x] for x in op.operands]) or op
    return found


def _inside(op: Op, marks: Sequence[int]) -> Op | None:
    for region in op.regions.values() if op.kind is not ops.reduce and not is_custom(op) else ():
        for param, mark in enumerate(marks[1:] if op.kind is ops.cond else marks):
            if mark and (found := blocker(region, param)):
                return found
    return None
