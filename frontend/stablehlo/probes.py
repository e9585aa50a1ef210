"""Finds out what a region computes, by running it.

A region that only compares and selects cannot tell apart values that stand in the same order, to
each other and to its constants. So a few values cover all cases, and a trial on those is a proof.
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence

import numpy as np

from edgewise.frontend.stablehlo.elementwise import TOTAL_ORDER
from edgewise.ir import dtypes, ops
from edgewise.ir.calls import inline_calls
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.dtypes import DType
from edgewise.ir.interpreter import evaluate
from edgewise.ir.ops.reduction import apply_elementwise

Pair = tuple[Value, Value]
"""The same field of the left element and of the right one."""

_MOST_STEPS = 2**23
"""Of a trial, in cases times ops."""
_COMPARISONS = (ops.eq, ops.ne, ops.lt, ops.le, ops.gt, ops.ge)
_LOGIC = (ops.not_, ops.and_, ops.or_, ops.xor)


def only_orders(op: Op) -> bool:
    if op.kind is ops.call:
        return op.attrs["name"] == TOTAL_ORDER
    if op.kind in _LOGIC:
        return op.result.dtype == dtypes.bool_
    return op.kind in (*_COMPARISONS, ops.select, ops.maximum, ops.minimum, ops.constant)


def total_ranks(x: np.ndarray) -> np.ndarray:
    """Integers in the total order of x's elements. For floats' bits, this is its own inverse."""
    bits = x.view(dtypes.signed_like(x.dtype))
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _samples(dtype: DType, constants: Sequence[np.ndarray]) -> np.ndarray:
    """Each special value, and two of those between it and the next. Zero comes first."""
    if dtype == dtypes.bool_:
        return np.array([False, True])
    is_float = dtype in dtypes.FLOAT
    special = np.array([0, *constants, *[-np.inf, -0.0, np.inf] * is_float], dtype)
    ranks = total_ranks(special) if is_float else special
    low, high = dtypes.limits(ranks.dtype)
    near = {min(rank + step, high) for rank in (low, *ranks.tolist()) for step in range(3)}
    found = np.array(sorted(near, key=abs), ranks.dtype)
    return total_ranks(found).view(dtype) if is_float else found


class Trial:
    """All cases of a region whose results depend on nothing but these pairs."""

    def __init__(
        self, steps: Sequence[Op], pairs: Sequence[Pair], samples: list[np.ndarray]
    ) -> None:
        grids = np.meshgrid(*(x for x in samples for _ in "ab"), indexing="ij", copy=False)
        self._values = dict(zip((x for pair in pairs for x in pair), grids, strict=True))
        self._shape = grids[0].shape
        for op in steps:
            found = evaluate(op, [self._values[x] for x in op.operands], {})
            self._values.update(zip(op.results, found, strict=True))

    def __getitem__(self, x: Value) -> np.ndarray:
        """Its value in each case. Pair i has the axes 2i and 2i + 1."""
        return np.broadcast_to(self._values[x], self._shape)


def trial(region: Function, pairs: Sequence[Pair]) -> Trial | None:
    """None if the region does more than order each pair, or there are too many cases."""
    field = {x: {i} for i, pair in enumerate(pairs) for x in pair}
    steps = needed_for(region.results, region, field.keys())
    if not pairs or not all(map(only_orders, steps)):
        return None
    for op in steps:
        if any(x not in field for x in op.operands):
            return None
        fields = {i for x in op.operands if x.dtype != dtypes.bool_ for i in field[x]}
        if len(fields) > 1:
            return None
        field[op.result] = fields
    types = [a.dtype for a, _ in pairs]
    if any(x not in field for x in region.results) or not dtypes.ORDERED.issuperset(types):
        return None
    constants = [op.attrs["value"] for op in steps if op.kind is ops.constant]
    samples = [_samples(dtype, [x for x in constants if x.dtype == dtype]) for dtype in types]
    cases = math.prod(x.size**2 for x in samples)
    return Trial(steps, pairs, samples) if cases * (len(steps) + 1) <= _MOST_STEPS else None


def needed_for(
    results: Sequence[Value], region: Function, given: Container[Value] = ()
) -> list[Op]:
    """The ops that make these results, from the parameters or from the values in `given`."""
    wanted, steps = set(results), []
    for op in reversed(region.ops):
        if any(x in wanted and x not in given for x in op.results):
            wanted.update(op.operands)
            steps.append(op)
    return steps[::-1]


def same(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where they are equal with their signs, or both NaN."""
    with np.errstate(invalid="ignore"):
        return (total_ranks(a) == total_ranks(b)) | ((a != a) & (b != b))


def applied(region: Function, arrays: Sequence[Value]) -> list[Value]:
    """A region's results at each position of these arrays."""
    return apply_elementwise(inline_calls(region), arrays)


_ARITHMETIC = {ops.add: "add", ops.mul: "mul", ops.sub: "sub"}


def combiner_name(region: Function) -> str | None:
    """For a function of two scalars: "add", "mul", "sub", "max", "min", "set" or "keep"."""
    if len(region.params) != 2:
        return None
    (a, b), (y,) = region.params, region.results
    if y in (a, b):
        return "set" if y is b else "keep"
    if y.op and y.op.kind in _ARITHMETIC:
        orders = [(a, b)] if y.op.kind is ops.sub else [(a, b), (b, a)]
        return _ARITHMETIC[y.op.kind] if y.op.operands in orders else None
    if cases := trial(region, [(a, b)]):
        for name, kind in (("max", ops.maximum), ("min", ops.minimum)):
            with np.errstate(invalid="ignore"):
                if same(cases[y], kind.reference_rule(cases[a], cases[b])).all():
                    return name
    return None
