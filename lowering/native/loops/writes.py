"""Ops that write part of an array. Each costs what it writes, if the old array is not needed."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Sequence

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dtypes import i64
from edgewise.ir.ops.indexing import COMBINERS
from edgewise.ir.ops.layout import steps
from edgewise.ir.strides import Strided
from edgewise.lowering.native.builder import Register
from edgewise.lowering.native.elementwise import apply
from edgewise.lowering.native.loops.frames import Frame
from edgewise.lowering.native.loops.rules import is_inside, rule
from edgewise.lowering.native.loops.sweeps import Lanes, fill, lanes_for, sweep
from edgewise.lowering.native.loops.tensors import (
    Index,
    Position,
    Stored,
    Tensor,
    only_element,
    uniform,
)


def _fill_window(target: Stored, x: Tensor, start: Sequence[int], step: tuple[int, ...]) -> None:
    strides = tuple(map(operator.mul, target.layout.strides, steps(step, len(start))))
    offset = target.layout.offset + sum(map(operator.mul, start, target.layout.strides))
    fill(dataclasses.replace(target, layout=Strided(x.shape, strides, offset)), x)


@rule(ops.pad)
def _pad(frame: Frame, op: Op) -> Tensor:
    x, filler = (frame[operand] for operand in op.operands)
    target = frame.copy(uniform(only_element(filler), op.result.type.static_shape))
    _fill_window(target, x, op.attrs["start"], op.attrs["step"])
    return target


@rule(ops.concat)
def _concat(frame: Frame, op: Op) -> Tensor:
    target, start = frame.fresh(op.result.type.static_shape, op.result.dtype), 0
    axis, origin = op.attrs["axis"] % op.result.rank, (0,) * op.result.rank
    for x in op.operands:
        _fill_window(target, frame[x], (*origin[:axis], start, *origin[axis + 1 :]), ())
        start += frame[x].shape[axis]
    return target


def overlay(frame: Frame, x: Value, pad: Op) -> Tensor:
    target = frame.take(x, pad.operands[:1], in_any_order=True)
    _fill_window(target, frame[pad.operands[0]], pad.attrs["start"], pad.attrs["step"])
    return target


@rule(ops.scatter)
def _scatter(frame: Frame, op: Op) -> Tensor:
    code, axes, join = frame.code, op.axes, COMBINERS[op.attrs["combine"]]
    target = frame.take(op.operands[0], op.operands[1:], in_any_order=True)
    updates, *indices = (frame[x] for x in op.operands[1:])
    shape, rank = updates.shape, len(indices[0].shape)

    def located(places: Sequence[Register], rest: Index) -> tuple[Register, list[Position]]:
        sizes = (target.shape[axis] for axis in axes)
        inside = functools.reduce(operator.and_, map(is_inside, places, sizes))
        given, others = dict(zip(axes, places, strict=True)), iter(rest)
        return inside, [
            Position(given[axis].cast(i64)) if axis in given else next(others)
            for axis in range(len(target.shape))
        ]

    def put(index: Index, width: int, x: Register) -> None:
        new = apply(join, *code.alike(target.read(index, width), x)) if join else x
        target.write(index, width, new)

    if rank < len(shape):
        window = range(rank, len(shape))
        lanes = _without_overlap(lanes_for([updates], window), shape, join is not None)
        for outer in sweep(code, shape, Lanes(), range(rank)):
            inside, first = located([x.read(outer[:rank], 1) for x in indices], outer[rank:])
            with code.usually(inside):
                for index in sweep(code, shape, lanes, window):
                    rest = iter(index[rank:])
                    at = [first[a] if a in axes else next(rest) for a in range(len(first))]
                    put(at, lanes.width, updates.read([*outer[:rank], *index[rank:]], lanes.width))
        return target

    is_run = rank and not join and target.gaps[axes[-1]] == 0
    lanes = lanes_for([updates, *indices], [rank - 1]) if is_run else Lanes()
    for index in sweep(code, shape, lanes):
        places = [x.read(index, lanes.width).spread(lanes.width) for x in indices]
        (inside, at), x = located(places, []), updates.read(index, lanes.width)
        if lanes.width == 1:
            with code.usually(inside):
                put(at, 1, x)
            continue
        offsets = target.offset(at).lanes(code, lanes.width)
        with code.either(inside.all() & target.are_neighbours(offsets)) as (together, apart):
            with together:
                code.store_to(target.slot.at(offsets.lane(0)), x.spread(lanes.width))
            with apart, code.loop(0, lanes.width) as n, code.usually(inside.lane(n)):
                code.store_to(target.slot.at(offsets.lane(n)), x.lane(n))
    return target


def _without_overlap(lanes: Lanes, shape: Sequence[int], is_needed: bool) -> Lanes:
    """What is added must be added once."""
    if not is_needed or lanes.width == 1:
        return lanes
    width = min(lanes.width, shape[lanes.axis] & -shape[lanes.axis])
    return Lanes(lanes.axis, width) if width > 1 else Lanes()
