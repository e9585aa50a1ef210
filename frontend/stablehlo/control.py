"""Calls, branches and loops."""

from __future__ import annotations

from collections.abc import Sequence

from edgewise.frontend.stablehlo.scans import as_scan
from edgewise.frontend.stablehlo.translation import Foreign, Region, imports
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import inline, region
from edgewise.ir.core import Value


@imports("func.call", "composite")
def _call(op: Foreign, *args: Value) -> Sequence[Value]:
    """A composite is its decomposition, whatever its name says."""
    return op.regions[0](*args)


@imports("if")
def _if(op: Foreign, pred: Value) -> Sequence[Value]:
    return ops.build_cond(pred, *op.regions)


@imports("case")
def _case(op: Foreign, index: Value) -> Sequence[Value]:
    """An index out of range picks the last branch."""
    flag = index.made_by(ops.convert)
    if flag and flag.operands[0].dtype == dtypes.bool_ and len(op.regions) == 2:
        return ops.build_cond(flag.operands[0], op.regions[1], op.regions[0])
    number = ops.bitcast(index, dtype=dtypes.u32)

    def among(branches: Sequence[Region], first: int) -> Sequence[Value]:
        if not (half := len(branches) // 2):
            return branches[0]()
        return ops.build_cond(
            number < first + half,
            lambda: among(branches[:half], first),
            lambda: among(branches[half:], first + half),
        )

    return among(op.regions, 0)


@imports("while")
def _while(op: Foreign, *operands: Value) -> Sequence[Value]:
    """What the body only passes on is left out of the loop's state."""
    block = op.regions[1].block
    moving = [i for i, x in enumerate(block.params) if block.results[i] != x]
    start = [operands[i] for i in moving]

    def whole(state: Sequence[Value]) -> list[Value]:
        new = dict(zip(moving, state, strict=True))
        return [new.get(i, x) for i, x in enumerate(operands)]

    def step(*state: Value) -> list[Value]:
        results = op.regions[1](*whole(state))
        return [results[i] for i in moving]

    types = [x.type for x in start]
    test, tested = region(lambda *state: op.regions[0](*whole(state)), types)
    body, fixed = region(step, types)
    return whole(
        as_scan(test, body, start, fixed)
        or ops.build_while(
            lambda *state: inline(test, [*state, *tested])[0],
            lambda *state: inline(body, [*state, *fixed]),
            start,
        )
    )
