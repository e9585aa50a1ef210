"""IREE builds a scatter, a pad and a concatenation by writing in place, and can miss a copy.

It takes a buffer with one use to be free, even where that use is in a loop and the buffer is from
outside. And it merges equal computations after it has given each writer its own. So a scatter gets
a buffer that nothing else can have, and the other two become gathers, which write nothing.
"""

import itertools
from collections.abc import Iterable, Sequence

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.ops.indexing import COMBINERS
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import replaced
from edgewise.ir.types import TensorType
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.targets.iree.layout import (
    element_indices,
    flat_index,
    grown,
    is_static,
    positions,
    read,
)

_as_gathers = RuleSet(repeat=False)
_in_loops = RuleSet(repeat=False)

_MOST_PARTS = 4
"""In one step of a concatenation, since a kernel takes only so many buffers and sizes."""


def write_safely(function: Function) -> Function:
    scatters, numbers = RuleSet(repeat=False), itertools.count()

    @scatters.rule(ops.scatter)
    def scatter_privately(op: Op) -> Replacement:
        return _scatter_elements(op, next(numbers)) if op.operands[2].rank else _select_slice(op)

    return _as_gathers(scatters(function))


def _select_slice(op: Op) -> Value:
    x, updates, *indices = op.operands
    axes, join = op.attrs["axes"], COMBINERS[op.attrs["combine"]]
    named = ops.splat(True, x.type.with_dtype(dtypes.bool_))
    for axis, index in zip(axes, indices, strict=True):
        wanted = ops.spread(ops.cast(index, dtypes.i64), x.shape)
        named = named & ops.eq(positions(x.shape, axis), wanted)
    updates = ops.unreduce(updates, x.shape, axes)
    return ops.select(named, join(x, updates) if join else updates, x)


def _scatter_elements(op: Op, number: int) -> Value:
    """IREE writes an update that is out of range, so those go to a spare element at the end.

    Nothing reads the spare. It starts as this scatter's number, behind a barrier, so the buffer
    equals no other and is made anew wherever the scatter runs.
    """
    x, updates, *indices = op.operands
    size, indices = x.type.size, element_indices(x, indices, op.attrs["axes"])
    flat = flat_index(indices, x.shape)
    flat = ops.select(ops.in_range(indices, x.shape), flat, ops.size_like(size, flat.type))
    updates, flat = (ops.reshaped(y, [y.type.size]) for y in (updates, ops.cast(flat, dtypes.i32)))
    spare = ops.cast(ops.barrier(ops.splat(number, TensorType((), dtypes.i32))), x.dtype)
    own = ops.pad(ops.reshaped(x, [size]), spare, start=(0,), shape=(size + 1,))
    result = ops.scatter(own, updates, flat, axes=(0,), combine=op.attrs["combine"])
    return ops.reshaped(ops.slice_axis(result, 0, 0, size), x.shape)


def _read_or_anything(x: Value, indices: list[Value], axes: Iterable[int]) -> Value:
    """x at the indices, though these axes may be empty. Only a gather reads the padded copy."""
    if (number := ops.splat_value(x)) is not None or 0 in x.shape:
        return ops.splat(0 if number is None else number, indices[0].type.with_dtype(x.dtype))
    unsure = [axis for axis in axes if not dims.at_least(x.shape[axis], 1)]
    return read(grown(x, unsure) if unsure else x, indices)


@_as_gathers.rule(ops.pad)
def pad_by_gather(op: Op) -> Replacement:
    """IREE also cannot pad at named sizes."""
    (x, filler), shape = op.operands, op.result.shape
    if not shape:
        return x
    index = op.result.type.with_dtype(dtypes.i64)
    inside, indices = ops.splat(True, index.with_dtype(dtypes.bool_)), []
    for axis, step in enumerate(steps(op.attrs["step"], x.rank)):
        offset = positions(shape, axis) - ops.size_like(op.attrs["start"][axis], index)
        indices.append(offset if step == 1 else offset / step)
        inside = inside if step == 1 else inside & ops.eq(ops.rem(offset, step), 0)
    inside = inside & ops.in_range(indices, x.shape)
    found = _read_or_anything(x, indices, range(x.rank))
    return ops.select(inside, found, ops.spread(filler, shape))


@_in_loops.rule(ops.concat)
def concat_by_gather(op: Op) -> Replacement:
    return _joined(op.operands, op.attrs["axis"])


def _joined(parts: Sequence[Value], axis: int) -> Value:
    while len(parts) > _MOST_PARTS:
        parts = [
            _joined(parts[i : i + _MOST_PARTS], axis) for i in range(0, len(parts), _MOST_PARTS)
        ]
    shape = replaced(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    indices = [positions(shape, a) for a in range(len(shape))]
    here, result = indices[axis], _read_or_anything(parts[0], indices, [axis])
    start = parts[0].shape[axis]
    for part in parts[1:]:
        indices[axis] = here - ops.size_like(start, here.type)
        result = ops.select(indices[axis] >= 0, _read_or_anything(part, indices, [axis]), result)
        start += part.shape[axis]
    return result


@_as_gathers.rule(ops.concat)
def concat_at_named_sizes(op: Op) -> Replacement:
    """IREE cannot always compile those. A static one that runs once is safe."""
    return None if is_static(op) else concat_by_gather(op)


@_as_gathers.rule(ops.while_)
def concat_in_loop(op: Op) -> Replacement:
    regions = {name: _in_loops(region) for name, region in op.regions.items()}
    return ops.while_.many(*op.operands, **{**op.attrs, **regions})
