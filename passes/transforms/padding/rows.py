"""Finds a named size along which a function treats each *row* by itself, as it does a batch.

Such a function can run on some of the rows at a time.
"""

from edgewise.ir import dims, ops
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.ops.rules import normalized
from edgewise.passes.parts.origins import origins
from edgewise.passes.transforms.padding.bucket import sizes_in_attributes
from edgewise.passes.transforms.padding.intervals import Bounds, interval_of

_ANY_LAYOUT = (ops.call, ops.cond, ops.while_, ops.scan, ops.check, ops.barrier)


def row_axis(x: Value, name: str) -> int | None:
    return next((axis for axis, size in enumerate(x.shape) if name in dims.names_in(size)), None)


def keeps_rows_apart(function: Function, name: str) -> bool:
    """Whether no row of a result depends on another row, on its own position or on their number."""
    equal = [x for x in function.constraints if x.relation == "=="]
    if any(name in dims.names_in(x.left - x.right) for x in equal):
        return False
    # Which way a shortcut goes changes no result, so all rows may decide it together.
    decisive = {*function.results}
    decisive.update(x for op in function.ops if op.kind is not ops.shortcut for x in op.operands)
    counters = {
        op.result
        for op in function.ops
        if op.kind is ops.iota and op.attrs["axis"] == row_axis(op.result, name)
    }
    return counters.isdisjoint(function.results) and all(
        _keeps_apart(op, name, counters)
        for op in function.ops
        if op.has_effect or not decisive.isdisjoint(op.results)
    )


def _holds_whole_rows(x: Value, name: str) -> bool:
    sizes = [size for size in x.shape if name in dims.names_in(size)]
    each = [dims.floor_divide(size, dims.named(name)) for size in sizes]
    return len(sizes) <= 1 and not any(name in dims.names_in(size) for size in each)


def _keeps_apart(op: Op, name: str, counters: set[Value]) -> bool:
    if any(name in dims.names_in(size) for size in sizes_in_attributes(op)):
        return False
    if not all(_holds_whole_rows(x, name) for x in (*op.operands, *op.results)):
        return False
    if not all(keeps_rows_apart(region, name) for region in op.regions.values()):
        return False
    given = [row_axis(x, name) for x in op.operands]
    if op.kind in (ops.gather, ops.scatter):
        return _indexes_own_row(op, given, counters) and (
            set(given) == {None} or row_axis(op.result, name) is not None
        )
    if not counters.isdisjoint(op.operands):
        return False
    axis = row_axis(op.results[0], name) if op.results else None
    if op.kind in _ANY_LAYOUT:
        return True
    if set(given) <= {None}:
        return axis is None or op.kind in (ops.broadcast, ops.constant, ops.iota)
    if axis is None:
        return False
    if op.kind is ops.reshape:
        before = op.operands[0].shape[: given[0]]
        return bool(dims.product(before) == dims.product(op.result.shape[:axis]))
    if op.kind is ops.conv:
        return given == [0, None]
    if op.kind is ops.reverse and axis in normalized(op.axes, op.result.rank):
        return False
    sizes = {x.shape[a] for x, a in zip(op.operands, given, strict=True) if a is not None}
    return sizes == {op.results[0].shape[axis]} and list(origins(op, axis) or ()) == given


def _indexes_own_row(op: Op, given: list[int | None], counters: set[Value]) -> bool:
    """The rows of a table may be read only by a counter, which may be put to no other use."""
    table, count = op.operands[0], len(op.axes)
    return (
        counters.isdisjoint(op.operands[:-count])
        and all(
            index in counters and index.shape[index.op.attrs["axis"]] == table.shape[axis]  # type: ignore[union-attr]
            if axis == given[0]
            else index not in counters
            for axis, index in zip(op.axes, op.operands[-count:], strict=True)
        )
    )


def bytes_stored(function: Function, name: str, bounds: Bounds) -> tuple[int, int]:
    """Those of the largest stored array with rows, and of the weights that all rows are given."""

    def nbytes(x: Value) -> int:
        return interval_of(x.type.size, bounds).high * x.dtype.itemsize

    products = [op for op in function.walk() if op.kind in (ops.dot, ops.conv)]
    factors = {x for op in products for x in (*op.operands, *op.results)}
    stored = (*function.params, *function.results, *factors)
    with_rows = [nbytes(x) for x in stored if row_axis(x, name) is not None]
    return max(with_rows), sum(nbytes(x) for x in factors if row_axis(x, name) is None)
