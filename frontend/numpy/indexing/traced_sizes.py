"""Traced integers and masks as sizes. What is computed alike gets one name, and needs no check."""

from __future__ import annotations

from typing import Any, NamedTuple

from edgewise.frontend.core import sizes
from edgewise.frontend.numpy.indexing.analysis import computed_alike, known_range, uncaptured
from edgewise.frontend.numpy.indexing.bounds import as_index
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Dim, Symbolic

_DEPTH = 12
_LARGEST = 2**40
"""A range beyond this bounds no array, and sums of such numbers could wrap around."""

_ARITHMETIC: dict[Any, Any] = {
    ops.add: lambda a, b: a + b,
    ops.sub: lambda a, b: a - b,
    ops.mul: lambda a, b: a * b,
    ops.neg: lambda a: -a,
    ops.convert: lambda a: a,
    ops.minimum: dims.minimum,
    ops.maximum: dims.maximum,
}


class _Key(NamedTuple):
    source: Value
    role: Any


def _found(source: Value, role: Any) -> Symbolic | None:
    return sizes.find_size(
        lambda key: type(key) is _Key and key.role == role and computed_alike(key.source, source)
    )


def count_of(mask: Value) -> Symbolic:
    """How many elements a mask keeps."""
    while reshape := mask.made_by(ops.reshape):
        (mask,) = reshape.operands
    if (found := _found(mask, "mask")) is not None:
        return found
    return sizes.new_count(ops.reshaped(mask, [mask.type.size]), _Key(mask, "mask"))


def compressed(x: Value, mask: Value, axis: int) -> Value:
    """The slices along an axis that a mask, taken flat, keeps."""
    size = count_of(mask)
    return ops.compress(x, ops.reshaped(mask, [mask.type.size]), axis=axis, size=size)


def size_of(x: Value, depth: int = _DEPTH) -> Dim | None:
    """An integer scalar as an expression in names, if something bounds it."""
    x = uncaptured(x)
    if x.rank or x.dtype not in dtypes.INTEGER:
        return None
    if x.op is not None and depth and (size := _from_operands(x.op, depth - 1)) is not None:
        low, high = dtypes.limits(x.dtype)
        fits = dims.at_least(size, int(low)) and dims.at_least(int(high), size)
        if fits or (x.dtype == dtypes.i64 and not _is_huge(size)):
            return size
    if (ends := known_range(x)) is None or any(map(_is_huge, ends)):
        return None
    least, most = ends
    if least == most:
        return least
    if (found := _found(x, least)) is None:
        above = ops.cast(x, dtypes.i64)
        above = above if least == 0 else above - ops.dim(size=least)
        found = sizes.new_size(above, most - least, _Key(x, least))
    return found + least


def _is_huge(size: Dim) -> bool:
    ends = dims.upper_bound(size), dims.upper_bound(-size)
    return any(isinstance(end, int) and end > _LARGEST for end in ends)


def _from_operands(op: Op, depth: int) -> Dim | None:
    if op.kind is ops.dim:
        return op.attrs["size"]
    if op.kind is ops.sum_ and (counted := op.operands[0].made_by(ops.convert)):
        (mask,) = counted.operands
        return count_of(mask) if mask.dtype == dtypes.bool_ else None
    if op.kind is ops.select:
        return _extreme(op, depth // 2)
    if op.kind not in _ARITHMETIC:
        return None
    parts = [size_of(x, depth) for x in op.operands]
    if any(x is None or _is_huge(x) for x in parts):
        return None
    return _ARITHMETIC[op.kind](*parts)


def _extreme(op: Op, depth: int) -> Dim | None:
    """Python's `max` and `min` compare two numbers, and then choose one of them."""
    pred, yes, no = op.operands
    if not (test := uncaptured(pred).made_by(ops.lt, ops.le, ops.gt, ops.ge)):
        return None
    a, b, first, second = (size_of(x, depth) for x in (*test.operands, yes, no))
    if a is None or b is None or (first, second) not in ((a, b), (b, a)):
        return None
    takes_greater = (test.kind in (ops.gt, ops.ge)) == (first == a)
    return (dims.maximum if takes_greater else dims.minimum)(a, b)


def edge_at(bound: Value, size: Dim, backward: bool) -> Symbolic:
    """The boundary, from 0 to size, at which a slice starts or stops, whatever the bound's sign."""
    if (found := _found(bound, (size, backward))) is not None:
        return found
    at, length = as_index(bound), ops.dim(size=size)
    at = ops.clip(ops.select(at < 0, at + length, at), -backward, length - int(backward))
    return sizes.new_size(at + 1 if backward else at, size, _Key(bound, (size, backward)))
