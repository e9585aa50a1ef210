"""Finds which values depend on which parameters along differentiable paths."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Function, Op, Value


def sources(function: Function, marks: Sequence[int]) -> dict[Value, int]:
    """Each value's marks: the union, as bits, of those of the parameters that flow into it."""
    reach = dict(zip(function.params, marks, strict=True))
    for op in function.ops:
        flowing = _through(op, [reach[operand] for operand in op.operands])
        for result, mark in zip(op.results, flowing, strict=True):
            reach[result] = mark if result.dtype in dtypes.INEXACT else 0
    return reach


def _out_of(region: Function, marks: Sequence[int]) -> list[int]:
    reach = sources(region, marks)
    return [reach[result] for result in region.results]


def _through(op: Op, marks: list[int]) -> list[int]:
    if not any(marks):
        return [0] * len(op.results)
    if op.kind is ops.cond:
        return list(map(operator.or_, *(_out_of(r, marks[1:]) for r in op.regions.values())))
    if op.kind in (ops.scan, ops.while_):
        carried = op.attrs.get("carried", len(op.results))
        while True:
            after = _out_of(op.attrs["body"], marks)
            state = list(map(operator.or_, marks[:carried], after))
            if state == marks[:carried]:
                return state + after[carried:]
            marks = state + marks[carried:]
    if op.kind in (ops.sort, ops.barrier):
        return marks
    differentiable = op.kind.derivative_rule or op.kind.expansion_rule
    return [functools.reduce(operator.or_, marks) if differentiable else 0] * len(op.results)


def blocker(function: Function, param: int, results: Sequence[Value]) -> Op | None:
    """The first op that stops a parameter's gradient on a way to `results`, if there is a way."""
    reach = sources(function, [int(i == param) for i in range(len(function.params))])
    needed, found = set(results), None
    for op in reversed(function.ops):
        used = [result for result in op.results if result in needed]
        if not used:
            continue
        needed.update(op.operands)
        if any(reach[x] for x in op.operands) and not any(reach[x] for x in used):
            found = _inside(op, [reach[x] for x in op.operands]) or op
    return found


def _inside(op: Op, marks: Sequence[int]) -> Op | None:
    for region in op.regions.values() if op.kind is not ops.reduce else ():
        for param, mark in enumerate(marks[1:] if op.kind is ops.cond else marks):
            if mark and (found := blocker(region, param, region.results)):
                return found
    return None
