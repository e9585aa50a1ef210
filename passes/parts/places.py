"""Places that a slice or a gather names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import replaced
from edgewise.passes.parts.origins import merged, origins


class Lookup(NamedTuple):
    """Places that are data. `at` is taken as a vector, or has the value's own rank."""

    at: Value
    size: int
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
        count = len(self.places) if isinstance(self.places, range) else self.places.size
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
        return _by_origins(op, part)
    is_shared = isinstance(part.places, range) or part.places.is_shared
    if op.kind is ops.reverse and part.axis in op.axes and (is_shared or len(op.axes) == 1):
        others = tuple(axis for axis in op.axes if axis != part.axis)
        inner = part.flipped()._replace(whole=op.operands[0])
        return Split([inner], lambda x: ops.reverse(x, axes=others) if others else x)
    return _RULES.get(op.kind, _by_origins)(op, part) if is_shared else None


def _by_origins(op: Op, part: Part) -> Split | None:
    found = origins(op, part.axis) if len(op.results) == 1 else None
    if found is None or op.kind is ops.windows or merged(op, part.axis) > 1:
        return None
    if op.kind is ops.iota and op.attrs["axis"] == part.axis:
        return None
    if op.kind is ops.gather:  # The indices still count from the start of the table.
        found = [None, *found[1:]]
    attrs = {**op.attrs, "shape": part.shape} if "shape" in op.attrs else op.attrs
    pairs = zip(op.operands, found, strict=True)
    operands = [x if axis is None else Part(x, axis, part.places) for x, axis in pairs]
    return Split(operands, lambda *xs: op.kind(*xs, **attrs))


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


def _running(op: Op, part: Part) -> Split | None:
    """A running total needs all that comes before."""
    if op.attrs["axis"] != part.axis or not isinstance(places := part.places, range):
        return _by_origins(op, part)
    before = Part(op.operands[0], part.axis, range(max(places[0], places[-1]) + 1))
    return Split([before], lambda x: in_range(op.kind(x, **op.attrs), part.axis, places))


_RULES = {ops.slice_: _slice, ops.cumsum: _running, ops.running: _running}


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
