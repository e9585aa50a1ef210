"""Counting elements into bins."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import Declared
from edgewise.frontend.core.dispatch import array_function, stand_in, traceable
from edgewise.frontend.core.operands import (
    as_int,
    as_size,
    caller,
    common_dtype,
    floating,
    operand,
    promote_types,
    value,
)
from edgewise.frontend.core.sizes import size_for
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array, concrete_if_known, constant, require, with_rank
from edgewise.frontend.numpy.cumulative import diff
from edgewise.frontend.numpy.elementwise.arithmetic import floor
from edgewise.frontend.numpy.elementwise.logic import isfinite, where
from edgewise.frontend.numpy.grids import linspace
from edgewise.frontend.numpy.indexing.analysis import known_range
from edgewise.frontend.numpy.joining import unstack
from edgewise.frontend.numpy.layout import ravel
from edgewise.frontend.numpy.searching import searchsorted
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim
from edgewise.ir.errors import ShapeError, TraceError
from edgewise.ir.keys import to_bits
from edgewise.ir.ops.reduction import accumulator
from edgewise.ir.ops.rules import check_dtype, check_same_shape

_MOST_EVEN_BINS = 2**20
"""With more, float32 could miss by two."""

_MOST_UNASKED_BINS = 2**24


def _tally(index: Array, weights: ArrayLike, size: Dim) -> Array:
    """The count or weight at each position. Indices out of range are left out."""
    at = value(index, dtypes.i64)
    amounts = ops.splat(1, at.type) if weights is None else value(weights)
    check_same_shape(caller(), at.type, amounts.type)
    nothing = ops.splat(0, amounts.type.with_shape((size,)))
    return Tracer(ops.scatter(nothing, amounts, at, axes=(0,), combine="add"))


def _needed_length(index: Value, bound: Dim) -> Dim:
    if isinstance(bound, int) and bound > _MOST_UNASKED_BINS:
        raise TraceError(
            "nothing bounds the values that bincount counts, and so the size of its result",
            "write bincount(x, minlength=n), where n is above every value",
        )

    def number() -> Value:
        return value(reductions.max(Tracer(index), initial=-1) + 1)

    return size_for(("bincount", index), number, dims.maximum(bound, 0))


@traceable
def _bincount(x: ArrayLike, weights: ArrayLike, length: Any) -> Array:
    index = value(with_rank(x, "its operand", 1))
    check_dtype("bincount", index.type, dtypes.BOOL | dtypes.INTEGER)
    least, most = known_range(index) or map(int, dtypes.limits(index.dtype))
    index = ops.cast(index, dtypes.i64)
    if is_open := length is None:
        length = _needed_length(index, most + 1)
    if not (dims.at_least(least, 0) and (is_open or dims.at_least(length, most + 1))):
        ops.check.many(
            ops.in_range([index], (length,)),
            index,
            ops.size_like(length, index.type),
            error="BoundsError",
            message="bincount cannot count {0} in {1} bins",
            hint="values may not be negative, "
            "and in a compiled function minlength must cover them all",
        )
    return _tally(Tracer(index), None if weights is None else array(weights, dtypes.f64), length)


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Array:
    """How often each integer occurs. In a trace, a `minlength` is the length of the result."""
    length: Any = as_size(minlength, "minlength")
    held = constant(x)
    if held is not None and held.size:
        length = dims.maximum(length, int(held.max()) + 1)
    elif length == 0 and held is None and context.builder is not None:
        length = None
    return _bincount(x, weights, length)


def _extent(x: Array) -> tuple[Array, Array]:
    """The least and the greatest element, or 0 and 1 if there is none."""
    check_dtype(caller(), x._type, dtypes.ORDERED)
    lowest, highest = dtypes.limits(x.dtype)
    low, high = reductions.min(x, initial=highest), reductions.max(x, initial=lowest)
    is_empty = array(x.size) == 0
    return where(is_empty, False, low), where(is_empty, True, high)


def _edges(x: Array, bins: Any, limits: Any) -> Any:
    """The given edges, or evenly spaced ones in the limits' float type: NumPy's, if known."""
    if isinstance(bins, str):
        raise TraceError(
            f"{caller()} with bins={bins!r} gives a shape that depends on the data",
            "give the number of bins, or their edges",
        )
    if value(bins).rank:
        edges, line = with_rank(bins, "bins", 1), concrete_if_known(bins)
        require(line[1:] >= line[:-1], "ShapeError", f"{caller()}'s edges fall", "sort them")
        return edges
    if (count := as_int(bins, "bins")) < 1:
        raise ShapeError(f"{caller()} cannot use {count} bins", "use at least one")
    low, high = _extent(x) if limits is None else limits
    dtype = floating(common_dtype(map(operand, (low, high))))
    bad_range = "NumericsError", f"{caller()}'s range is reversed or not finite", "pass another"
    if not isinstance(low, Tracer) and not isinstance(high, Tracer):
        low, high = (dtype.type(constant(end)) for end in (low, high))
        require(np.isfinite([low, high]).all() and low <= high, *bad_range)
        margin = 0.5 * bool(low == high)
        return np.linspace(low - margin, high + margin, count + 1, dtype=dtype)
    low, high = array(low, dtype), array(high, dtype)
    require(isfinite(low) & isfinite(high) & (low <= high), *bad_range)
    margin = array(low == high, dtype) * 0.5
    return linspace(low - margin, high + margin, count + 1)


def _rounded(edges: Any, x: Array, bins: Any, limits: Any) -> Array:
    """Edges that are evenly spaced are rounded to a type that x shares."""
    if value(bins).rank:
        return edges
    ends = () if limits is None else limits
    edges = edges.astype(floating(common_dtype(map(operand, (x, *ends)))))
    too_fine = f"{caller()}'s range is too narrow for {bins} bins of {edges.dtype}"
    require(edges[1:] > edges[:-1], "NumericsError", too_fine, "use fewer, or a wider type")
    return array(edges)


def _searched_bin(x: Array, edges: Array) -> Array:
    return searchsorted(edges[1:-1], x, "right")


def _suits_arithmetic(exact: Any, edges: Array) -> bool:
    if edges.size > _MOST_EVEN_BINS or not dtypes.HALF.isdisjoint([exact.dtype, edges.dtype]):
        return False
    limits = dtypes.finfo(edges.dtype)  # XLA may flush the differences within too fine a bin.
    return isinstance(exact, Tracer) or exact[1] - exact[0] > limits.smallest_normal / limits.eps


def _even_bin(x: Array, edges: Array, exact: Any) -> Array:
    """As in NumPy, arithmetic finds the bin or its neighbour, and the edges there decide.

    They are computed as `linspace` computed the `exact` ones, and so need no lookup.
    """
    count, wide = edges.size - 1, promote_types(edges.dtype, exact.dtype)
    low, step = exact[0], (exact[-1] - exact[0]) / count

    def edge(place: Array) -> Array:
        return array(place * step + low, edges.dtype)

    guess = array(floor((array(x, wide) - low) / step), exact.dtype)
    last = count - 1
    guess = where(guess < last, guess, last)
    higher = where(guess < last, guess + 1, last)
    found = where(x < edge(guess), guess - 1, where(x >= edge(higher), higher, guess))
    # Beside this power of two, a whole number is the last bits. A cast would test for its range.
    power = array(2.0 ** dtypes.finfo(exact.dtype).nmant, exact.dtype)
    return Tracer(to_bits(value(found + power))) - Tracer(to_bits(value(power)))


def _counts(
    columns: Sequence[Array],
    edges: Sequence[Array],
    weights: Any,
    density: Any,
    find_bin: Callable[[Array, Array], Array] = _searched_bin,
) -> Array:
    flat, inside, shape = array(0), array(True), tuple(line.size - 1 for line in edges)
    for x, line, size in zip(columns, edges, shape, strict=True):
        check_same_shape(caller(), columns[0]._type, x._type)
        flat = flat * size + find_bin(x, line)
        inside = inside & (x >= line[0]) & (x <= line[-1])
    index, size = where(inside, flat, -1), dims.product(shape)
    if weights is None:
        counts = _tally(index, None, size).reshape(shape)
    else:  # NumPy adds weights in double precision.
        wide = dtypes.i64 if weights.dtype == dtypes.bool_ else accumulator(weights.dtype)
        counts = array(_tally(index, array(weights, wide), size), weights.dtype).reshape(shape)
    if not density:
        return counts
    total = reductions.sum(counts)
    for axis, line in enumerate(edges):
        counts = counts / array(diff(line), dtypes.f64)[(...,) + (None,) * (len(edges) - 1 - axis)]
    return counts / total


@array_function
@Declared(lambda result: result.arguments["bins"])
def histogram_bin_edges(a: ArrayLike, bins: Any = 10, range: Any = None) -> Array:
    """The edges that `histogram` uses."""
    return _rounded(_edges(array(a), bins, range), array(a), bins, range)


@array_function
@Declared(lambda result: result.arguments["bins"], lambda result: result.position == 1)
def histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, density: Any = None, weights: ArrayLike = None
) -> tuple[Array, Array]:
    """The count in each bin, and the edges. Only the last bin includes its upper edge."""
    exact = _edges(array(a), bins, range)
    edges = _rounded(exact, array(a), bins, range)
    is_even = not value(bins).rank and _suits_arithmetic(exact, edges)
    find_bin = functools.partial(_even_bin, exact=exact) if is_even else _searched_bin
    amounts = None if weights is None else ravel(weights)
    return _counts([ravel(a)], [edges], amounts, density, find_bin), edges


@array_function
def histogramdd(
    sample: Sequence[ArrayLike],
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: ArrayLike = None,
) -> tuple[Array, list[Array]]:
    """`histogram` of the rows of a matrix, or of points given by a list of coordinate vectors."""
    if isinstance(sample, list | tuple):
        columns = [with_rank(x, "each coordinate", 1) for x in sample]
        columns = [array(x, common_dtype(map(operand, columns))) for x in columns]
    else:
        points = with_rank(sample, "the sample", 1, 2)
        columns = [points] if points.ndim == 1 else list(unstack(points, axis=1))
    each = bins if isinstance(bins, list | tuple | np.ndarray) else [bins] * len(columns)
    limits = [None] * len(columns) if range is None else range
    if not len(each) == len(limits) == len(columns):
        raise ShapeError(f"{caller()} has {len(columns)} axes", "give bins and range for each")
    edges = [
        array(_edges(x, count, pair)) for x, count, pair in zip(columns, each, limits, strict=True)
    ]
    weights = None if weights is None else array(weights, dtypes.f64)
    return array(_counts(columns, edges, weights, density), dtypes.f64), edges


@array_function
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: ArrayLike = None,
) -> tuple[Array, ...]:
    """`histogramdd` of the points (x, y): the counts, then the edges on each axis."""
    is_pair = isinstance(bins, list | tuple | np.ndarray) and len(bins) == 2
    counts, edges = histogramdd([x, y], bins if is_pair else [bins] * 2, range, density, weights)
    return counts, *edges


stand_in(bincount, "bincount")
