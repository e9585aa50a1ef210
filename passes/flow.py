"""Follows marks on values through a function, its calls, branches and loops.

A mark is a bool or a set of bits, and marks that meet are joined by `|`.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from edgewise.ir import ops
from edgewise.ir.calls import has_name, is_call
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.dims import Dim

Marks = list[Any]

CONTROL = (ops.cond, ops.scan, ops.while_)


def is_control(op: Op) -> bool:
    """Whether its regions hold the user's code: a branch, a loop, or a call that stays whole."""
    return op.kind in CONTROL or (has_name(op) and not is_call(op))


def carried_count(loop: Op) -> int:
    return loop.attrs.get("carried", len(loop.results))


class Flow(NamedTuple):
    through: Callable[[Op, Marks], Marks]
    """The marks of an op's results, from those of its operands."""

    def follow(self, body: Iterable[Op], marks: dict[Value, Any]) -> dict[Value, Any]:
        """Adds the results of these ops to `marks`. A value that it lacks is unmarked."""
        for op in body:
            given = [marks.get(x, False) for x in op.operands]
            found = self.out_of(op.attrs["body"], given) if is_call(op) else self.through(op, given)
            marks.update(zip(op.results, found, strict=True))
        return marks

    def within(self, function: Function, params: Sequence[Any]) -> dict[Value, Any]:
        return self.follow(function.ops, dict(zip(function.params, params, strict=True)))

    def out_of(self, function: Function, params: Sequence[Any]) -> Marks:
        marks = self.within(function, params)
        return [marks[x] for x in function.results]

    def into_regions(self, op: Op, operands: Marks) -> Marks:
        """The marks that the parameters of a branch or a body, in any iteration, can have."""
        if op.kind is ops.call:
            return operands
        return operands[1:] if op.kind is ops.cond else self._settled(op, operands)[0]

    def out_of_regions(self, op: Op, operands: Marks) -> Marks:
        """The marks that the results of a branch, a loop or a call get from its data."""
        if op.kind is ops.call:
            return self.out_of(op.attrs["body"], operands)
        if op.kind is not ops.cond:
            return self._settled(op, operands)[1]
        return list(map(operator.or_, *(self.out_of(r, operands[1:]) for r in op.regions.values())))

    def _settled(self, loop: Op, params: Marks) -> tuple[Marks, Marks]:
        carried = carried_count(loop)
        while True:
            after = self.out_of(loop.attrs["body"], params)
            state = list(map(operator.or_, params[:carried], after))
            if state == params[:carried]:
                return params, state + after[carried:]
            params = state + params[carried:]


def with_captures(
    op: Op, operands: Sequence[Value], run: Callable[[str, Sequence[Value]], list[Value]]
) -> Sequence[Value]:
    """Builds a control op anew, so that its regions can use values from around it."""
    if op.kind is ops.call:
        given, fixed = ops.split(operands, op.attrs["arguments"])
        bodies = {name: lambda *xs, name=name: run(name, [*xs, *fixed]) for name in op.regions}
        return ops.build_call(op.attrs["name"], op.attrs["derivative"], given, bodies)
    if op.kind is ops.cond:
        pred, *args = operands
        return ops.build_cond(pred, lambda: run("if_true", args), lambda: run("if_false", args))
    if op.kind is ops.while_:
        state, fixed = ops.split(operands, len(op.results))
        return ops.build_while(
            lambda *xs: run("test", [*xs, *fixed])[0],
            lambda *xs: run("body", [*xs, *fixed]),
            state,
            op.attrs["limit"],
        )
    state, arrays, fixed = ops.split(operands, op.attrs["carried"], op.attrs["scanned"])
    length, reverse = op.attrs["length"], op.attrs["reverse"]
    return ops.build_scan(lambda *xs: run("body", [*xs, *fixed]), state, arrays, length, reverse)


def scan_by_while(
    op: Op,
    operands: Sequence[Value],
    stacks: Callable[[], Iterable[Value]],
    run: Callable[[Sequence[Value]], Sequence[Value]],
    number: Callable[[Dim], Value],
    limit: int = -1,
) -> Sequence[Value]:
    """A scan as a loop that writes into `stacks`. `run` builds its body, and `number` a size."""
    carried, length = op.attrs["carried"], op.attrs["length"]
    state, arrays, fixed = ops.split(operands, carried, op.attrs["scanned"])

    def step(i: Value, *values: Value) -> list[Value]:
        state, stacks = ops.split(values, carried)
        at = number(length - 1) - i if op.attrs["reverse"] else i
        rows = [ops.gather(x, at, axes=(0,)) for x in arrays]
        state, outputs = ops.split(run([*state, *rows, *fixed]), carried)
        written = zip(stacks, outputs, strict=True)
        return [
            i + 1,
            *state,
            *(ops.scatter(s, y, at, axes=(0,), unique=True) for s, y in written),
        ]

    start = [number(0), *state, *stacks()]
    return ops.build_while(lambda i, *_: i < number(length), step, start, limit)[1:]
