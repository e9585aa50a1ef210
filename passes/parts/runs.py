"""A run of positions that starts where a loop has got to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Dim
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import normalized, replaced
from edgewise.passes.parts.origins import merged, origins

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
