"""Keeps indices in range: by proof where there is one, and else by a run-time check."""

from __future__ import annotations

from edgewise.frontend.clipping import saturate_integer
from edgewise.frontend.operands import caller
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim
from edgewise.ir.errors import BoundsError, DTypeError
from edgewise.ir.ops.rules import pick

_SEARCH_DEPTH = 12
_KEEP_ELEMENTS = (ops.broadcast, ops.reshape, ops.transpose, ops.reverse, ops.slice_, ops.gather)
_HINT = (
    'indices run from -size to size - 1; take(mode="clip") and at[...](mode="drop") allow others'
)


def _message(index: object, size: object, axis: int) -> str:
    return f"index {index} is out of range for axis {axis} of size {size}"


def known_range(x: Value, depth: int = _SEARCH_DEPTH) -> tuple[Dim, Dim] | None:
    """The least and the greatest value that x can hold, if that shows in how it was made."""
    op = x.op
    if op is None or depth == 0 or x.dtype not in dtypes.INTEGER:
        return None
    found: tuple[Dim, Dim] | None = None
    if op.kind is ops.constant and op.attrs["value"].size:
        return int(op.attrs["value"].min()), int(op.attrs["value"].max())
    if op.kind in (ops.argmax, ops.argmin) or (
        op.kind in (ops.max_with_index, ops.min_with_index) and x is op.results[1]
    ):
        return 0, dims.product(pick(op.operands[0].shape, op.attrs["axes"])) - 1
    if op.kind is ops.top_k and x is op.results[1]:
        return 0, op.operands[0].shape[op.attrs["axis"]] - 1
    if op.kind in (*_KEEP_ELEMENTS, ops.sort):
        return known_range(op.operands[op.results.index(x)], depth - 1)
    if op.kind is ops.iota:
        found = 0, x.shape[op.attrs["axis"]] - 1
    elif op.kind is ops.dim:
        found = op.attrs["size"], op.attrs["size"]
    elif op.kind is ops.convert:
        found = known_range(op.operands[0], depth - 1)
    elif op.kind is ops.clip:
        low, high = (known_range(bound, depth - 1) for bound in op.operands[1:])
        found = (dims.minimum(low[0], high[0]), high[1]) if low and high else None
    elif op.kind in (ops.add, ops.sub, ops.mul):
        a, b = (known_range(side, depth // 2) for side in op.operands)
        if a and b and op.kind is not ops.mul:
            found = (a[0] + b[0], a[1] + b[1]) if op.kind is ops.add else (a[0] - b[1], a[1] - b[0])
        elif a and b and dims.at_least(a[0], 0) and dims.at_least(b[0], 0):
            found = a[0] * b[0], a[1] * b[1]
    return found if found and _fits(found, x) else None


def _fits(found: tuple[Dim, Dim], x: Value) -> bool:
    """Whether nothing can have wrapped around. Sizes are far from the ends of i64."""
    low, high = dtypes.limits(x.dtype)
    return all(
        low <= end <= high if isinstance(end, int) else x.dtype == dtypes.i64 for end in found
    )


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
