"""Keeps indices in range: by proof where there is one, and else by a run-time check."""

from __future__ import annotations

from edgewise.frontend.core.operands import caller
from edgewise.frontend.numpy.elementwise.clipping import saturate_integer
from edgewise.frontend.numpy.indexing.analysis import known_range
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim
from edgewise.ir.errors import BoundsError, DTypeError

_HINT = (
    'indices run from -size to size - 1; take(mode="clip") and at[...](mode="drop") allow others'
)


def _message(index: object, size: object, axis: int) -> str:
    return f"index {index} is out of range for axis {axis} of size {size}"


def require_in_range(index: Dim, size: Dim, axis: int) -> None:
    def complaint() -> BoundsError:
        return BoundsError(_message(index, size, axis), _HINT)

    require_at_least(size, index + 1, complaint)
    require_at_least(index + size, 0, complaint)


def as_index(index: Value) -> Value:
    if index.dtype not in dtypes.INTEGER:
        raise DTypeError(f"{caller()} cannot index with {index.type}", "use an integer type")
    return saturate_integer(index, dtypes.i64)


def from_front(index: Value, size: Dim, axis: int, *, check: bool) -> Value:
    """An index as i64, with negative ones counted from the end."""
    is_constant = index.made_by(ops.constant) and dims.at_least(index.type.size, 1)
    known, index = known_range(index), as_index(index)
    if known and check and is_constant:
        for end in known:
            require_in_range(end, size, axis)
    elif check and 0 not in index.shape and not (known and _is_inside(*known, size)):
        length = ops.size_like(size, index.type)
        ok = (index >= -length) & (index < length)
        message = _message("{0}", "{1}", axis)
        ops.check.many(ok, index, length, error="BoundsError", message=message, hint=_HINT)
    if known and dims.at_least(known[0], 0):
        return index
    return ops.select(index < 0, index + ops.size_like(size, index.type), index)


def _is_inside(low: Dim, high: Dim, size: Dim) -> bool:
    return dims.at_least(low + size, 0) and dims.at_least(size, high + 1)
