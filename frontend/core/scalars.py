"""Traced values that stand for Python's numbers."""

from typing import Any

from edgewise.frontend.core.array import ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import PYTHON_DTYPES, kind_rank, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_equal
from edgewise.ir.errors import DTypeError, ShapeError


def python_number(x: ArrayLike, kind: type | None = None) -> Any:
    """The only element of x, as a weak tracer."""
    result = _item(x, kind)
    result._weak = True
    return result


@traceable
def _item(x: ArrayLike, kind: type | None) -> Tracer:
    v = value(x)
    require_equal(
        v.type.size,
        1,
        lambda: ShapeError(f"{v.type} is not a single number", "index it, or reduce it"),
    )
    v = ops.reshaped(v, ())
    if kind in (int, float) and v.dtype in dtypes.COMPLEX:
        raise DTypeError(f"{v.type} is not a real number", "take its real part or its abs")
    dtype = PYTHON_DTYPES[kind] if kind else list(PYTHON_DTYPES.values())[kind_rank(v.dtype)]
    if dtype == dtypes.i64 and v.dtype == dtypes.u64:
        message = "this u64 does not fit the 64 signed bits of a traced Python integer"
        ops.check.many(v < 2**63, error="DTypeError", message=message)
    if dtype == dtypes.i64 and v.dtype in dtypes.FLOAT:
        message = "cannot make a Python integer of NaN, an infinity or a number past 64 bits"
        fits = ops.abs_(ops.cast(v, dtypes.f64)) < 2.0**63
        ops.check.many(fits, error="NumericsError", message=message, hint="astype saturates")
    return Tracer(value(Tracer(v), dtype))
