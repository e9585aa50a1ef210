"""How often each print can run, and so how many lines its log has room for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edgewise.ir import dims, ops
from edgewise.ir.core import Op
from edgewise.ir.dims import Dim
from edgewise.ir.types import SIZE, TensorType

MOST_LINES = 1000
"""A loop without a bound keeps so many of its droppable lines."""
_ROOM = 2**20
"""The bytes that a log starts with, where only the run tells how many lines it gets."""


class Count(NamedTuple):
    """How often an op runs."""

    most: Dim | None = 1
    is_exact: bool = True
    most_kept: Dim | None = None
    """In a loop without a bound: how many droppable lines are kept at most."""

    def times(self, steps: Dim | None, is_exact: bool) -> Count:
        most = None if steps is None or self.most is None else self.most * steps
        return Count(most, self.is_exact and is_exact, self.most_kept)


def inside(op: Op) -> Iterator[Op]:
    return (x for region in op.regions.values() for x in region.walk())


def _drops_lines(op: Op) -> bool:
    is_unbounded = op.kind is ops.while_ and op.attrs["limit"] < 0
    return is_unbounded and any(x.kind is ops.print_ and x.attrs["droppable"] for x in inside(op))


def counted(op: Op, count: Count) -> Iterator[tuple[Op, Count]]:
    """The prints and checks in an op, and the loops that say how many lines they have dropped."""
    if op.kind is ops.check:
        yield op, Count(1, False)
    elif op.kind is ops.print_:
        is_limited = op.attrs["droppable"] and count.most_kept is not None
        yield op, Count(count.most_kept, False) if is_limited else count
    elif count.most is not None and _drops_lines(op):
        yield op, count.times(1, False)
        count = count._replace(most_kept=count.most * MOST_LINES)
    if op.kind is ops.scan:
        count = count.times(op.attrs["length"], True)
    elif op.kind is ops.while_:
        count = count.times(None if op.attrs["limit"] < 0 else op.attrs["limit"], False)
    elif op.kind is ops.cond:
        count = count.times(1, False)
    for region in op.regions.values() if op.has_effect else ():
        for inner in region.ops:
            yield from counted(inner, count)


def value_types(op: Op) -> list[TensorType]:
    if op.kind is ops.check:
        ok, *details = op.operands
        return [x.type.with_shape(x.shape[ok.rank :]) for x in details]
    return [x.type for x in op.operands] if op.kind is ops.print_ else [SIZE]


def first_room(count: Count, types: Sequence[TensorType]) -> Dim:
    """Lines that are sure to come need their memory anyway. Others may never come."""
    if count.is_exact and count.most is not None:
        return count.most
    each = sum(x.size * x.dtype.itemsize for x in (SIZE, *types))
    fitting = dims.maximum(dims.floor_divide(_ROOM, each), 1)
    return dims.minimum(count.most, fitting) if isinstance(count.most, int) else fitting
