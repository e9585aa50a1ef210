"""Finds the *masked* values: those that may hold an infinity which was written as a literal."""

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.record import with_trait
from edgewise.passes.flow import Flow, is_control

_PASS_ON = frozenset(
    {*with_trait(Trait.MOVES), *with_trait(Trait.SELECTS), ops.pad, ops.concat, ops.sort, ops.kth}
    | {ops.select, ops.maximum, ops.minimum, ops.relu, ops.reduce, ops.gather, ops.scatter}
    | {ops.running, ops.barrier, ops.stop_gradient, ops.with_slope, ops.compress, ops.expand}
)
SHIFTS = frozenset({ops.add, ops.sub, ops.mul, ops.div, ops.neg, ops.convert})
"""A mask is often added to scores, and the sum is then scaled and shifted."""


def _through(op: Op, flags: list[bool]) -> list[bool]:
    if op.kind is ops.constant:
        return [op.result.dtype in dtypes.INEXACT and bool(np.isinf(op.attrs["value"]).any())]
    if is_control(op):
        return masks.out_of_regions(op, flags)
    passes_on = op.kind in _PASS_ON or op.kind in SHIFTS
    flag = flags[0] if op.kind is ops.clip else passes_on and any(flags)
    return [flag and x.dtype in dtypes.INEXACT for x in op.results]


masks: Flow = Flow(_through)


def masked_in(builder: Builder | None) -> set[Value]:
    """The masked values of a function under construction, and of those around it."""
    if builder is None:
        return set()
    outer = masked_in(builder.parent)
    captured = {inner for x, inner in builder.captures.items() if x in outer}
    flags = masks.follow(builder.ops, dict.fromkeys(outer | captured, True))
    return {x for x, flag in flags.items() if flag}
