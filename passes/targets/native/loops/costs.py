"""Which ops a loop kernel does at least as fast as XLA."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from edgewise.ir import ops
from edgewise.ir.core import Op
from edgewise.ir.ops.rules import pick
from edgewise.ir.strides import is_view
from edgewise.passes.flow import CONTROL

MOST_OPS = 4000
MOST_ELEMENTS = 2**18
"""On more, an op gains from XLA's threads."""
MOST_WITH_A_VECTOR, MOST_WITH_A_MATRIX = 2**16, 2**14
"""The terms of a product of matrices, which XLA takes in blocks."""
CALLS_FOR_A_START = 16
"""So many calls of the C library take about as long as XLA needs to start an op."""

_IN_VECTORS = (ops.exp, ops.expm1, ops.log, ops.log1p, ops.tanh)


def _turns(op: Op) -> float:
    most = op.attrs.get("length", op.attrs.get("limit", 1))
    return math.inf if most < 0 else most


def steps(op: Op) -> float:
    """How often the innermost body may run."""
    inner = (steps(x) for region in op.regions.values() for x in region.ops if x.kind in CONTROL)
    return _turns(op) and _turns(op) * max(inner, default=1)


def sure_steps(loop: Op) -> float:
    """As many, but none where there is no bound."""
    return steps(loop) if steps(loop) < math.inf else 0


def work(op: Op) -> int:
    """The elements that it reads or writes, or the products that it adds."""
    if op.kind in (ops.constant, ops.iota, *CONTROL) or is_view(op):
        return 1
    if op.kind is ops.dot:
        return int(op.result.type.size * math.prod(pick(op.operands[0].shape, op.attrs["left"])))
    if op.kind in (ops.gather, ops.scatter):
        return int((op.result if op.kind is ops.gather else op.operands[1]).type.size)
    return max(int(x.type.size) for x in (*op.operands, *op.results))


def total_work(op: Op) -> float:
    """Counts only the largest op of each region. It has no bound if a loop has none."""
    if op.kind not in CONTROL:
        return work(op)
    inner = (total_work(x) for region in op.regions.values() for x in region.ops)
    return _turns(op) and _turns(op) * max(inner, default=1)


def is_small(op: Op) -> bool:
    if op.kind is not ops.dot:
        return work(op) <= MOST_ELEMENTS
    has_vector = any(x.type.size == work(op) for x in op.operands)
    return work(op) <= (MOST_WITH_A_VECTOR if has_vector else MOST_WITH_A_MATRIX)


def calls(among: Iterable[Op]) -> int:
    """The elements that XLA would compute in vectors, and the C library computes one by one."""
    return sum(work(op) for op in among if op.kind in _IN_VECTORS)


def has_few_calls(body: Sequence[Op]) -> bool:
    starts = sum(not (op.kind.elementwise or is_view(op) or not op.operands) for op in body)
    return calls(body) <= CALLS_FOR_A_START * starts
