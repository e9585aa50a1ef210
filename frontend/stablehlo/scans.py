"""Finds the `scan` in a loop that counts. A scan has a derivative, and keeps no stack in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from edgewise.frontend.stablehlo.probes import needed_for
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.interpreter import evaluate

_MOST_ROWS = 2**20
"""An index is computed for each step, to see if it goes through the rows in turn."""


def _counter(test: Function, body: Function, start: Sequence[Value]) -> tuple[int, range] | None:
    """Its position in the state, and its values."""
    if not (bound := test.results[0].made_by(ops.lt, ops.le, ops.gt, ops.ge)):
        return None
    counter, limit = bound.operands if bound.kind in (ops.lt, ops.le) else bound.operands[::-1]
    if counter not in test.params[: len(start)] or counter.dtype not in dtypes.INTEGER:
        return None
    position = test.params.index(counter)
    step = body.results[position].made_by(ops.add)
    if not step or body.params[position] not in step.operands:
        return None
    increment = step.operands[step.operands[0] is body.params[position]]
    known = [ops.splat_value(x) for x in (start[position], limit, increment)]
    if any(x is None for x in known):
        return None
    first, end, stride = map(int, known)  # type: ignore[arg-type]
    end += bound.kind in (ops.le, ops.ge)
    is_safe = stride > 0 and end - 1 + stride <= dtypes.limits(counter.dtype)[1]
    return (position, range(first, end, stride)) if is_safe and 0 < end - first < 2**40 else None


def _direction(op: Op, body: Function, counter: Value, counts: range) -> int:
    """1 if a gather or a scatter takes each row in turn, -1 if from the last, and else 0."""
    x, index, length = op.operands[0], op.operands[-1], len(counts)
    if op.axes != (0,) or index.rank or x.shape[0] != length or length > _MOST_ROWS:
        return 0
    values = {counter: np.arange(counts.start, counts.stop, counts.step, dtype=counter.dtype)}
    for step in needed_for([index], body):
        is_known = all(y in values for y in step.operands)
        if not is_known or not (step.kind.elementwise or step.kind is ops.constant):
            return 0
        (values[step.result],) = evaluate(step, [values[y] for y in step.operands], {})
    rows = np.arange(length)
    return next((way for way in (1, -1) if np.array_equal(values.get(index, ()), rows[::way])), 0)


def as_scan(
    test: Function, body: Function, start: Sequence[Value], fixed: Sequence[Value]
) -> Sequence[Value] | None:
    """The results of a loop whose steps are known. `body` takes the state, and then `fixed`."""
    if not (found := _counter(test, body, start)):
        return None
    counter, counts = body.params[found[0]], found[1]
    outside = dict(zip(body.params[len(start) :], fixed, strict=True))
    uses = Counter([*body.results, *(x for op in body.ops for x in op.operands)])
    reads = [op for op in body.ops if op.kind is ops.gather and op.operands[0] in outside]
    writes = {
        i: op
        for i, x in enumerate(body.results)
        if (op := x.made_by(ops.scatter))
        and op.attrs["combine"] == "set"
        and op.operands[0] is body.params[i]
        and uses[x] == uses[body.params[i]] == 1
    }
    ways = {op: _direction(op, body, counter, counts) for op in (*reads, *writes.values())}
    reads = list(filter(ways.get, reads))
    writes = {i: op for i, op in writes.items() if ways[op]}
    carried = [i for i in range(len(start)) if i not in writes]
    way = -1 if sum(ways.values()) < 0 else 1

    def turned(x: Value, op: Op) -> Value:
        return x if ways[op] == way else ops.reverse(x, axes=(0,))

    def step(*values: Value) -> list[Value]:
        state, rows = ops.split(values, len(carried))
        given, row_of = dict(zip(carried, state, strict=True)), dict(zip(reads, rows, strict=True))

        def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
            if op in row_of:
                return [row_of[op]]
            return [operands[1]] if op in writes.values() else copy_op(op, operands)

        args = [given.get(i) or ops.zeros_like(x) for i, x in enumerate(start)]
        results = inline(body, [*args, *fixed], build)
        return [results[i] for i in (*carried, *writes)]

    arrays = [turned(outside[op.operands[0]], op) for op in reads]
    built = ops.build_scan(step, [start[i] for i in carried], arrays, len(counts), way < 0)
    results = dict(zip((*carried, *writes), built, strict=True))
    return [turned(x, writes[i]) if i in writes else x for i, x in sorted(results.items())]
