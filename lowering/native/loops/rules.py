"""The table of what each op becomes in a loop kernel, and the rules that write no loop."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

from edgewise.ir import ops
from edgewise.ir.core import Op, Trait
from edgewise.ir.dtypes import i64, u64
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import inverse, normalized, other_axes, pick
from edgewise.ir.record import OpDef, registrar, with_trait
from edgewise.ir.strides import Strided, dense_strides
from edgewise.lowering.native.builder import Register
from edgewise.lowering.native.elementwise import emit
from edgewise.lowering.native.loops.frames import Frame
from edgewise.lowering.native.loops.tensors import (
    Computed,
    Index,
    Position,
    Stored,
    Tensor,
    combined,
    mapped,
    only_element,
    uniform,
)

RULES: dict[OpDef, Callable[[Frame, Op], Tensor | Sequence[Tensor]]] = {}
rule = registrar(RULES)


@rule(*with_trait(Trait.ELEMENTWISE))
def _elementwise(frame: Frame, op: Op) -> Tensor:
    operands = [frame[x] for x in op.operands]
    found = mapped(lambda *registers: emit(op, registers), operands, op.result.dtype)
    if not all(isinstance(x, Computed) and x.is_uniform for x in operands):
        return found
    return uniform(only_element(found), found.shape)


@rule(ops.constant)
def _constant(frame: Frame, op: Op) -> Tensor:
    value, shape = op.attrs["value"], op.result.type.static_shape
    if value.ndim:
        return Stored.filling(frame.storage.constant(value), shape)
    return uniform(frame.code.constant(value, value.dtype), shape)


@rule(ops.iota)
def _iota(frame: Frame, op: Op) -> Tensor:
    def read(index: Index, width: int) -> Register:
        return index[op.attrs["axis"]].lanes(frame.code, width).cast(op.result.dtype)

    return Computed(op.result.type.static_shape, op.result.dtype, read, (0,) * op.result.rank)


def reindexed(
    x: Tensor, shape: tuple[int, ...], source: Callable[[Index], Index], gaps: Sequence[int]
) -> Computed:
    """`source` tells where in x each element comes from."""
    if isinstance(x, Computed) and x.is_uniform:
        return uniform(only_element(x), shape)
    return Computed(
        shape, x.dtype, lambda i, width: x.read(source(i), width), tuple(gaps), x.slots, x.cost
    )


def spread(x: Tensor, shape: tuple[int, ...], axes: Sequence[int]) -> Computed:
    """`axes`, in any order, says where x's own go."""
    gaps = dict(zip(axes, x.gaps, strict=True))
    each = [gaps.get(axis, 0) for axis in range(len(shape))]
    return reindexed(x, shape, lambda index: [index[axis] for axis in axes], each)


@rule(*with_trait(Trait.MOVES))
def _view(frame: Frame, op: Op) -> Tensor:
    (source,), shape = op.operands, op.result.type.static_shape
    x = frame.repeatable(source) if op.kind in (ops.broadcast, ops.windows) else frame[source]
    if isinstance(x, Stored) and (layout := x.layout.through([op])):
        return dataclasses.replace(x, layout=layout)
    if op.kind is ops.reshape:
        return _reshaped(frame, op)
    if op.kind in (ops.broadcast, ops.transpose):
        axes = op.attrs["axes"]
        return spread(x, shape, axes if op.kind is ops.broadcast else inverse(axes))
    if op.kind is ops.windows:
        axis = op.attrs["axis"]

        def slid(index: Index) -> Index:
            both = combined([(index[axis], 1), (index[-1], 1)])
            return [*index[:axis], both, *index[axis + 1 : -1]]

        return reindexed(x, shape, slid, (*x.gaps, x.gaps[axis]))
    if op.kind is ops.reverse:
        axes = normalized(op.axes, len(shape))
        start = [size - 1 if axis in axes else 0 for axis, size in enumerate(shape)]
        step = tuple(-1 if axis in axes else 1 for axis in range(len(shape)))
    else:
        start, step = op.attrs["start"], steps(op.attrs["step"], len(shape))

    def stepped(index: Index) -> Index:
        return [combined([(i, n)], first) for i, n, first in zip(index, step, start, strict=True)]

    gaps = [gap if abs(n) == 1 else len(x.slots) for gap, n in zip(x.gaps, step, strict=True)]
    return reindexed(x, shape, stepped, gaps)


def _reshaped(frame: Frame, op: Op) -> Tensor:
    x, shape = frame[op.operands[0]], op.result.type.static_shape
    old, new = ([axis for axis, size in enumerate(s) if size > 1] for s in (x.shape, shape))
    if pick(x.shape, old) == pick(shape, new):
        return spread(_at(x, dict.fromkeys(other_axes(old, len(x.shape)), 0)), shape, new)
    if x.cost:
        return Stored.filling(frame.store(op.operands[0]).slot, shape)

    def read(index: Index, width: int) -> Register:  # A copy could cost more than all its reads.
        flat = combined(zip(index, dense_strides(shape), strict=True)).lanes(frame.code, width)
        parts = zip(dense_strides(x.shape), x.shape, strict=True)
        return x.read([Position(flat // stride % size) for stride, size in parts], width)

    return Computed(shape, x.dtype, read, (len(x.slots),) * len(shape), x.slots)


def _at(x: Tensor, places: Mapping[int, int | Register]) -> Tensor:
    """x without these axes."""
    rank = len(x.shape)
    kept = other_axes(places, rank)
    shape = tuple(x.shape[axis] for axis in kept)
    if isinstance(x, Stored):
        first = x.offset([Position(places.get(axis, 0)) for axis in range(rank)]).start
        return Stored(x.slot, Strided(shape, pick(x.layout.strides, kept)), first)

    def source(index: Index) -> Index:
        rest = iter(index)
        return [Position(places[axis]) if axis in places else next(rest) for axis in range(rank)]

    return reindexed(x, shape, source, pick(x.gaps, kept))


def is_inside(index: Register, size: int) -> Register:
    return index.cast(i64).bitcast(u64) < size


def _clamped(index: Register, size: int) -> Register:
    """A branch, unlike a select, adds nothing to the time from an index to its element."""
    index, code = index.cast(i64), index.code
    if index.width > 1:
        return index.max(0).min(size - 1)
    found = code.variable(index)
    with code.rarely(~is_inside(index, size)):
        found.set((index < 0).select(0, size - 1))
    return found.get()


@rule(ops.gather)
def _gather(frame: Frame, op: Op) -> Tensor:
    source, shape, axes = op.operands[0], op.result.type.static_shape, op.axes
    rank, sizes = op.operands[1].rank, pick(source.type.static_shape, axes)
    x = frame.repeatable(source) if op.result.type.size > source.type.size else frame[source]
    indices = [frame[index] for index in op.operands[1:]]
    if indices[0].size == 1:
        places = map(_clamped, map(only_element, indices), sizes)
        part = _at(x, dict(zip(axes, places, strict=True)))
        if isinstance(part, Stored):
            layout = Strided(shape, (0,) * rank + part.layout.strides)
            return dataclasses.replace(part, layout=layout)
        return spread(part, shape, range(rank, len(shape)))

    def read(index: Index, width: int) -> Register:
        found, rest = (each.read(index[:rank], width) for each in indices), iter(index[rank:])
        places = dict(zip(axes, map(Position, map(_clamped, found, sizes)), strict=True))
        return x.read([places.get(axis) or next(rest) for axis in range(len(x.shape))], width)

    gaps = (1,) * rank + pick(x.gaps, other_axes(axes, len(x.shape)))
    slots = functools.reduce(frozenset.union, (each.slots for each in indices), x.slots)
    return Computed(shape, x.dtype, read, gaps, slots, sum(y.cost + 2 for y in (x, *indices)))
