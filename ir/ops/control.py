"""Loops and branches. Their derivatives are the autodiff pass, applied again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from edgewise.ir import builder, dtypes
from edgewise.ir.builder import Builder
from edgewise.ir.core import Function, Value
from edgewise.ir.dims import Dim
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_same_types, check_shape, within_limits
from edgewise.ir.record import define
from edgewise.ir.types import TensorType

PREDICATE = TensorType((), dtypes.bool_)

Body = Callable[..., Iterable[Value]]


@define("cond")
def cond(
    pred: TensorType, *operands: TensorType, if_true: Function, if_false: Function
) -> list[TensorType]:
    """Runs one of two regions on the operands that follow `pred`."""
    check_same_types("cond's predicate", [PREDICATE], [pred])
    for branch in (if_true, if_false):
        check_same_types("a branch of cond", operands, branch.param_types)
    check_same_types("the result of cond", if_true.result_types, if_false.result_types)
    return if_true.result_types


cond.reference(lambda pred, *xs, if_true, if_false: (if_true if pred else if_false)(*xs))


@define("while")
def while_(
    *operands: TensorType, limit: int = -1, test: Function, body: Function
) -> list[TensorType]:
    """Runs `body` while `test` holds, at most `limit` times unless that is negative.

    Both regions take all the operands. The body's results replace the first ones; the rest stay.
    """
    carried = operands[: len(body.results)]
    check_same_types("while's test", operands, test.param_types)
    check_same_types("the result of while's test", [PREDICATE], test.result_types)
    check_same_types("while's body", operands, body.param_types)
    check_same_types("the result of while's body", carried, body.result_types)
    return list(carried)


@while_.reference
def _(*operands: np.ndarray, limit: int, test: Any, body: Any) -> Any:
    count = len(body.result_types)
    carried, fixed, iterations = list(operands[:count]), operands[count:], 0
    while iterations != limit and test(*carried, *fixed)[0]:
        carried, iterations = body(*carried, *fixed), iterations + 1
    return carried


@define("scan")
def scan(
    *operands: TensorType,
    carried: int,
    scanned: int,
    length: Dim,
    reverse: bool = False,
    body: Function,
) -> list[TensorType]:
    """Runs `body` once for each position along the first axis of the scanned operands.

    The operands are the carried values, the scanned arrays, and values that stay fixed. The body
    gives the next carried values, then outputs, which are stacked.
    """
    if min(carried, scanned) < 0 or carried + scanned > min(len(operands), len(body.params)):
        raise ShapeError(
            f"scan cannot carry {carried} and scan {scanned} of {len(operands)} operands",
            "the operands are the carried values, then the scanned ones, then the fixed ones",
        )

    def stacked(types: Sequence[TensorType]) -> list[TensorType]:
        return [x.with_shape(within_limits("scan", (length, *x.shape))) for x in types]

    check_shape("scan", (length,))
    state, rows, fixed = split(body.param_types, carried, scanned)
    check_same_types("scan's body", operands, [*state, *stacked(rows), *fixed])
    check_same_types("the carry of scan", operands[:carried], body.result_types[:carried])
    return [*operands[:carried], *stacked(body.result_types[carried:])]


@scan.reference
def _(*operands: Any, carried: int, scanned: int, length: int, reverse: bool, body: Any) -> Any:
    state, arrays, fixed = split(operands, carried, scanned)
    stacks = [np.empty((length, *y.shape), y.dtype) for y in body.result_types[carried:]]
    for i in reversed(range(length)) if reverse else range(length):
        state, outputs = split(body(*state, *(x[i, ...] for x in arrays), *fixed), carried)
        for stack, output in zip(stacks, outputs, strict=True):
            stack[i] = output
    return [*state, *stacks]


def split(items: Sequence[Any], *counts: int) -> list[list[Any]]:
    """Groups of these sizes from the front, then the rest."""
    groups, start = [], 0
    for count in counts:
        groups.append(list(items[start : start + count]))
        start += count
    return [*groups, list(items[start:])]


def _sibling_regions(
    bodies: Sequence[Body], types: Sequence[TensorType]
) -> tuple[list[Function], list[Value]]:
    builders, results = [Builder(builder.current()) for _ in bodies], []
    for inner, body in zip(builders, bodies, strict=True):
        with inner:
            results.append(list(body(*map(inner.param, types))))
    return siblings(builders, results)


def siblings(
    builders: Sequence[Builder], results: Sequence[Sequence[Value]]
) -> tuple[list[Function], list[Value]]:
    """Regions that all take whatever any of them captures."""
    results = [list(map(inner.local, xs)) for inner, xs in zip(builders, results, strict=True)]
    captured = list(dict.fromkeys(x for inner in builders for x in inner.captures))
    for inner in builders:
        inner.captures = {x: inner.local(x) for x in captured}
    return [inner.finish(xs) for inner, xs in zip(builders, results, strict=True)], captured


def build_cond(pred: Value, if_true: Body, if_false: Body) -> tuple[Value, ...]:
    (yes, no), captured = _sibling_regions([if_true, if_false], [])
    return cond.many(pred, *captured, if_true=yes, if_false=no)


def build_while(
    test: Callable[..., Value], body: Body, state: Sequence[Value], limit: int = -1
) -> tuple[Value, ...]:
    types = [x.type for x in state]
    regions, captured = _sibling_regions([lambda *xs: [test(*xs)], body], types)
    return while_.many(*state, *captured, limit=limit, test=regions[0], body=regions[1])


def build_scan(
    body: Body, state: Sequence[Value], arrays: Sequence[Value], length: Dim, reverse: bool = False
) -> tuple[Value, ...]:
    types = [x.type for x in state] + [x.type.with_shape(x.shape[1:]) for x in arrays]
    region, captured = builder.region(body, types)
    attrs = {"carried": len(state), "scanned": len(arrays), "length": length, "reverse": reverse}
    return scan.many(*state, *arrays, *captured, **attrs, body=region)
