"""Runs loops and branches as the reference does, but an iteration at a time."""

import itertools
from collections.abc import Callable

import numpy as np

from edgewise.ir import ops
from edgewise.ir.core import Function, Op
from edgewise.ir.interpreter import evaluate, sizes_for
from edgewise.ir.types import TensorType
from edgewise.passes.transforms.specialize import specialize
from edgewise.testing._compare import Arrays, outcome

MOST_ITERATIONS = 2000


class _Region:
    """Lets an op's reference rule run one of its regions through `call`."""

    def __init__(self, body: Function, call: Callable[[Function, Arrays], Arrays]) -> None:
        self._body, self._call = body, call
        self.result_types = body.result_types

    def __call__(self, *arrays: np.ndarray) -> Arrays:
        return list(self._call(self._body, list(map(np.asarray, arrays))))


def steer(op: Op, operands: Arrays, call: Callable[[Function, Arrays], Arrays]) -> Arrays:
    """Runs a loop or a branch as the reference does, but its regions through `call`."""
    regions = {name: _Region(body, call) for name, body in op.regions.items()}
    return list(map(np.asarray, op.kind.reference_rule(*operands, **{**op.attrs, **regions})))


def is_control(op: Op) -> bool:
    return bool(op.regions) and op.kind is not ops.reduce


def specialized(function: Function, arrays: Arrays) -> Function:
    return specialize(function, sizes_for(function, [TensorType(x.shape, x.dtype) for x in arrays]))


class _Endless(Exception):
    pass


def ends_soon(function: Function, arrays: Arrays) -> bool:
    """Whether the loops end in MOST_ITERATIONS. On a NaN or a huge count, a correct one may not."""
    if not any(op.kind is ops.while_ for op in function.walk()):
        return True
    calls = itertools.count()

    def run(body: Function, arrays: Arrays) -> Arrays:
        values = dict(zip(body.params, arrays, strict=True))
        for op in body.ops:
            operands = [values[x] for x in op.operands]
            call = counted if op.kind is ops.while_ else run
            results = steer(op, operands, call) if is_control(op) else evaluate(op, operands, {})
            values.update(zip(op.results, results, strict=True))
        return [values[x] for x in body.results]

    def counted(body: Function, arrays: Arrays) -> Arrays:
        if next(calls) > 2 * MOST_ITERATIONS:  # An iteration calls the test and the body.
            raise _Endless
        return run(body, arrays)

    try:
        outcome(lambda: run(specialized(function, arrays), arrays))
    except _Endless:
        return False
    return True
