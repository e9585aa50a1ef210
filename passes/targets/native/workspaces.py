"""Finds the large arrays that pass between kernels and XLA.

XLA takes fresh pages for its temporaries at each call, which can cost more than the kernel. As
further results, they are written into spare buffers, which are warm.
"""

import itertools
from collections.abc import Callable

from edgewise.ir import ops
from edgewise.ir.core import Function, Value
from edgewise.ir.types import TensorType

MOST_BYTES = 2**27
"""They share no memory with each other, as XLA's temporaries would."""


def _stored(x: Value) -> Value:
    while op := x.made_by(ops.reshape, ops.bitcast, ops.barrier):
        x = op.operands[op.results.index(x)]
    return x


def workspaces(function: Function, is_recycled: Callable[[TensorType], bool]) -> list[Value]:
    """Not one that is returned already, changed in place or transposed: XLA would copy it."""
    found, copied = list[Value](), list(function.results)
    for op in function.ops:
        if op.kind is ops.kernel and not op.attrs["in_place"]:
            found += (*op.operands, *op.results)
        elif op.kind in (ops.kernel, ops.scatter, ops.while_, ops.cond):
            copied += op.operands if op.kind is not ops.scatter else op.operands[:1]
    left_out = set(map(_stored, copied))
    as_passed = {_stored(x): x for x in reversed(found)}  # In another shape, XLA may make it twice.
    chosen = [
        passed
        for x, passed in reversed(as_passed.items())
        if x.op and not x.made_by(ops.constant, ops.transpose)
        if x not in left_out and is_recycled(x.type)
    ]
    totals = itertools.accumulate(x.type.nbytes for x in chosen)
    return [x for x, total in zip(chosen, totals, strict=True) if total <= MOST_BYTES]
