"""IREE cannot reshape, or gather rows, at named sizes. It can gather single elements."""

from collections.abc import Iterable, Sequence

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Shape
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import other_axes, pick
from edgewise.passes.rewriter import Replacement, RuleSet

layout = RuleSet()
gathers = RuleSet(repeat=False)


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


def read(x: Value, indices: Sequence[Value]) -> Value:
    return ops.gather(x, *indices, axes=tuple(range(x.rank)))


def grown(x: Value, axes: Sequence[int], filler: Value | None = None) -> Value:
    """x with one more slice at the end of each axis. IREE stores it, and fuses nothing across."""
    filler = ops.splat(0, x.type.with_shape(())) if filler is None else filler
    shape = tuple(size + (axis in axes) for axis, size in enumerate(x.shape))
    return ops.pad(x, filler, start=(0,) * x.rank, shape=shape)


def is_static(op: Op) -> bool:
    return all(x.type.is_static for x in (*op.operands, *op.results))


@gathers.rule(ops.gather)
def gather_elements(op: Op) -> Replacement:
    """With one index, IREE's gather compiles to the least code, but does not clamp it.

    That needs a flat x. At named sizes there is an index for each axis, and at least two.
    """
    x, *indices = op.operands
    if 0 in x.shape + op.result.shape:
        return ops.zeros_like(op.result)
    if is_static(op):
        indices = element_indices(x, indices, op.attrs["axes"])
        inside = list(map(ops.clamped, indices, x.shape))
        return read(ops.reshaped(x, [x.type.size]), [flat_index(inside, x.shape)])
    if len(indices) == x.rank > 1:
        return None
    indices = element_indices(x, indices, op.attrs["axes"])
    if x.rank == 1:
        x, indices = ops.spread(x, (1, *x.shape), [1]), [ops.zeros_like(indices[0]), *indices]
    return read(x, indices)


@layout.rule(ops.reshape)
def reshape_by_gather(op: Op) -> Replacement:
    (x,), shape = op.operands, op.result.shape
    if is_static(op):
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
    return read(x, indices)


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
    """IREE's own is a strided view, from which it cannot always gather."""
    if not op.result.rank:
        return op.operands[0]
    index = op.result.type.with_dtype(dtypes.i64)
    window = enumerate(zip(op.attrs["start"], steps(op.attrs["step"], index.rank), strict=True))
    return read(
        op.operands[0],
        [positions(index.shape, a) * step + ops.size_like(at, index) for a, (at, step) in window],
    )


@layout.rule(ops.reverse)
def reverse_by_gather(op: Op) -> Replacement:
    """IREE's own fails on unsigned types."""
    (x,) = op.operands
    indices = [positions(x.shape, axis) for axis in range(x.rank)]
    for axis in op.attrs["axes"]:
        indices[axis] = ops.size_like(x.shape[axis] - 1, indices[axis].type) - indices[axis]
    return read(x, indices)


@layout.rule(ops.convert, ops.real, ops.imag, ops.abs_)
def convert_before_broadcasting(op: Op) -> Replacement:
    """IREE would do this itself, but so late that it can mistake the type of a reshape before."""
    spread = op.operands[0].made_by(ops.broadcast)
    if spread is None or not is_static(op):
        return None
    return ops.broadcast(op.kind(spread.operands[0], **op.attrs), **spread.attrs)


@layout.rule(ops.reduce)
def store_before_reducing(op: Op) -> Replacement:
    """IREE cannot always compile a gather that it has fused into a reduction at named sizes.

    One more copy of the identity changes no result.
    """
    arrays, identities = ops.split(op.operands, len(op.results))
    if is_static(op) or not op.attrs["axes"] or not _comes_from_gather(arrays):
        return None
    first = op.attrs["axes"][:1]
    padded = [grown(x, first, identity) for x, identity in zip(arrays, identities, strict=True)]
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
