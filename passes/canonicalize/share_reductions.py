"""Finds the index and the value of one extreme in a single pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from edgewise.ir import ops
from edgewise.ir.builder import copy_op
from edgewise.ir.core import Function, Op, Value
from edgewise.passes.rewriter import rebuild, record

_PAIRS = {
    **dict.fromkeys([ops.argmax, ops.max_], ops.max_with_index),
    **dict.fromkeys([ops.argmin, ops.min_], ops.min_with_index),
}


def count_pairable(function: Function) -> int:
    return sum(op.kind in _PAIRS for op in function.walk())


def share_reductions(function: Function) -> Function:
    """Makes the argmax and the max of one operand over the same axes a single op; min likewise."""

    def key(op: Op) -> tuple[Any, ...]:
        return _PAIRS[op.kind], op.operands[0], op.attrs["axes"]

    index_dtypes = {
        key(op): op.attrs["dtype"] for op in function.ops if op.kind in (ops.argmax, ops.argmin)
    }
    wanted = {
        key(op) for op in function.ops if op.kind in (ops.max_, ops.min_)
    } & index_dtypes.keys()
    if not wanted and not any(op.kind.region_names for op in function.ops):
        return function
    shared: dict[tuple[Any, ...], Sequence[Value]] = {}

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if op.kind.has_open_regions:
            regions = {name: share_reductions(region) for name, region in op.regions.items()}
            return op.kind.many(*operands, **{**op.attrs, **regions})
        if op.kind not in _PAIRS or key(op) not in wanted:
            return copy_op(op, operands)
        if key(op) not in shared:
            record("share_reductions", op.location)
            attrs = {"axes": op.attrs["axes"], "dtype": index_dtypes[key(op)]}
            shared[key(op)] = _PAIRS[op.kind].many(*operands, **attrs, merged=True)
        value, index = shared[key(op)]
        return [ops.cast(index, op.attrs["dtype"]) if "dtype" in op.attrs else value]

    return rebuild(function, build)
