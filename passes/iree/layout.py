"""IREE cannot reshape, or gather rows, at named sizes. It can gather single elements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Shape
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import other_axes, pick
from edgewise.passes.rewriter import Replacement, RuleSet

layout = RuleSet()


def positions(shape: Shape, axis: int) -> Value:
    return ops.iota(axis=axis, shape=shape, dtype=dtypes.i64)


def flat_index(indices: Sequence[Value], sizes: Shape) -> Value:
    flat, *rest = indices
    for index, size in zip(rest, sizes[1:], strict=True):
        flat = flat * ops.size_like(size, flat.type) + index
    return flat


def element_indices(x: Value, indices: Sequence[Value], axes: Sequence[int]) -> list[Value]:
    """An index on every axis of x, for each element that a gather or scatter on `axes` reaches."""
    rank, others = indices[0].rank, other_axes(axes, x.rank)
    shape = indices[0].shape + pick(x.shape, others)
    found = {axis: positions(shape, rank + i) for i, axis in enumerate(others)}
    for axis, index in zip(axes, indices, strict=True):
        found[axis] = ops.spread(ops.cast(index, dtypes.i64), shape, range(rank))
    return [found[axis] for axis in range(x.rank)]


def _read(x: Value, indices: Sequence[Value]) -> Value:
    return ops.gather(x, *indices, axes=tuple(range(x.rank)))


def _readable(x: Value, axes: Iterable[int]) -> Value:
    """x, with a zero at the end of each of these axes that may be empty."""
    grown = {axis for axis in axes if not dims.at_least(x.shape[axis], 1)}
    shape = tuple(size + (axis in grown) for axis, size in enumerate(x.shape))
    zero = ops.splat(0, x.type.with_shape(()))
    return ops.pad(x, zero, start=(0,) * x.rank, shape=shape) if grown else x


def _is_static(op: Op) -> bool:
    return all(x.type.is_static for x in (*op.operands, *op.results))


@layout.rule(ops.gather)
def gather_elements(op: Op) -> Replacement:
    """With one index, IREE's gather takes a path that does not clamp it, so there are two."""
    x, *indices = op.operands
    if len(indices) == x.rank > 1:
        return None
    indices = element_indices(x, indices, op.attrs["axes"])
    if x.rank == 1:
        x, indices = ops.spread(x, (1, *x.shape), [1]), [ops.zeros_like(indices[0]), *indices]
    return _read(x, indices)


@layout.rule(ops.reshape)
def reshape_by_gather(op: Op) -> Replacement:
    (x,), shape = op.operands, op.result.shape
    if _is_static(op):
        return None
    kept = tuple(axis for axis, size in enumerate(shape) if size != 1)
    if x.shape == pick(shape, kept) or not x.rank:
        return ops.spread(x, shape, kept if x.rank else ())
    indices = [ops.splat(0, op.result.type.with_dtype(dtypes.i64))] * x.rank
    for old, new in _groups(x.shape, shape):
        if new:
            flat = flat_index([positions(shape, axis) for axis in new], pick(shape, new))
            for axis in reversed(old[1:]):
                size = ops.size_like(dims.maximum(x.shape[axis], 1), flat.type)
                flat, indices[axis] = flat / size, ops.rem(flat, size)
            if old:
                indices[old[0]] = flat
    return _read(x, indices)


def _groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Runs of axes on the two sides that hold the same elements. Short runs save divisions."""
    left, right = ([axis for axis, size in enumerate(s) if size != 1] for s in (old, new))
    groups = []
    for end in (0, -1):
        while left and right and old[left[end]] == new[right[end]]:
            groups.append(([left.pop(end)], [right.pop(end)]))
    return [*groups, (left, right)]


@layout.rule(ops.slice_)
def slice_by_gather(op: Op) -> Replacement:
    if _is_static(op) and all(isinstance(first, int) for first in op.attrs["start"]):
        return None
    index = op.result.type.with_dtype(dtypes.i64)
    window = enumerate(zip(op.attrs["start"], steps(op.attrs["step"], index.rank), strict=True))
    return _read(
        op.operands[0],
        [positions(index.shape, a) * step + ops.size_like(at, index) for a, (at, step) in window],
    )


@layout.rule(ops.pad)
def pad_complex_parts(op: Op) -> Replacement:
    """IREE's compiler crashes on a complex filler."""
    if op.result.dtype not in dtypes.COMPLEX:
        return None
    parts = (ops.pad(*map(part, op.operands), **op.attrs) for part in (ops.real, ops.imag))
    return ops.complex_(*parts)


@layout.rule(ops.pad)
def pad_by_gather(op: Op) -> Replacement:
    (x, filler), shape = op.operands, op.result.shape
    added = [new - old for new, old in zip(shape, x.shape, strict=True)]
    amounts = [*op.attrs["start"], *added]
    if all(isinstance(n, int) for n in amounts) and (_is_static(op) or not op.attrs["step"]):
        return None
    index = op.result.type.with_dtype(dtypes.i64)
    inside, indices = ops.splat(True, index.with_dtype(dtypes.bool_)), []
    for axis, step in enumerate(steps(op.attrs["step"], x.rank)):
        offset = positions(shape, axis) - ops.size_like(op.attrs["start"][axis], index)
        indices.append(offset if step == 1 else offset / step)
        inside = inside if step == 1 else inside & ops.eq(ops.rem(offset, step), 0)
    inside = inside & ops.in_range(indices, x.shape)
    return ops.select(
        inside, _read(_readable(x, range(x.rank)), indices), ops.spread(filler, shape)
    )


@layout.rule(ops.reverse)
def reverse_by_gather(op: Op) -> Replacement:
    """IREE's own fails on unsigned types."""
    (x,) = op.operands
    indices = [positions(x.shape, axis) for axis in range(x.rank)]
    for axis in op.attrs["axes"]:
        indices[axis] = ops.size_like(x.shape[axis] - 1, indices[axis].type) - indices[axis]
    return _read(x, indices)


@layout.rule(ops.concat)
def concat_by_gather(op: Op) -> Replacement:
    if _is_static(op):
        return None
    axis, shape = op.attrs["axis"], op.result.shape
    indices = [positions(shape, a) for a in range(len(shape))]
    here, result = indices[axis], None
    start: dims.Dim = 0
    for part in op.operands:
        indices[axis] = here - ops.size_like(start, here.type)
        if (number := ops.splat_value(part)) is not None:
            placed = ops.splat(number, op.result.type)
        else:
            placed = _read(_readable(part, [axis]), indices)
        result = placed if result is None else ops.select(indices[axis] >= 0, placed, result)
        start += part.shape[axis]
    return result


@layout.rule(ops.reduce)
def store_before_reducing(op: Op) -> Replacement:
    """IREE cannot always compile a gather that it has fused into a reduction at named sizes.

    One more copy of the identity changes no result, and IREE fuses nothing across a pad.
    """
    arrays, identities = ops.split(op.operands, len(op.results))
    if _is_static(op) or not op.attrs["axes"] or not _comes_from_gather(arrays):
        return None
    grown = op.attrs["axes"][0]
    shape = tuple(size + (axis == grown) for axis, size in enumerate(arrays[0].shape))
    padded = [
        ops.pad(x, identity, start=(0,) * x.rank, shape=shape)
        for x, identity in zip(arrays, identities, strict=True)
    ]
    return ops.reduce.many(*padded, *identities, **op.attrs)


def _comes_from_gather(values: Iterable[Value]) -> bool:
    pending, seen = list(values), set()
    while pending:
        op = pending.pop().op
        if op is None or op in seen:
            continue
        if op.kind is ops.gather:
            return True
        seen.add(op)
        if op.kind.elementwise or op.kind in (ops.broadcast, ops.transpose):
            pending += op.operands
    return False
