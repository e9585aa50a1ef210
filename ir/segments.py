"""A scatter whose updates stand together by their index, as those of `reduceat` do."""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.indexing import neutral


def by_segments(rows: Value, starts: Value, combine: str) -> Value:
    """Joins the rows from each start to the next. A row's segment is the last to start by then."""
    positions = ops.iota(axis=0, shape=rows.shape[:1], dtype=dtypes.i64)
    index = ops.search(starts, positions, side="right") - 1
    result = rows.type.with_shape((*starts.shape, *rows.shape[1:]))
    totals = ops.splat(neutral(combine, rows.dtype), result)
    return ops.scatter(totals, rows, index, axes=(0,), combine=combine)


def starts_of(scatter: Op) -> Value | None:
    """The starts, if `by_segments` could have built it."""
    (table, _, index, *_), combine = scatter.operands, scatter.attrs["combine"]
    less = index.made_by(ops.sub) if scatter.axes == (0,) and combine != "set" else None
    found = less and ops.splat_value(less.operands[1]) == 1 and less.operands[0].made_by(ops.search)
    if not found or found.attrs["side"] != "right":
        return None
    (starts, positions), number = found.operands, ops.splat_value(table)
    is_empty = number is not None and number.tobytes() == neutral(combine, table.dtype).tobytes()
    counts = positions.rank == 1 and positions.dtype == dtypes.i64 and positions.made_by(ops.iota)
    return starts if is_empty and counts and starts.shape == table.shape[:1] else None
