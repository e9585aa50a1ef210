"""Reductions, products of matrices and running totals."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.ir.formulas import Formula
from edgewise.ir.ops.rules import normalized, other_axes, pick
from edgewise.lowering.native.accumulator import Accumulator
from edgewise.lowering.native.builder import Code, Register
from edgewise.lowering.native.elementwise import converted, evaluate, widened
from edgewise.lowering.native.loops.frames import Frame
from edgewise.lowering.native.loops.rules import rule, spread
from edgewise.lowering.native.loops.sweeps import Lanes, lanes_for, starts, sweep
from edgewise.lowering.native.loops.tensors import Index, Number, Tensor, mapped, only_element

Totals = Sequence[Register]
_UNROLLED = 4
_IN_TURN = 32
"""More floats than this are added in blocks, so that the error grows as slowly as NumPy's."""


class Fold(NamedTuple):
    terms: Sequence[Tensor]
    nothing: Totals
    join: Callable[[Totals, Totals], Totals]
    rounds: bool = False

    def over(self, code: Code, axes: Sequence[int], index: Index, lanes: Lanes) -> Totals:
        """The terms along these axes, joined in each lane."""
        if not axes:
            return [x.read(index, lanes.width).spread(lanes.width) for x in self.terms]
        axis, *inner = axes
        size, width = self.terms[0].shape[axis], lanes.along(axis)
        whole = size - size % width

        def term(start: Number) -> Totals:
            at = [*index[:axis], lanes.position(axis, start), *index[axis + 1 :]]
            return self.over(code, inner, at, lanes)

        def total(places: Iterable[Number], part: Callable[[Number], Totals]) -> Totals:
            totals = [code.variable(x.spread(lanes.width)) for x in self.nothing]
            for start in places:
                found = part(start)
                for x, new in zip(totals, self.join([x.get() for x in totals], found), strict=True):
                    x.set(new)
            return [x.get() for x in totals]

        if self.rounds and whole > _IN_TURN * width:
            block = width * max(_IN_TURN, math.isqrt(whole // width))

            def in_block(first: Number) -> Totals:
                end = (code.alike(first)[0] + block).min(whole)
                return total(_counting(code, first, end, width), term)

            found = total(_counting(code, 0, whole, block), in_block)
        else:
            unrolled = not inner and whole <= _UNROLLED * width
            found = total(starts(code, whole, width, unrolled), term)
        if whole == size:
            return found
        is_new = code.iota(width) >= width - (size - whole)
        return list(map(is_new.select, self.join(found, term(size - width)), found))

    def across(self, totals: Totals) -> Totals:
        while totals[0].width > 2:
            totals = self.join([x.half(0) for x in totals], [x.half(1) for x in totals])
        return self.join([x.lane(0) for x in totals], [x.lane(1) for x in totals])

    def results(self, frame: Frame, op: Op, axes: Sequence[int]) -> list[Tensor]:
        shape = self.terms[0].shape
        kept, lanes = other_axes(axes, len(shape)), lanes_for(self.terms, folded=axes)
        targets = [frame.fresh(x.type.static_shape, x.dtype) for x in op.results]
        for index in sweep(frame.code, shape, lanes, kept):
            totals = self.over(frame.code, axes, index, lanes)
            totals = self.across(totals) if lanes.axis in axes else totals
            for target, x in zip(targets, totals, strict=True):
                x = x if x.dtype == target.dtype else converted(x, target.dtype)
                target.write([index[axis] for axis in kept], x.width, x)
        return list(targets)


def _counting(code: Code, start: Number, stop: Number, step: int) -> Iterable[Register]:
    with code.loop(start, stop, step) as i:
        yield i


@rule(ops.reduce)
def _reduce(frame: Frame, op: Op) -> list[Tensor]:
    arrays, initial = ops.split([frame[x] for x in op.operands], len(op.results))
    combiner = op.attrs["combiner"]
    formula = Formula(combiner.results)

    def join(a: Totals, b: Totals) -> Totals:
        given = dict(zip(combiner.params, [*a, *b], strict=True))
        return evaluate(frame.code, formula, given, a[0].width)

    fold = Fold(arrays, list(map(only_element, initial)), join)
    return fold.results(frame, op, normalized(op.axes, len(arrays[0].shape)))


def _summed(frame: Frame, op: Op, terms: Tensor, axes: Sequence[int]) -> list[Tensor]:
    zero, rounds = frame.code.constant(0, terms.dtype), terms.dtype in dtypes.FLOAT
    return Fold([terms], [zero], lambda a, b: [a[0] + b[0]], rounds).results(frame, op, axes)


@rule(ops.sum_)
def _sum(frame: Frame, op: Op) -> list[Tensor]:
    x, adding = frame[op.operands[0]], Accumulator("add", op.result.dtype)
    terms = x if x.dtype == adding.type else mapped(adding.enter, [x], adding.type)
    return _summed(frame, op, terms, normalized(op.axes, len(x.shape)))


@rule(ops.dot)
def _dot(frame: Frame, op: Op) -> list[Tensor]:
    """A sum over the result's axes followed by the summed ones."""
    rank, summed = op.result.rank, pick(op.operands[0].type.static_shape, op.attrs["left"])
    shape = op.result.type.static_shape + summed
    factors, first_free = [], len(op.attrs["left_batch"])
    for x, side in zip(op.operands, ("left", "right"), strict=True):
        batch, own = op.attrs[f"{side}_batch"], op.attrs[side]
        free = other_axes(batch + own, x.rank)
        places = {a: i for i, a in enumerate(batch)} | {a: i for i, a in enumerate(own, rank)}
        places |= {a: i for i, a in enumerate(free, first_free)}
        first_free += len(free)
        factor = frame.repeatable(x) if x.type.size < math.prod(shape) else frame[x]
        factors.append(spread(factor, shape, [places[a] for a in range(x.rank)]))
    wide = dtypes.widened(op.result.dtype)
    products = mapped(lambda *pair: operator.mul(*map(widened, pair)), factors, wide)
    return _summed(frame, op, products, range(rank, len(shape)))


@rule(ops.cumsum, ops.running)
def _running(frame: Frame, op: Op) -> Tensor:
    x, axis, code = frame[op.operands[0]], op.attrs["axis"], frame.code
    accumulator = Accumulator(op.attrs.get("combine", "add"), x.dtype)
    target, others = frame.fresh(x.shape, x.dtype), other_axes([axis], len(x.shape))
    lanes = lanes_for([x, target], others)
    for index in sweep(code, x.shape, lanes, others):
        total = code.variable(accumulator.nothing(code, lanes.width))
        for start in starts(code, x.shape[axis], 1, x.size <= _UNROLLED):
            at = [*index[:axis], lanes.position(axis, start), *index[axis + 1 :]]
            term = accumulator.enter(x.read(at, lanes.width).spread(lanes.width))
            total.set(accumulator.join(total.get(), term))
            target.write(at, lanes.width, accumulator.leave(total.get()))
    return target
