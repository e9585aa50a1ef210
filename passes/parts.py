"""Part of a value along one axis, as the same op on parts of its operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import other_axes, replaced


class Lookup(NamedTuple):
    """Places that are data. `index` is a vector, or has the value's own rank."""

    index: Value
    count: int
    is_shared: bool = True
    """Whether it is a vector, and so the same for all positions along the other axes."""
    flipped: bool = False
    """Whether it counts from the end."""


Places = range | Lookup
Resolve = Callable[[Lookup], Value]
"""Gives a lookup's index where the part is being built."""


class Part(NamedTuple):
    whole: Value
    axis: int
    places: Places

    @property
    def shape(self) -> tuple[int, ...]:
        count = len(self.places) if isinstance(self.places, range) else self.places.count
        return tuple(replaced(self.whole.type.static_shape, self.axis, count))

    @property
    def length(self) -> int:
        return int(self.whole.shape[self.axis])

    def flipped(self) -> Part:
        """The places that these have in the reversed value."""
        if isinstance(self.places, range):
            return self._replace(places=_within(range(self.length)[::-1], self.places))
        return self._replace(places=self.places._replace(flipped=not self.places.flipped))


def _within(outer: range, inner: range) -> range:
    step = outer.step * inner.step
    return range(outer[inner[0]], outer[inner[-1]] + step, step)


class Split(NamedTuple):
    """How a part is made: from parts of some operands, and the whole of the others."""

    operands: Sequence[Part | Value]
    build: Callable[..., Value]


def split(part: Part) -> Split | None:
    """None if the op that makes it does not keep the places along that axis apart."""
    op = part.whole.op
    if op is None or not all(x.type.is_static and x.type.size for x in op.operands):
        return None
    if (number := ops.splat_value(part.whole)) is not None:
        return Split([], lambda: ops.splat(number, part.whole.type.with_shape(part.shape)))
    if op.kind.elementwise:
        return _alike(op, [part._replace(whole=x) for x in op.operands])
    is_shared = isinstance(part.places, range) or part.places.is_shared
    if op.kind is ops.reverse and part.axis in op.axes and (is_shared or len(op.axes) == 1):
        others = tuple(axis for axis in op.axes if axis != part.axis)
        inner = part.flipped()._replace(whole=op.operands[0])
        return Split([inner], lambda x: ops.reverse(x, axes=others) if others else x)
    rule = _RULES.get(op.kind, _along_other_axes)
    return rule(op, part) if is_shared else None


def _alike(op: Op, operands: Sequence[Part | Value]) -> Split:
    return Split(operands, lambda *xs: copy_op(op, xs)[0])


def _resized(op: Op, part: Part, operands: Sequence[Part | Value]) -> Split:
    return Split(operands, lambda *xs: op.kind(*xs, **{**op.attrs, "shape": part.shape}))


def _iota(op: Op, part: Part) -> Split | None:
    return None if op.attrs["axis"] == part.axis else _resized(op, part, [])


def _broadcast(op: Op, part: Part) -> Split:
    (x,), axes = op.operands, op.attrs["axes"]
    is_own = part.axis in axes
    return _resized(op, part, [Part(x, axes.index(part.axis), part.places) if is_own else x])


def _transpose(op: Op, part: Part) -> Split:
    return _alike(op, [Part(op.operands[0], op.attrs["axes"][part.axis], part.places)])


def _reshape(op: Op, part: Part) -> Split | None:
    (x,), before = op.operands, math.prod(part.shape[: part.axis])
    for axis, size in enumerate(shape := x.type.static_shape):
        if (math.prod(shape[:axis]), size) == (before, part.length):
            return _resized(op, part, [Part(x, axis, part.places)])
    return None


def _slice(op: Op, part: Part) -> Split | None:
    (x,), (_, axis, places) = op.operands, part
    start, step = op.attrs["start"], steps(op.attrs["step"], x.rank)
    if isinstance(places, range):
        places = _within(range(start[axis], int(x.shape[axis]), step[axis]), places)
    elif x.shape[axis] != part.length:
        return None
    step = replaced(step, axis, 1)
    attrs = {"start": replaced(start, axis, 0), "step": step if max(step) > 1 else ()}
    return Split([Part(x, axis, places)], lambda x: ops.slice_(x, **attrs, shape=part.shape))


def _gather(op: Op, part: Part) -> Split:
    x, *indices = op.operands
    if part.axis < indices[0].rank:
        return _alike(op, [x, *(part._replace(whole=index) for index in indices)])
    axis = other_axes(op.axes, x.rank)[part.axis - indices[0].rank]
    return _alike(op, [Part(x, axis, part.places), *indices])


def _dot(op: Op, part: Part) -> Split | None:
    origins = [None] * len(op.attrs["left_batch"]) + [
        (side, free)
        for side, name in enumerate(("left", "right"))
        for free in other_axes(op.attrs[name] + op.attrs[f"{name}_batch"], op.operands[side].rank)
    ]
    if (origin := origins[part.axis]) is None:
        return None
    operands: list[Part | Value] = list(op.operands)
    operands[origin[0]] = Part(op.operands[origin[0]], origin[1], part.places)
    return _alike(op, operands)


def _along_other_axes(op: Op, part: Part) -> Split | None:
    """For an op with one operand and one result, which it may have reduced."""
    if Trait.ALONG_AXES not in op.kind.traits or len(op.operands) + len(op.results) > 2:
        return None
    (x,), axis = op.operands, part.axis
    if x.rank > part.whole.rank:
        axis = other_axes(op.axes, x.rank)[axis]
    return None if axis in op.axes else _alike(op, [Part(x, axis, part.places)])


def _running(op: Op, part: Part) -> Split | None:
    """A running total needs all that comes before."""
    if op.attrs["axis"] != part.axis or not isinstance(places := part.places, range):
        return _along_other_axes(op, part)
    before = Part(op.operands[0], part.axis, range(max(places[0], places[-1]) + 1))
    return Split([before], lambda x: in_range(op.kind(x, **op.attrs), part.axis, places))


_RULES = {
    ops.iota: _iota,
    ops.broadcast: _broadcast,
    ops.transpose: _transpose,
    ops.reshape: _reshape,
    ops.slice_: _slice,
    ops.gather: _gather,
    ops.dot: _dot,
    ops.cumsum: _running,
    ops.running: _running,
}


def in_range(x: Value, axis: int, places: range) -> Value:
    first, step = min(places[0], places[-1]), abs(places.step) if len(places) > 1 else 1
    if step == 1:
        x = ops.slice_axis(x, axis, first, len(places))
    else:
        start, apart = replaced((0,) * x.rank, axis, first), replaced((1,) * x.rank, axis, step)
        x = ops.slice_(x, start=start, step=apart, shape=replaced(x.shape, axis, len(places)))
    return ops.reverse(x, axes=(axis,)) if places[0] > places[-1] else x


def index_of(part: Part, resolve: Resolve) -> Value:
    """The places of a lookup, as i64 that count from the front."""
    assert isinstance(part.places, Lookup)
    index = ops.cast(resolve(part.places), dtypes.i64)
    return part.length - 1 - ops.clamped(index, part.length) if part.places.flipped else index


def taken(part: Part, whole: Value, resolve: Resolve) -> Value:
    """The part, read from the whole."""
    if isinstance(part.places, range):
        return in_range(whole, part.axis, part.places)
    index = index_of(part, resolve)
    if part.places.is_shared:
        return ops.moved(ops.gather(whole, index, axes=(part.axis,)), 0, part.axis)
    return ops.take_along(whole, index, part.axis)
