"""Interval analysis: bounds on every element of a value, whatever the arguments are.

Sizes must be numbers, and calls inlined. A float may be NaN besides. A complex has no bounds.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.dims import Dim
from edgewise.ir.dtypes import DType
from edgewise.ir.ops.rules import pick
from edgewise.ir.record import OpDef, registrar, with_trait


class Range(NamedTuple):
    low: Any
    high: Any

    def __or__(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high))

    def within(self, other: Range) -> bool:
        return other.low <= self.low and self.high <= other.high

    @property
    def magnitude(self) -> Any:
        return max(-self.low, self.high)


ZERO, _ALL = Range(0, 0), Range(-math.inf, math.inf)
_ROUNDING = 2.0**-7  # More than any float type's.


def range_of(dtype: DType) -> Range:
    return _ALL if dtype in dtypes.INEXACT else Range(*map(int, dtypes.limits(dtype)))


def result_ranges(function: Function, params: Sequence[Range] | None = None) -> list[Range]:
    found = _follow(function, params or [range_of(x.dtype) for x in function.params])
    return [found[x] for x in function.results]


def _follow(function: Function, params: Sequence[Range]) -> dict[Value, Range]:
    found = dict(zip(function.params, params, strict=True))
    for op in function.ops:
        rule = _RULES.get(op.kind)
        ranges = rule(op, *(found[x] for x in op.operands)) if rule else _ALL
        each = [ranges] * len(op.results) if isinstance(ranges, Range) else ranges
        found.update((x, _held(r, x.dtype)) for x, r in zip(op.results, each, strict=True))
    return found


def _held(exact: Range, dtype: DType) -> Range:
    """What is left of it after wrapping around or rounding."""
    if dtype not in dtypes.FLOAT:
        return (
            exact
            if dtype not in dtypes.COMPLEX and exact.within(range_of(dtype))
            else range_of(dtype)
        )
    low, high = (
        end + sign * abs(end) * _ROUNDING for end, sign in zip(exact, (-1, 1), strict=True)
    )
    most = float(dtypes.finfo(dtype).max)
    return Range(low if abs(low) <= most else -math.inf, high if abs(high) <= most else math.inf)


def _corners(fn: Callable[..., Any], *ranges: Range) -> Range:
    """For a function that rises or falls with each operand."""
    ends = list(itertools.starmap(fn, itertools.product(*ranges)))
    return _ALL if any(end != end for end in ends) else Range(min(ends), max(ends))


def _summed(start: Range, term: Range, count: Dim) -> Range:
    """`start` plus up to `count` integer terms."""
    return _corners(lambda a, b, n: a + b * n, start, term, Range(0, count))


def _count(x: Value, axes: Sequence[int]) -> Any:
    return dims.product(pick(x.shape, axes))


# Ops without regions

_RULES: dict[OpDef, Callable[..., Range | Sequence[Range]]] = {}
_rule = registrar(_RULES)


_MONOTONIC: Mapping[OpDef, Callable[..., Any]] = {
    ops.neg: operator.neg,
    ops.add: operator.add,
    ops.sub: operator.sub,
    ops.mul: operator.mul,
    ops.maximum: max,
    ops.minimum: min,
    ops.clip: lambda x, low, high: min(max(x, low), high),
    ops.relu: lambda x: max(x, 0),
    ops.relu6: lambda x: min(max(x, 0), 6),
}
_rule(*_MONOTONIC)(lambda op, *xs: _corners(_MONOTONIC[op.kind], *xs))
_rule(*with_trait(Trait.MOVES), ops.stop_gradient, ops.with_slope)(lambda op, x, *_: x)
_rule(ops.running)(lambda op, x: _ALL if op.attrs["combine"] == "mul" else x)
_rule(ops.barrier, ops.sort)(lambda op, *xs: xs)
_rule(ops.concat, ops.pad)(lambda op, *xs: functools.reduce(operator.or_, xs))
_rule(ops.gather)(lambda op, x, *_: x | ZERO)
_rule(ops.select)(lambda op, pred, a, b: a | b)
_rule(ops.abs_)(lambda op, x: Range(0, x.magnitude))
_rule(ops.sign, ops.tanh)(lambda op, x: Range(-1, 1) if op.result.dtype in dtypes.ORDERED else _ALL)
_rule(ops.floor, ops.ceil, ops.round_)(lambda op, x: Range(x.low - 1, x.high + 1))
_rule(ops.iota)(lambda op: Range(0, max(op.result.shape[op.attrs["axis"]] - 1, 0)))
_rule(ops.search)(lambda op, *_: Range(0, op.operands[0].shape[0]))
_rule(ops.dim)(lambda op: Range(op.attrs["size"], op.attrs["size"]))


@_rule(ops.constant)
def _(op: Op) -> Range:
    held = op.attrs["value"]
    if held.dtype in dtypes.COMPLEX or (held.ndim and held.dtype in dtypes.FLOAT) or not held.size:
        return _ALL
    number = float if held.dtype in dtypes.FLOAT else int
    return _corners(number, Range(held.min(), held.max()))


@_rule(ops.convert)
def _(op: Op, x: Range) -> Range:
    if op.result.dtype == dtypes.bool_ or x.magnitude == math.inf:
        return _ALL
    if op.operands[0].dtype in dtypes.FLOAT and op.result.dtype in dtypes.INTEGER:
        return _corners(int, x) | ZERO  # For NaN.
    return x


@_rule(ops.div)
def _(op: Op, a: Range, b: Range) -> Range:
    if op.result.dtype not in dtypes.INTEGER:
        return _corners(operator.truediv, a, b) if b.low >= 2.0**-14 else _ALL
    if b.low < 0:
        return Range(-a.magnitude, a.magnitude)
    return _corners(lambda x: x // max(b.low, 1), a) | ZERO


@_rule(ops.rem)
def _(op: Op, a: Range, b: Range) -> Range:
    return _corners(lambda x: min(max(x, -b.magnitude), b.magnitude), a) | ZERO


@_rule(ops.and_, ops.or_, ops.xor)
def _(op: Op, a: Range, b: Range) -> Range:
    masks = [x.high for x in (a, b) if x.low >= 0]
    if op.kind is ops.and_ and masks:
        return Range(0, min(masks))
    width = max(max(x.high, ~x.low).bit_length() for x in (a, b))
    return Range(0 if len(masks) == 2 else -(2**width), 2**width - 1)


@_rule(ops.shift_left, ops.shift_right)
def _(op: Op, x: Range, count: Range) -> Range:
    shift = operator.lshift if op.kind is ops.shift_left else operator.rshift
    return _corners(shift, x, count if count.within(Range(0, 64)) else Range(0, 64))


@_rule(*with_trait(Trait.SELECTS))
def _(op: Op, x: Range) -> Sequence[Range]:
    position = Range(0, max(_count(op.operands[0], op.axes) - 1, 0))
    return [x] if op.kind in (ops.max_, ops.min_) else [x, position][-len(op.results) :]


@_rule(ops.kth)
def _(op: Op, x: Range, _: Range) -> Sequence[Range]:
    return [x | ZERO, Range(0, max(_count(op.operands[0], op.axes) - 1, 0))]


@_rule(ops.sum_, ops.cumsum, ops.dot)
def _(op: Op, *factors: Range) -> Range:
    if op.result.dtype not in dtypes.INTEGER:
        return _ALL
    count = _count(op.operands[0], op.attrs["left"] if op.kind is ops.dot else op.axes)
    return _summed(ZERO, _corners(lambda *xs: math.prod(xs), *factors), count)


@_rule(ops.scatter)
def _(op: Op, x: Range, updates: Range, *_: Range) -> Range:
    if op.attrs["combine"] != "add":
        return x | updates
    is_exact = op.result.dtype in dtypes.INTEGER
    return _summed(x, updates, op.operands[2].type.size) if is_exact else _ALL


# Ops with regions


@_rule(ops.cond)
def _(op: Op, pred: Range, *xs: Range) -> Sequence[Range]:
    return list(map(operator.or_, *(result_ranges(branch, xs) for branch in op.regions.values())))


@_rule(ops.reduce)
def _(op: Op, *xs: Range) -> Sequence[Range]:
    start = list(map(operator.or_, *ops.split(xs, len(op.results))))
    return _settled(lambda state: result_ranges(op.attrs["combiner"], state * 2), start, op.results)


@_rule(ops.scan, ops.while_)
def _(op: Op, *xs: Range) -> Sequence[Range]:
    body: Function = op.attrs["body"]
    carried = op.results[: op.attrs.get("carried")]
    start, rest = ops.split(xs, len(carried))
    counters: dict[int, Range] = {}

    def step(state: list[Range]) -> list[Range]:
        after = result_ranges(body, [*state, *rest])[: len(carried)]
        return [counters.get(i, x) for i, x in enumerate(after)]

    state = _settled(step, start, carried)
    found = _follow(body, [*state, *rest])
    growths = {
        i: growth
        for i, x in enumerate(carried)
        if x.dtype in dtypes.INTEGER and (growth := _growth(body, i, found))
    }
    trips = op.attrs["length"] if op.kind is ops.scan else _trips(op, [*state, *rest], xs, growths)
    if growths and trips is not None:
        for i, growth in growths.items():
            counters[i] = _held(_summed(start[i], growth, trips), carried[i].dtype)
        state = _settled(step, [counters.get(i, x) for i, x in enumerate(start)], carried)
        found = _follow(body, [*state, *rest])
    return [*state, *(found[y] for y in body.results[len(carried) :])]


def _settled(
    step: Callable[[list[Range]], list[Range]], start: list[Range], values: Sequence[Value]
) -> list[Range]:
    """Bounds that hold after any number of steps. What still grows after the first gets none."""
    state = list(map(operator.or_, start, step(start)))
    while not all(map(Range.within, after := step(state), state)):
        state = [
            old if new.within(old) else range_of(x.dtype)
            for old, new, x in zip(state, after, values, strict=True)
        ]
    return list(map(operator.or_, start, after))


def _growth(body: Function, position: int, found: Mapping[Value, Range]) -> Range | None:
    """What one iteration adds to a carried integer, if it only adds."""
    added = {body.params[position]: ZERO}
    for op in body.ops:
        grown = [added.get(x) for x in op.operands]
        match op.kind, grown:
            case ops.select, [_, Range() as a, Range() as b]:
                added[op.result] = a | b
            case ops.add | ops.sub, [Range() as a, _]:
                added[op.result] = _corners(_MONOTONIC[op.kind], a, found[op.operands[1]])
            case ops.add, [_, Range() as b]:
                added[op.result] = _corners(operator.add, found[op.operands[0]], b)
            case ops.scatter, [Range() as a, *_] if op.attrs["combine"] == "add":
                _, updates, index = op.operands[:3]
                added[op.result] = _summed(a, found[updates], index.type.size)
    return added.get(body.results[position])


def _trips(
    loop: Op, params: Sequence[Range], start: Sequence[Range], growths: Mapping[int, Range]
) -> int | None:
    """How often a `while` can run: by its limit, or by a counter that its test keeps down."""
    test: Function = loop.attrs["test"]
    found, needed = _follow(test, params), list(test.results)
    bounds = [loop.attrs["limit"]] if loop.attrs["limit"] >= 0 else []
    for x in needed:
        if op := x.made_by(ops.and_):
            needed += op.operands
        elif op := x.made_by(ops.lt, ops.le):
            counter, end = op.operands
            for i, growth in growths.items():
                last = found[end].high
                wraps = last + growth.high > range_of(counter.dtype).high
                if counter is test.params[i] and growth.low > 0 and not wraps:
                    bounds.append(max(last + 1 - start[i].low, 0))
    return min(bounds, default=None)
