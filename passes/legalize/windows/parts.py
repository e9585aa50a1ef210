"""Computes some positions along one axis of a value, from as little as they need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.dims import Dim
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import normalized, other_axes, replaced

Origins = Sequence[int | None]

_DEEPEST = 100


class Run(NamedTuple):
    """Positions along an axis. Those beyond its ends give elements that mean nothing."""

    start: Value
    length: Dim
    step: int = 1

    @property
    def span(self) -> Dim:
        return (self.length - 1) * self.step + 1

    def positions(self, shape: Sequence[Dim], axis: int) -> Value:
        counted = ops.iota(axis=axis, shape=tuple(shape), dtype=dtypes.i64)
        return counted * self.step + ops.spread(self.start, shape)


def origins(op: Op, axis: int) -> Origins | None:
    """For each operand, the axis that this one of the results comes from, or None for all of it.

    None in place of them all, if a part of the results needs more than parts of the operands.
    """
    kind, attrs = op.kind, op.attrs
    if kind.elementwise or kind in (ops.iota, ops.slice_, ops.reverse):
        return [axis] * len(op.operands)
    if Trait.ALONG_AXES in kind.traits:
        rank = op.operands[0].rank
        kept = other_axes(op.axes, rank)
        origin = axis if op.results[0].rank == rank else kept[axis]
        return [origin if x.rank else None for x in op.operands] if origin in kept else None
    if kind is ops.windows:
        return [attrs["axis"] if axis == op.result.rank - 1 else axis]
    if kind is ops.transpose:
        return [attrs["axes"][axis]]
    if kind is ops.broadcast:
        return [attrs["axes"].index(axis) if axis in attrs["axes"] else None]
    if kind is ops.pad:
        return [axis, None] if op.operands[0].shape[axis] == op.result.shape[axis] else None
    by_kind = {ops.reshape: _of_reshape, ops.dot: _of_dot, ops.gather: _of_gather}.get(kind)
    return by_kind(op, axis) if by_kind else None


def _of_reshape(op: Op, axis: int) -> Origins | None:
    """The axis must be one of the operand's, or that one merged with some that follow it."""
    (x,), shape = op.operands, op.result.shape
    for origin, size in enumerate(x.shape):
        if size != 1 and dims.product(x.shape[:origin]) == dims.product(shape[:axis]):
            is_merged = x.type.is_static and size and shape[axis] % size == 0
            return [origin] if is_merged or size == shape[axis] else None
    return None


def merged(op: Op, axis: int) -> int:
    """How many positions along an axis an op computes together. A reshape may take many."""
    if op.kind is not ops.reshape:
        return 1
    (origin,) = _of_reshape(op, axis) or ()
    assert origin is not None
    before, after = op.operands[0].shape[origin], op.result.shape[axis]
    return 1 if before == after else int(after // before)


def _of_dot(op: Op, axis: int) -> Origins:
    attrs, (a, b) = op.attrs, op.operands
    return [
        *zip(attrs["left_batch"], attrs["right_batch"], strict=True),
        *((free, None) for free in other_axes(attrs["left_batch"] + attrs["left"], a.rank)),
        *((None, free) for free in other_axes(attrs["right_batch"] + attrs["right"], b.rank)),
    ][axis]


def _of_gather(op: Op, axis: int) -> Origins | None:
    """As in `take_along_axis`, an index may say that each position reads only its own."""
    table, *indices = op.operands
    if axis >= indices[0].rank:
        return None
    own = (
        read
        for read, index in zip(op.axes, indices, strict=True)
        if (iota := index.made_by(ops.iota)) and iota.attrs["axis"] == axis
        if table.shape[read] == index.shape[axis]
    )
    return [next(own, None), *[axis] * len(indices)]


def _stepped(x: Value, axis: int, run: Run) -> Value:
    """The positions of a run, from all those that it spans."""
    if run.step == 1:
        return x
    step, shape = replaced((1,) * x.rank, axis, run.step), replaced(x.shape, axis, run.length)
    return ops.slice_(x, start=(0,) * x.rank, step=step, shape=shape)


class Parts:
    """Builds each part once. Of a value for which `maker` gives no op, it reads the part."""

    def __init__(self, maker: Callable[[Value], Op | None]) -> None:
        self._maker = maker
        self._built: dict[tuple[Op, int, Run], Sequence[Value]] = {}
        self._starts: dict[tuple[Value, int, Dim], Value] = {}

    def of(self, x: Value, axis: int, run: Run, depth: int = _DEEPEST) -> Value:
        if (number := ops.splat_value(x)) is not None:
            return ops.splat(number, x.type.with_shape(replaced(x.shape, axis, run.length)))
        if not depth or not (op := self._maker(x)) or origins(op, axis) is None:
            return ops.moved(ops.gather(x, run.positions([run.length], 0), axes=(axis,)), 0, axis)
        if (key := (op, axis, run)) not in self._built:
            self._built[key] = self.results(op, axis, run, depth - 1)
        return self._built[key][op.results.index(x)]

    def results(self, op: Op, axis: int, run: Run, depth: int = _DEEPEST) -> Sequence[Value]:
        """That part of each result of an op that has `origins`."""
        kind, attrs, found = op.kind, dict(op.attrs), origins(op, axis)
        assert found is not None
        shape = replaced(op.results[0].shape, axis, run.length)
        if "shape" in attrs:
            attrs["shape"] = shape

        def operands(wanted: Run) -> list[Value]:
            pairs = zip(op.operands, found, strict=True)
            return [x if a is None else self.of(x, a, wanted, depth) for x, a in pairs]

        if kind is ops.iota and attrs["axis"] == axis:
            return [ops.cast(run.positions(shape, axis), attrs["dtype"])]
        if kind is ops.windows and found[0] == attrs["axis"]:
            is_within = axis != attrs["axis"]
            overlap = op.result.shape[attrs["axis"] if is_within else -1] - 1
            attrs["width"] = run.span if is_within else attrs["width"]
            view = ops.windows(*operands(Run(run.start, run.span + overlap)), **attrs)
            return [_stepped(view, axis, run)]
        if (each := merged(op, axis)) > 1:
            first, count = run.start / each, (run.span + each - 2) // each + 1
            attrs["shape"] = replaced(shape, axis, count * each)
            rows = ops.reshape(*operands(Run(first, count)), **attrs)
            return [self.of(rows, axis, run._replace(start=run.start - first * each), 0)]
        if kind is ops.slice_:
            step = steps(attrs["step"], len(shape))
            start = self._at(run, step[axis], attrs["start"][axis])
            run = Run(start, run.length, run.step * step[axis])
            attrs.update(start=replaced(attrs["start"], axis, 0), step=replaced(step, axis, 1))
        elif kind is ops.reverse and axis in normalized(op.axes, len(shape)):
            run = run._replace(start=self._at(run, -1, op.result.shape[axis] - run.span))
        given = operands(run)
        if kind is ops.gather and found[0] in op.axes:
            own = 1 + op.axes.index(found[0])
            given[own] = ops.iota(axis=axis, shape=given[own].shape, dtype=given[own].dtype)
        return kind.many(*given, **attrs)

    def _at(self, run: Run, factor: int, offset: Dim) -> Value:
        """Another start. It is one value for all who ask, so that they share their parts."""
        if (key := (run.start, factor, offset)) not in self._starts:
            moved = run.start * factor + ops.size_like(offset, run.start.type)
            self._starts[key] = run.start if (factor, offset) == (1, 0) else moved
        return self._starts[key]
