"""Matrix products."""

from __future__ import annotations

from edgewise.frontend.array import Array, ArrayLike
from edgewise.frontend.dispatch import array_function
from edgewise.frontend.operands import broadcast_shape, broadcast_value, promote_types, value
from edgewise.frontend.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_equal
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import Axes


def contract(a: Value, b: Value, **axes: Axes) -> Value:
    """`dot` on operands of any types."""
    dtype = promote_types(a.dtype, b.dtype)
    working = dtypes.i64 if dtype == dtypes.bool_ else dtype
    return ops.cast(ops.dot(ops.cast(a, working), ops.cast(b, working), **axes), dtype)


@array_function
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """x1 @ x2. Half precision accumulates in float32 and keeps its type."""
    a, b = value(x1), value(x2)

    def complaint() -> ShapeError:
        return ShapeError(
            f"matmul cannot multiply {a.type} by {b.type}",
            "the last axis of the first must be as long as the rows axis of the second",
        )

    if a.rank == 0 or b.rank == 0:
        raise complaint()
    rows = max(b.rank - 2, 0)
    require_equal(a.shape[-1], b.shape[rows], complaint)
    if b.rank <= 2 or a.rank == 1:
        return Tracer(contract(a, b, left=(a.rank - 1,), right=(rows,)))
    shape = broadcast_shape(*(x.type.with_shape(x.shape[:-2]) for x in (a, b)))
    left, right = (broadcast_value(x, shape + x.shape[-2:]) for x in (a, b))
    batch = tuple(range(len(shape)))
    return Tracer(
        contract(
            left,
            right,
            left=(len(batch) + 1,),
            right=(len(batch),),
            left_batch=batch,
            right_batch=batch,
        )
    )
