"""Evenly spaced numbers, grids, and conversions between flat and per-axis indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike, Known
from edgewise.frontend.core.declarations import returns_view_of_each
from edgewise.frontend.core.dispatch import array_function
from edgewise.frontend.core.operands import (
    as_items,
    as_shape,
    as_size,
    caller,
    floating,
    promoted,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, positions, require, with_rank
from edgewise.frontend.numpy.creation import check_device
from edgewise.frontend.numpy.elementwise.arithmetic import floor
from edgewise.frontend.numpy.elementwise.clipping import clip
from edgewise.frontend.numpy.elementwise.elementary import log10
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.joining import broadcast_arrays
from edgewise.frontend.numpy.layout import moveaxis, ravel
from edgewise.ir import dims, dtypes
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_choice, check_dtype, replaced


def _ordinals(count: dims.Dim, rank: int) -> Array:
    return positions(count).reshape((count,) + (1,) * rank)


@array_function
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    /,
    num: Any = 50,
    endpoint: bool = True,
    *,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    device: str | None = None,
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`, which may be arrays."""
    check_device(device)
    ends, num = promoted(start, stop, to=floating), as_size(num, "num")
    natural = ends[0].dtype
    first, last = (
        array(Tracer(end), dtypes.f32 if natural == dtypes.bf16 else None) for end in ends
    )
    ordinals, gaps = _ordinals(num, first.ndim), num - bool(endpoint)
    counts, span, parts = array(ordinals, first.dtype), last - first, dims.maximum(gaps, 1)
    step = span / parts
    offsets = counts * step
    if first.ndim or natural == dtypes.f16:  # NumPy divides last, if some step is or rounds to 0.
        offsets = where((step == 0).any(), counts / parts * span, offsets)
    points = moveaxis(where(ordinals == parts, last, offsets + first), 0, axis)
    dtype = natural if dtype is None else dtypes.as_dtype(dtype)
    points = array(floor(points) if dtype in dtypes.INTEGER else points, dtype)
    return (points, array(where(array(gaps) > 0, step, math.nan), natural)) if retstep else points


@array_function
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    """`base` to the power of `linspace`."""
    start = broadcast_arrays(start, base)[0] if value(base).rank else start
    return array(moveaxis(base ** linspace(start, stop, num, endpoint), 0, axis), dtype)


@array_function
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    """Numbers with a constant ratio, from `start` to `stop`, which are real and of one sign."""
    check_dtype("geomspace", promoted(start, stop)[0].type, dtypes.ORDERED)
    first, last = broadcast_arrays(array(start, dtypes.f64), array(stop, dtypes.f64))
    require((first != 0) & (last != 0), "NumericsError", "geomspace has an end at 0", "move it")
    sign = where(first < 0, -1, 1)
    points = logspace(log10(first * sign), log10(last * sign), num, endpoint) * sign
    ordinals = _ordinals(points.shape[0], first.ndim)
    points = where(ordinals == 0, first, where(ordinals == num - bool(endpoint), last, points))
    return array(moveaxis(points, 0, axis), dtype)


@array_function
def meshgrid(*arrays: ArrayLike, indexing: str = "xy", sparse: bool = False) -> tuple[Array, ...]:
    """Each vector along an axis of its own. With "xy", the first two axes are exchanged."""
    check_choice("meshgrid", "indexing", indexing, ["xy", "ij"])
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = tuple(
        ravel(x).reshape(replaced((1,) * len(arrays), axis, -1))
        for x, axis in zip(arrays, axes, strict=True)
    )
    return lines if sparse else broadcast_arrays(*lines)


@array_function
@returns_view_of_each
def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """Index vectors that broadcast to all of their combinations."""
    vectors = [with_rank(x, "each index", 1) for x in args]
    for x in vectors:
        check_dtype("ix_", x._type, dtypes.INTEGER)
    return meshgrid(*vectors, indexing="ij", sparse=True)


def _indices(x: ArrayLike) -> Array:
    check_dtype(caller(), value(x).type, dtypes.INTEGER)
    return array(x, dtypes.i64)


def _inside(index: Array, size: dims.Dim) -> Array:
    message = f"{caller()} is given an index out of range"
    require((index >= 0) & (index < size), "BoundsError", message, "use 0 to size - 1")
    return index


@array_function
def unravel_index(indices: ArrayLike, shape: Known, order: str = "C") -> tuple[Array, ...]:
    """The index on each axis, from positions in the flattened array."""
    check_choice("unravel_index", "order", order, ["C", "F"])
    sizes, found = as_shape(shape), []
    left = _inside(_indices(indices), dims.product(sizes))
    for size in sizes[::-1] if order == "C" else sizes:
        found.append(left % size)
        left = left // size
    return tuple(found[::-1] if order == "C" else found)


@array_function
def ravel_multi_index(
    multi_index: Sequence[ArrayLike], dims: Known, mode: Any = "raise", order: str = "C"
) -> Array:
    """Positions in the flattened array, from the index on each axis."""
    check_choice("ravel_multi_index", "order", order, ["C", "F"])
    sizes = as_shape(dims)
    modes = [mode] * len(sizes) if isinstance(mode, str) else as_items(mode)
    if not len(multi_index) == len(sizes) == len(modes):
        raise ShapeError(
            f"ravel_multi_index has {len(multi_index)} indices for {len(sizes)} axes",
            "give one index for each axis",
        )
    flat, axes = array(0), list(zip(map(_indices, multi_index), sizes, modes, strict=True))
    for index, size, how in axes if order == "C" else axes[::-1]:
        check_choice("ravel_multi_index", "mode", how, ["raise", "wrap", "clip"])
        if how == "raise":
            flat = flat * size + _inside(index, size)
        else:
            flat = flat * size + (index % size if how == "wrap" else clip(index, 0, size - 1))
    return flat
