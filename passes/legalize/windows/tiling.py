"""Computes what is made from large windows a tile at a time, so that they never exist whole.

A value is *vast* if it is large, and comes from windows of a far smaller array. An op that makes
something smaller of it becomes a loop, which computes each tile of the vast values anew.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import current, inline
from edgewise.ir.context import context
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.dims import Dim
from edgewise.ir.ops.reduction import accumulator
from edgewise.ir.ops.rules import without
from edgewise.ir.record import OpDef
from edgewise.ir.strides import is_view, place_of
from edgewise.passes import tiles
from edgewise.passes.flow import CONTROL, with_captures
from edgewise.passes.legalize.windows import has_windows
from edgewise.passes.parts.origins import Origins, merged, origins
from edgewise.passes.parts.runs import Parts, Run
from edgewise.passes.rewriter import rebuild, record, remove_dead_code

Values = Sequence[Value]

LARGE = 2**20
TILE = 2**18
"""Both count elements, so that a mask is tiled with what it masks."""
MOST_REPEATS = 9
"""A stencil of up to 3 by 3 is left for the backend to fuse."""
_NAMED_SIZE = 2**12
"""What a named size counts for in choosing an axis and a height."""


def _assumed(size: Dim) -> int:
    return size if isinstance(size, int) else _NAMED_SIZE


def _elements(x: Value) -> int:
    return math.prod(map(_assumed, x.shape))


def _is_read_in_place(op: Op, x: Value) -> bool:
    """Whether x is only a view, and a kernel for the op could read it where it lies."""
    axes = op.axes if Trait.ALONG_AXES in op.kind.traits else op.attrs.get("left", ())
    if not (is_view(op) or len(axes) == 1) or not x.type.is_static:
        return False
    source, place = place_of(x, {})
    is_local = source.scope is current().scope
    return is_local and place is not None and MOST_REPEATS * _elements(source) < _elements(x)


def _expands(op: Op) -> bool:
    """Whether the op costs little more than reading its result would."""
    if op.kind is ops.dot:
        return all(_elements(x) < _elements(op.result) for x in op.operands)
    return op.kind.elementwise or op.kind is ops.iota


def _summed_axes(op: Op) -> list[Origins]:
    """The operands' axes along which a product or a scatter adds up terms."""
    if op.kind is ops.dot:
        return list(zip(op.attrs["left"], op.attrs["right"], strict=True))
    if op.kind is ops.scatter and op.attrs["combine"] == "add":
        return [[None, *[a] * (len(op.operands) - 1)] for a in range(op.operands[2].rank)]
    return []


class _Tiler:
    def __init__(self, function: Function, spares_views: bool) -> None:
        self.changed = False
        self._spares_views = spares_views
        self._returned = set(function.results)
        self._makers: dict[Value, Op] = {}
        """Each value's op. Its operands are as they were before a region captured them."""
        self._sources: dict[Value, int] = {}
        """For a value that is made from windows of a smaller array, that array's size."""
        self._vast: dict[Value, dict[int, int]] = {}
        """For a vast value, the axes along which it can be tiled, and the least height for each."""

    def build(self, op: Op, operands: Values) -> Values:
        if op.kind in CONTROL:
            return with_captures(op, operands, lambda r, xs: inline(op.attrs[r], xs, self.build))
        return self._emit(op.kind, operands, op.attrs, not self._returned.isdisjoint(op.results))

    def _emit(
        self, kind: OpDef, operands: Values, attrs: Mapping[str, Any], is_stored: bool = False
    ) -> Values:
        results = current().emit(kind, operands, attrs)
        if not results or not (op := copy.copy(results[0].op)):
            return results
        op.operands = tuple(operands)
        self._makers.update(dict.fromkeys(results, op))
        if self._is_vast(op):
            if not is_stored and (axes := self._tileable(op)):
                self._vast.update(dict.fromkeys(results, axes))
            return results
        vast = [x for x in operands if x in self._vast]
        if not vast or (self._spares_views and all(_is_read_in_place(op, x) for x in vast)):
            return results
        return self._stacked(op) or self._in_two_steps(op) or self._accumulated(op) or results

    def _is_vast(self, op: Op) -> bool:
        """A product is not, for it would cost too much to repeat."""
        sources = [self._sources[x] for x in op.operands if x in self._sources]
        if op.kind is ops.windows:
            sources = sources or [_elements(op.operands[0])]
        x = op.results[0]
        if not sources or _elements(x) <= max(sources) or op.kind in (ops.dot, ops.scatter):
            return False
        self._sources.update(dict.fromkeys(op.results, max(sources)))
        is_large = not x.type.is_static or _elements(x) >= LARGE
        return is_large and _elements(x) > MOST_REPEATS * max(sources)

    def _least_height(self, op: Op, axes: Origins | None) -> int:
        """For tiles of the vast operands, each along its one of these axes. 0 if there are none."""
        if axes is None:
            return 0
        pairs = zip(op.operands, axes, strict=True)
        heights = [0 if a is None else self._vast[x].get(a, 0) for x, a in pairs if x in self._vast]
        return max(heights, default=1) if all(heights) else 0

    def _tileable(self, op: Op) -> dict[int, int]:
        heights = {a: self._least_height(op, origins(op, a)) for a in range(op.results[0].rank)}
        return {a: height * merged(op, a) for a, height in heights.items() if height}

    def _loop(
        self, op: Op, total: Dim, least: int, state: Values, body: Callable[..., Values]
    ) -> Values | None:
        """Runs `body(parts, run, *state)` for runs that cover `total` of an op's positions."""
        vast = [x for x in op.operands if x in self._vast]
        source = max(self._sources[x] for x in vast)
        height = max(least, _assumed(total) * TILE // max(TILE, *map(_elements, vast)))
        if isinstance(total, int) and total <= height:
            return None
        count = (total + height - 1) // height

        def maker(x: Value) -> Op | None:
            found = self._makers.get(x)
            is_worth_it = found and _expands(found) and _elements(x) > MOST_REPEATS * source
            return found if x in self._vast or is_view(found) or is_worth_it else None

        def step(*values: Value) -> Values:
            return body(Parts(maker), Run(values[-1], height), *values[:-1])

        self.changed = True
        record("tile_windows", context.location)
        return ops.build_scan(step, state, [tiles.starts(count, height)], count)

    def _stacked(self, op: Op) -> Values | None:
        """Each tile gives a part of the results. What lies beyond their end is dropped."""
        shape = op.results[0].shape
        if not (axes := self._tileable(op)):
            return None
        axis = max(axes, key=lambda a: _assumed(shape[a]))

        def tile(parts: Parts, run: Run) -> Values:
            return parts.results(op, axis, run)

        stacks = self._loop(op, shape[axis], axes[axis], [], tile)
        return stacks and [tiles.joined(stack, axis, shape[axis]) for stack in stacks]

    def _in_two_steps(self, op: Op) -> Values | None:
        """A reduction over every axis that could be tiled takes one of them last."""
        is_fold = op.kind is ops.reduce and op.attrs["identity"] and len(op.results) == 1
        if not (is_fold or op.kind in (ops.sum_, ops.max_, ops.min_)) or len(op.axes) < 2:
            return None
        x, *initial = op.operands
        if not (axes := [a for a in self._vast[x] if a in op.axes]):
            return None
        last = max(axes, key=lambda a: _assumed(x.shape[a]))
        first = tuple(a for a in op.axes if a != last)
        if op.kind is ops.sum_ and x.dtype in dtypes.HALF:
            (x,) = self._emit(ops.convert, [x], {"dtype": dtypes.f32})
        for axes_now in (first, (without(range(x.rank), first).index(last),)):
            (x,) = self._emit(op.kind, [x, *initial], {**op.attrs, "axes": axes_now})
        return [ops.cast(x, op.result.dtype)]

    def _accumulated(self, op: Op) -> Values | None:
        """Each tile adds its terms to a wide total. Positions beyond the end add nothing."""
        choices = [axes for axes in _summed_axes(op) if self._least_height(op, axes)]
        if not choices:
            return None

        def length(axes: Origins) -> Dim:
            return op.operands[1].shape[axes[1] or 0]

        axes = max(choices, key=lambda axes: _assumed(length(axes)))
        wide, is_dot = accumulator(op.result.dtype), op.kind is ops.dot

        def add_tile(parts: Parts, run: Run, total: Value) -> Values:
            def part(x: Value, axis: int, beyond: int) -> Value:
                x = parts.of(x, axis, run)
                positions = run.positions(x.shape, axis)
                is_inside = positions < ops.size_like(length(axes), positions.type)
                return ops.select(is_inside, x, beyond)

            pairs = [(x, a) for x, a in zip(op.operands, axes, strict=True) if a is not None]
            if is_dot:
                factors = (ops.cast(part(x, a, 0), dtypes.widened(x.dtype)) for x, a in pairs)
                return [total + ops.cast(ops.dot(*factors, **op.attrs), wide)]
            updates = ops.cast(parts.of(*pairs[0], run), wide)
            indices = (part(x, a, -1) for x, a in pairs[1:])
            return [ops.scatter(total, updates, *indices, **op.attrs)]

        start = ops.zeros_like(op.result) if is_dot else op.operands[0]
        least = self._least_height(op, axes)
        totals = self._loop(op, length(axes), least, [ops.cast(start, wide)], add_tile)
        return totals and [ops.cast(totals[0], op.result.dtype)]


def _pruned(function: Function) -> Function:
    """Without dead code, and without the operands that only dead code in a region would read."""

    def build(op: Op, operands: Values) -> Values:
        if op.kind not in CONTROL:
            return current().emit(op.kind, operands, op.attrs)
        return with_captures(op, operands, lambda name, xs: inline(_pruned(op.attrs[name]), xs))

    return remove_dead_code(rebuild(remove_dead_code(function), build))


def tile_windows(function: Function, spares_views: bool = False) -> Function:
    """Needs a canonical function. With `spares_views`, it leaves what a kernel may read in place.

    A tile that is still vast is tiled in the next round, along another axis.
    """
    while has_windows(function):
        tiler = _Tiler(function, spares_views)
        tiled = rebuild(function, tiler.build)
        if not tiler.changed:
            break
        function = _pruned(tiled)
    return function
