"""`reduce_window`, one axis after the other, and `select_and_scatter`, which is built on it."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgewise.frontend.stablehlo.elementwise import convert
from edgewise.frontend.stablehlo.indexing import scattered
from edgewise.frontend.stablehlo.layout import padded
from edgewise.frontend.stablehlo.probes import applied, combiner_name
from edgewise.frontend.stablehlo.reductions import REDUCTIONS, promoted, reduced, starting_from
from edgewise.frontend.stablehlo.translation import Foreign, imports
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import may_be_differentiated, region
from edgewise.ir.core import Function, Value
from edgewise.ir.dims import Shape
from edgewise.ir.keys import index_dtype_for
from edgewise.ir.ops.indexing import neutral
from edgewise.ir.ops.layout import span, tap
from edgewise.ir.ops.rules import replaced

_MOST_TAPS = 8
"""A window up to this wide is combined from slices, which fuse."""


class Slide(NamedTuple):
    """How windows move along one axis, once its elements are `spacing` apart and padded."""

    width: int
    stride: int
    dilation: int
    spacing: int
    before: int
    windows: int


def _slides(op: Foreign, counts: Shape) -> list[Slide]:
    names = "window_dimensions", "window_strides", "window_dilations", "base_dilations"
    columns = [op.attrs.get(name) or (1,) * len(counts) for name in names]
    return list(map(Slide, *columns, padding_before(op, len(counts)), map(int, counts)))


def padding_before(op: Foreign, rank: int) -> list[int]:
    return np.broadcast_to(op.attrs.get("padding", 0), (rank, 2))[:, 0].tolist()


class _Sliding:
    """Combines the elements in windows. Padding holds `fillers`, which must change nothing."""

    def __init__(self, combiner: Function, fillers: Sequence[Value], name: str | None) -> None:
        self._combiner, self._fillers, self._name = combiner, fillers, name

    def __call__(self, arrays: Sequence[Value], slides: Sequence[Slide]) -> Sequence[Value]:
        for axis in reversed(range(len(slides))):  # So ties go to the first in C order.
            if slides[axis] != Slide(1, 1, 1, 1, 0, int(arrays[0].shape[axis])):
                arrays = self._along(arrays, axis, slides[axis])
        return arrays

    def _padded(
        self, arrays: Sequence[Value], axis: int, before: int, after: int, spacing: int = 1
    ) -> list[Value]:
        low, high, steps = (
            replaced((usual,) * arrays[0].rank, axis, own)
            for usual, own in ((0, before), (0, after), (1, spacing))
        )
        return [padded(*pair, low, high, steps) for pair in zip(arrays, self._fillers, strict=True)]

    def _along(self, arrays: Sequence[Value], axis: int, slide: Slide) -> Sequence[Value]:
        width, stride, dilation, spacing, before, count = slide
        arrays = self._padded(arrays, axis, 0, 0, spacing)
        size = int(arrays[0].shape[axis])
        is_running = (stride, dilation, width, count) == (1, 1, size, size) and size > 1
        if is_running and before in (0, size - 1) and len(arrays) == 1:
            return [self._running(arrays[0], axis, backward=before == 0)]
        if width <= _MOST_TAPS:
            pairs = zip(arrays, self._fillers, strict=True)
            taps = zip(*(_taps(x, filler, axis, slide) for x, filler in pairs), strict=True)
            return functools.reduce(self._combined, taps, next(taps))
        reach = int(span(count, stride) + span(width, dilation) - 1)
        arrays = self._padded(arrays, axis, before, reach - before - size)
        rows = [_windows(x, axis, slide) for x in arrays]
        if self._name:
            return _at_stride([self._reduced(rows[0])], axis, slide)
        last = (rows[0].rank - 1,)
        return reduced(_at_stride(rows, axis, slide), self._fillers, last, self._combiner)

    def _is_pooled_for_gradient(self, x: Value) -> bool:
        """JAX gives the gradient to a window's first best element, and does not share it."""
        return self._name in ("max", "min") and x.dtype in dtypes.FLOAT and may_be_differentiated()

    def _combined(self, left: Sequence[Value], right: Sequence[Value]) -> Sequence[Value]:
        if not self._is_pooled_for_gradient(a := left[0]):
            return applied(self._combiner, [*left, *right])
        stays = a >= right[0] if self._name == "max" else a <= right[0]
        return [ops.select(stays | ops.is_nan(a), a, right[0])]

    def _reduced(self, rows: Value) -> Value:
        assert self._name
        if not self._is_pooled_for_gradient(rows):
            return REDUCTIONS[self._name](rows, (rows.rank - 1,))
        kind = ops.max_with_index if self._name == "max" else ops.min_with_index
        return kind.many(rows, axes=(rows.rank - 1,))[0]

    def _running(self, x: Value, axis: int, backward: bool) -> Value:
        is_op = self._name and not self._is_pooled_for_gradient(x)
        if is_op and backward:
            found = self._running(ops.reverse(x, axes=(axis,)), axis, False)
            return ops.reverse(found, axes=(axis,))
        if self._name == "add":
            return ops.cumsum(x, axis=axis)
        if is_op:
            return ops.running(x, axis=axis, combine=self._name)
        for step in (1 << bit for bit in range((int(x.shape[axis]) - 1).bit_length())):
            shift = -step if backward else step
            pair = [self._padded([x], axis, shift, -shift), [x]]
            (joined,) = self._combined(*(pair[::-1] if backward else pair))
            x = ops.barrier(joined)  # Fused with the next step, each would be computed twice.
        return x


def _taps(x: Value, filler: Value, axis: int, slide: Slide) -> list[Value]:
    """The first element of each window, then the second, and so on."""
    offsets = (k * slide.dilation - slide.before for k in range(slide.width))
    return [tap(x, axis, offset, slide.stride, slide.windows, filler) for offset in offsets]


def _are_few(slides: Sequence[Slide]) -> bool:
    return math.prod(slide.width for slide in slides) <= _MOST_TAPS**2


def _in_c_order(
    arrays: Sequence[Value], fillers: Sequence[Value], slides: Sequence[Slide]
) -> Iterator[tuple[Value, ...]]:
    """The taps of whole windows, as XLA meets them. That shows if a region is not associative."""

    def taps(x: Value, filler: Value) -> list[Value]:
        found = [padded(x, filler, [0] * x.rank, [0] * x.rank, [s.spacing for s in slides])]
        for axis, slide in enumerate(slides):
            found = [y for part in found for y in _taps(part, filler, axis, slide)]
        return found

    return zip(*map(taps, arrays, fillers), strict=True)


def _are_blocks(slide: Slide) -> bool:
    return slide.dilation == 1 and (slide.stride == slide.width or slide.windows == 1)


def _windows(x: Value, axis: int, slide: Slide) -> Value:
    """Each in a new last axis. Those that `_at_stride` drops are there too, as the passes want."""
    if _are_blocks(slide):
        blocks = ops.reshaped(x, replaced(x.shape, axis, slide.windows, slide.width))
        return ops.moved(blocks, axis + 1, x.rank)
    rows = ops.windows(x, axis=axis, width=span(slide.width, slide.dilation))
    return _every(rows, x.rank, slide.dilation, slide.width)


def _at_stride(arrays: Sequence[Value], axis: int, slide: Slide) -> list[Value]:
    return [
        _every(x, axis, 1 if _are_blocks(slide) else slide.stride, slide.windows) for x in arrays
    ]


def _every(x: Value, axis: int, step: int, count: int) -> Value:
    if step == 1:
        return x
    steps, shape = replaced((1,) * x.rank, axis, step), replaced(x.shape, axis, count)
    return ops.slice_(x, start=(0,) * x.rank, step=steps, shape=shape)


@imports("reduce_window")
def _reduce_window(op: Foreign, *operands: Value) -> Sequence[Value]:
    combiner = op.regions[0].on_scalars
    arrays, initial = promoted(operands, combiner)
    if 0 in op.type.shape or 0 in arrays[0].shape:
        return [ops.spread(x, op.type.shape) for x in initial]
    name = found if (found := combiner_name(combiner)) in REDUCTIONS else None
    slides, dtype = _slides(op, op.type.shape), op.type.dtype
    if name is None and _are_few(slides):
        start = [ops.spread(x, op.type.shape) for x in initial]
        taps = _in_c_order(arrays, initial, slides)
        return functools.reduce(lambda total, new: applied(combiner, [*total, *new]), taps, start)
    if name is None:
        return starting_from(initial, _Sliding(combiner, initial, None)(arrays, slides), combiner)
    wide, scalar = combiner, initial[0].type
    if name in ("add", "mul") and dtype in dtypes.HALF:
        scalar, join = scalar.with_dtype(dtypes.f32), ops.add if name == "add" else ops.mul
        wide, _ = region(lambda a, b: [join(a, b)], [scalar] * 2)
    filler = ops.splat(neutral(name, scalar.dtype), scalar)
    (total,) = _Sliding(wide, [filler], name)([ops.cast(arrays[0], scalar.dtype)], slides)
    return starting_from(initial, [ops.cast(total, dtype)], combiner, name)


@imports("select_and_scatter")
def _select_and_scatter(op: Foreign, x: Value, source: Value, initial: Value) -> Value:
    """Finds the position that each window selects, and scatters the source there."""
    keeps_first, combiner = (x.on_scalars for x in op.regions)
    source, initial = convert(source, op.type.dtype), convert(initial, op.type.dtype)
    if 0 in x.shape or 0 in source.shape:
        return ops.spread(initial, x.shape)

    def choose(a: Value, i: Value, b: Value, j: Value) -> tuple[Value, ...]:
        is_ordered = i < j
        pair = [ops.select(is_ordered, a, b), ops.select(is_ordered, b, a)]
        stays = (j < 0) | ((i >= 0) & ops.eq(*applied(keeps_first, pair), is_ordered))
        return ops.select(stays, a, b), ops.select(stays, i, j)

    count = x.type.size
    places = ops.reshaped(ops.iota(axis=0, shape=(count,), dtype=index_dtype_for(count)), x.shape)
    scalars = [y.type.with_shape(()) for y in (x, places)]
    fillers, slides = list(map(ops.splat, (0, -1), scalars)), _slides(op, source.shape)
    arrays = [ops.stop_gradient(x), places]
    if _are_few(slides):
        taps = _in_c_order(arrays, fillers, slides)
        _, chosen = functools.reduce(lambda best, new: choose(*best, *new), taps)
    else:
        _, chosen = _Sliding(region(choose, scalars * 2)[0], fillers, None)(arrays, slides)
    (flat,) = scattered([ops.spread(initial, (count,))], [source], [chosen], (0,), combiner)
    return ops.reshaped(flat, x.shape)
