"""Medians and quantiles, from a sort."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import array_function, named
from edgewise.frontend.core.operands import Axis, as_axes, common_dtype, floating, operand, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array, concrete_if_known, require
from edgewise.frontend.numpy.elementwise.arithmetic import ceil, floor, round
from edgewise.frontend.numpy.elementwise.clipping import clip
from edgewise.frontend.numpy.elementwise.logic import isnan, where
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.dtypes import DType
from edgewise.ir.ops.rules import check_choice, check_not_empty, normalized, other_axes, pick

_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
"""Hyndman and Fan's alpha and beta."""

_ELEMENT_AT: dict[str, Any] = {
    "lower": lambda n, q: floor((n - 1) * q),
    "higher": lambda n, q: ceil((n - 1) * q),
    "nearest": lambda n, q: round((n - 1) * q),
    "inverted_cdf": lambda n, q: ceil(n * q - 1),
    "closest_observation": lambda n, q: round(n * q) - 1,
}
"""The methods that give an element, and its position among n sorted ones."""

_METHODS = ["linear", "midpoint", "averaged_inverted_cdf", *_PLOTTING_POSITIONS, *_ELEMENT_AT]


class _Samples(NamedTuple):
    """Sorted slices along the last axis, and for each how many elements count."""

    rows: Tracer
    size: Array
    kept_shape: dims.Shape

    def at(self, position: Array) -> Array:
        """`position` has the quantiles' axes, then those of `size`."""
        index = value(clip(array(position, dtypes.i64), 0, self.size - 1))
        kept = range(index.rank - self.size.ndim, index.rank)
        own = [ops.iota(axis=axis, shape=index.shape, dtype=dtypes.i64) for axis in kept]
        return Tracer(ops.gather(value(self.rows), *own, index, axes=tuple(range(self.rows.ndim))))

    def finish(self, found: Array, dtype: DType, keepdims: bool) -> Array:
        found = array(found, dtype)
        if dtype in dtypes.FLOAT:
            found = where((self.size == 0) | isnan(self.at(self.size - 1)), np.nan, found)
        leading = found.shape[: found.ndim - self.size.ndim]
        return found.reshape(leading + self.kept_shape) if keepdims else found


def _samples(a: ArrayLike, axis: Axis, skips_nan: bool) -> _Samples:
    v = value(a)
    axes = normalized(as_axes(v, axis), v.rank)
    others, size = other_axes(axes, v.rank), dims.product(pick(v.shape, axes))
    flat = ops.reshaped(ops.transposed(v, others + axes), (*pick(v.shape, others), size))
    rows = Tracer(ops.sort(flat, axis=flat.rank - 1))
    count = reductions.count_of(rows, -1, False, ~isnan(rows) if skips_nan else None)
    kept_shape = tuple(1 if i in axes else n for i, n in enumerate(v.shape))
    return _Samples(rows, Tracer(value(count, dtypes.i64, rows.shape[:-1])), kept_shape)


def _between(n: Array, q: Array, method: str) -> tuple[Array, Array]:
    """The position of the lower neighbour, and the weight of the upper one."""
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        position = n * q + (alpha + q * (1 - alpha - beta)) - 1
    else:
        position = n * q - 1 if method == "averaged_inverted_cdf" else (n - 1) * q
    low = floor(position)
    if method in ("midpoint", "averaged_inverted_cdf"):
        return low, where(position == low, 0.0, 0.5) + (0.0 if method == "midpoint" else 0.5)
    return low, position - low


def _quantiles(name: str, whole: int, skips_nan: bool) -> Any:
    def function(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axis = None,
        *,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Array:
        check_choice(name, "method", method, _METHODS)
        samples, given = _samples(a, axis, skips_nan), concrete_if_known(q)
        in_range = (given >= 0) & (given <= whole)
        require(in_range, "BoundsError", f"{name} has a q out of range", f"use 0 to {whole}")
        if not skips_nan:
            check_not_empty(name, value(a).type, as_axes(value(a), axis), "middle")
        share = array(array(q) / whole, dtypes.f64)[(...,) + (None,) * samples.size.ndim]
        is_end = method == "linear" and whole == 1 and value(q).dtype not in dtypes.INEXACT
        if method in _ELEMENT_AT or is_end:
            if samples.rows.dtype not in dtypes.FLOAT:  # There is no NaN to give.
                check_not_empty(name, value(a).type, as_axes(value(a), axis), "middle")
            element = samples.at(_ELEMENT_AT["lower" if is_end else method](samples.size, share))
            return samples.finish(element, element.dtype, keepdims)
        dtype = floating(common_dtype([samples.rows, operand(q) / 1]))
        position, weight = _between(samples.size, share, method)
        own, wide = dtypes.widened(floating(samples.rows.dtype)), dtypes.widened(dtype)
        low, high = (array(samples.at(position + step), own) for step in (0, 1))
        from_low = low + (high - low) * array(weight, wide)
        from_high = high - (high - low) * array(1 - weight, wide)
        return samples.finish(where(weight < 0.5, from_low, from_high), dtype, keepdims)

    return array_function(
        named(function, name, f"The quantiles at q, from 0 to {whole}, by one of NumPy's methods.")
    )


def _median(a: ArrayLike, axis: Axis, keepdims: bool, skips_nan: bool) -> Array:
    samples = _samples(a, axis, skips_nan)
    dtype, n = floating(samples.rows.dtype), samples.size
    low, high = (array(samples.at(i // 2), dtypes.widened(dtype)) for i in (n - 1, n))
    return samples.finish(where(n % 2 == 1, low, (low + high) * 0.5), dtype, keepdims)


@array_function
def median(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the two. A NaN gives NaN."""
    return _median(a, axis, keepdims, skips_nan=False)


@array_function
def nanmedian(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """`median` that skips NaN."""
    return _median(a, axis, keepdims, skips_nan=True)


_quantiles("quantile", 1, skips_nan=False)
_quantiles("percentile", 100, skips_nan=False)
_quantiles("nanquantile", 1, skips_nan=True)
_quantiles("nanpercentile", 100, skips_nan=True)
