"""Ops that make or move elements. Where the places depend on a true size, they become gathers."""

import math
from collections.abc import Iterator

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.dims import Dim, Shape
from edgewise.ir.ops.layout import span, steps
from edgewise.ir.ops.rules import Axes, normalized, pick, replaced, without
from edgewise.ir.record import with_trait
from edgewise.passes.transforms.padding.bucket import (
    Bucket,
    Values,
    alike,
    fit,
    fit_axes,
    positions,
    rule,
)


@rule(ops.constant, ops.transpose, ops.barrier, ops.cumsum, ops.running)
def as_it_is(bucket: Bucket, op: Op, *operands: Value) -> Values:
    """A running total reaches the padding only after all that counts."""
    return op.kind.many(*operands, **bucket.attributes(op))


@rule(*with_trait(Trait.ELEMENTWISE), ops.adamax)
def _elementwise(bucket: Bucket, op: Op, *operands: Value) -> Values:
    arrays = iter(alike([x for x in operands if x.rank]))
    return as_it_is(bucket, op, *(next(arrays) if x.rank else x for x in operands))


@rule(ops.iota)
def _iota(bucket: Bucket, op: Op) -> Value:
    (at,), offset = as_it_is(bucket, op), bucket.offset(op.result.shape[op.attrs["axis"]])
    return at if offset == 0 else at - bucket.size(offset, at.type)


@rule(ops.dim)
def _dim(bucket: Bucket, op: Op) -> Value:
    return bucket.size(op.attrs["size"])


@rule(ops.broadcast)
def _broadcast(bucket: Bucket, op: Op, x: Value) -> Values:
    return as_it_is(bucket, op, fit(x, bucket.shape(pick(op.result.shape, op.attrs["axes"]))))


def take(x: Value, axis: int, index: Value) -> Value:
    """XLA gathers whole slices quickly only if they lie in one piece."""
    if axis == 0:
        return ops.gather(x, index, axes=(0,))
    leading = replaced(x.shape[: axis + 1], axis, index.shape[0])
    counters = (ops.iota(axis=a, shape=leading, dtype=index.dtype) for a in range(axis))
    return ops.gather(x, *counters, ops.spread(index, leading, [axis]), axes=tuple(range(axis + 1)))


def _reversed(bucket: Bucket, x: Value, axis: int, size: Dim) -> Value:
    """A sort is turned round instead, so that `canonicalize` still sees which end is used."""
    if sort := bucket.sort_of(x, axis, size):
        operands = [_reversed(bucket, y, axis, size) for y in sort.operands]
        results = bucket.sort(operands, axis, size, not sort.attrs["descending"])
        return results[sort.results.index(x)]
    at = positions(x.shape[axis])
    return take(x, axis, bucket.size(size - 1, at.type) - at)


@rule(ops.reverse)
def _reverse(bucket: Bucket, op: Op, x: Value) -> Value:
    sizes = {axis: op.result.shape[axis] for axis in normalized(op.axes, x.rank)}
    for axis, size in sizes.items():
        x = _reversed(bucket, x, axis, size) if bucket.varying([size]) else x
    fixed = tuple(axis for axis, size in sizes.items() if not bucket.varying([size]))
    return ops.reverse(x, axes=fixed) if fixed else x


@rule(ops.slice_)
def _slice(bucket: Bucket, op: Op, x: Value) -> Value:
    stride, sizes = steps(op.attrs["step"], x.rank), op.operands[0].shape
    parts = list(zip(sizes, op.attrs["start"], stride, op.result.shape, strict=True))
    # A sort's axis goes first, while x is still its result.
    for axis in sorted(range(x.rank), key=lambda a: not bucket.sort_of(x, a, sizes[a])):
        x = _slice_axis(bucket, x, axis, *parts[axis])
    return x


def _slice_axis(
    bucket: Bucket, x: Value, axis: int, size: Dim, start: Dim, step: int, count: Dim
) -> Value:
    first, bound = (
        bucket.simplified(start - bucket.offset(count) + bucket.offset(size)),
        bucket.bound(count),
    )
    if not bucket.varies(first):
        x = fit_axes(x, {axis: dims.maximum(x.shape[axis], first + span(bound, step))})
        if bound == x.shape[axis]:
            return x
        origin, apart = replaced((0,) * x.rank, axis, first), _apart(x, axis, step)
        return ops.slice_(x, start=origin, step=apart, shape=replaced(x.shape, axis, bound))
    after = size - start - span(count, step)
    if bucket.sort_of(x, axis, size) and not bucket.varying([count, after]):
        x = _slice_axis(bucket, _reversed(bucket, x, axis, size), axis, size, after, step, count)
        return ops.reverse(x, axes=(axis,))
    at = positions(bound)
    return take(x, axis, bucket.size(first, at.type) + at * step)


def _apart(x: Value, axis: int, step: int) -> Axes:
    return replaced((1,) * x.rank, axis, step) if step > 1 else ()


@rule(ops.pad)
def _pad(bucket: Bucket, op: Op, x: Value, filler: Value) -> Value:
    true, shape = op.operands[0].shape, bucket.shape(op.result.shape)
    x, origin = bucket.filled(x, true, None, filler), (0,) * x.rank
    for axis, step in enumerate(steps(op.attrs["step"], x.rank)):
        shift = bucket.offset(op.result.shape[axis]) - bucket.offset(true[axis])
        first, length = (
            bucket.simplified(op.attrs["start"][axis] + shift),
            span(x.shape[axis], step),
        )
        fixed = 0 if bucket.varies(first) else first
        # A start that moves reads the filler from one more place at the end.
        size = dims.maximum(fixed + length + (first != fixed), shape[axis])
        if size != x.shape[axis]:
            start, padded = replaced(origin, axis, fixed), replaced(x.shape, axis, size)
            x = ops.pad(x, filler, start=start, step=_apart(x, axis, step), shape=padded)
        if first != fixed:
            at = positions(shape[axis])
            source = at - bucket.size(first, at.type)
            x = take(x, axis, ops.select(source < 0, ops.size_like(size - 1, at.type), source))
    return x


@rule(ops.concat)
def _concat(bucket: Bucket, op: Op, *operands: Value) -> Value:
    (axis,) = normalized(op.axes, op.result.rank)
    joined = ops.concat(*alike(operands, but=axis), axis=axis)
    sizes = [x.shape[axis] for x in op.operands[:-1]]
    if not bucket.varying(sizes):
        return joined
    at = source = positions(bucket.bound(op.result.shape[axis]))
    end: Dim = 0
    for size in sizes:
        end += size
        if bucket.varying([size]):
            gap = bucket.size(bucket.bound(size) - size, at.type)
            source += ops.select(at < bucket.size(end, at.type), 0, gap)
    return take(joined, axis, source)


@rule(ops.windows)
def _windows(bucket: Bucket, op: Op, x: Value) -> Values:
    axis, shape = op.attrs["axis"], bucket.shape(op.result.shape)
    return as_it_is(bucket, op, fit_axes(x, {axis: shape[axis] + shape[-1] - 1}))


def renumbered(bucket: Bucket, flat: Value, old: Shape, new: Shape) -> Value:
    """The position in C order that an element of shape `old` has at the same index of `new`."""
    if _inner(bucket, old) == _inner(bucket, new):
        return flat
    total = ops.zeros_like(flat)
    for axis in range(len(old) - 1, 0, -1):
        # Floats divide in vectors. A position is below 2**48, so their quotient is never too high.
        wide, size = ops.cast(flat, dtypes.f64), bucket.size(old[axis], flat.type)
        outer = ops.cast(wide / bucket.size(old[axis], wide.type), flat.dtype)
        total += (flat - outer * size) * bucket.size(dims.product(new[axis + 1 :]), flat.type)
        flat = outer
    return total + flat * bucket.size(dims.product(new[1:]), flat.type)


def _inner(bucket: Bucket, shape: Shape) -> list[Dim]:
    return list(map(bucket.simplified, shape[1:]))


def groups(old: Shape, new: Shape) -> list[tuple[Shape, Shape]]:
    """The shortest runs of axes, but for those of size 1, that a reshape turns into each other."""
    return list(_runs(*(without(s, [a for a, n in enumerate(s) if n == 1]) for s in (old, new))))


def _runs(old: Shape, new: Shape) -> Iterator[tuple[Shape, Shape]]:
    """Runs of axes that have the same number of elements before a reshape as after."""
    for i in range(1, len(old)):
        for j in range(1, len(new)):
            if any(
                dims.product(a) == dims.product(b)
                for a, b in [(old[:i], new[:j]), (old[i:], new[j:])]
            ):
                yield old[:i], new[:j]
                yield from _runs(old[i:], new[j:])
                return
    yield old, new


@rule(ops.reshape)
def _reshape(bucket: Bucket, op: Op, x: Value) -> Value:
    """Padding after the first axis of a group lies between the elements, which then move."""
    old, new = (tuple(map(bucket.simplified, y.shape)) for y in (op.operands[0], op.result))
    if 0 in (*x.shape, *bucket.shape(new)):
        return ops.splat(0, x.type.with_shape(bucket.shape(new)))
    runs = groups(old, new)
    x = ops.reshaped(x, [math.prod(bucket.shape(before)) for before, _ in runs])
    for axis, (before, after) in enumerate(runs):
        count = math.prod(bucket.shape(after))
        if bucket.varying([*before[1:], *after[1:]]):
            true = renumbered(bucket, positions(count), bucket.shape(after), after)
            x = take(x, axis, renumbered(bucket, true, before, bucket.shape(before)))
        else:
            x = fit_axes(x, {axis: count})
    return ops.reshaped(x, bucket.shape(new))
