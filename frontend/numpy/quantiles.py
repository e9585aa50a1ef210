"""Medians and quantiles."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import array_function, named
from edgewise.frontend.core.operands import (
    Axis,
    as_axes,
    caller,
    common_dtype,
    floating,
    operand,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array, concrete_if_known, require
from edgewise.frontend.numpy.elementwise.arithmetic import ceil, floor, round
from edgewise.frontend.numpy.elementwise.clipping import clip
from edgewise.frontend.numpy.elementwise.logic import isfinite, isinf, isnan, where
from edgewise.frontend.numpy.layout import concat
from edgewise.frontend.numpy.weighted_quantiles import weighted_quantile
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import (
    check_choice,
    check_dtype,
    check_not_empty,
    normalized,
    other_axes,
    pick,
)

_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
"""Hyndman and Fan's alpha and beta."""


def _closest_observation(n: Array, q: Array) -> Array:
    """The nearest element, and of two the one that is even if counted from 1."""
    position = n * q - 1 - 0.5
    return where(position % 2 == 1, position, floor(position) + 1)


_ELEMENT_AT: dict[str, Any] = {
    "lower": lambda n, q, last: floor(last * q),
    "higher": lambda n, q, last: ceil(last * q),
    "nearest": lambda n, q, last: round(last * q),
    "inverted_cdf": lambda n, q, last: ceil(n * q - 1),
    "closest_observation": lambda n, q, last: _closest_observation(n, q),
}
"""The methods that give an element, and its position among n sorted ones."""

_METHODS = ["linear", "midpoint", "averaged_inverted_cdf", *_PLOTTING_POSITIONS, *_ELEMENT_AT]


class _Samples(NamedTuple):
    """Slices along the first axis, and how many of their least elements count."""

    columns: Tracer
    size: Array
    """It has the other axes, with a size of 1 where all slices are alike."""
    skips_nan: bool
    kept_shape: dims.Shape

    def at(self, *positions: Array) -> list[Array]:
        """The sorted elements at each, and then all that was looked up, for `finish`.

        A position has the quantiles' axes, then those of `size`.
        """
        x, leading = value(self.columns), positions[0].shape[: -self.size.ndim or None]
        count, others = dims.product(leading), x.shape[1:]
        places = [
            clip(array(position, dtypes.i64), 0, self.size - 1).reshape(count, *self.size.shape)
            for position in positions
        ]
        if self._may_hold_nan:  # It sorts even after what was left out.
            places.append(Tracer(value(x.shape[0] - 1, dtypes.i64, (1, *self.size.shape))))
        joined = concat(places)
        spread = value(joined, dtypes.i64, (joined.shape[0], *others))
        found = ops.kth.many(x, spread, axis=0)[0]
        parts = [ops.slice_axis(found, 0, i * count, count) for i in range(len(positions))]
        return [*(Tracer(part).reshape(*leading, *others) for part in parts), Tracer(found)]

    @property
    def _may_hold_nan(self) -> bool:
        return self.columns.dtype in dtypes.FLOAT and not self.skips_nan

    def finish(self, result: Array, found: Array, dtype: DType, keepdims: bool) -> Array:
        result = array(result, dtype)
        if dtype in dtypes.FLOAT:
            is_spoiled = isnan(found[-1]) if self._may_hold_nan else False
            result = where((self.size == 0) | is_spoiled, np.nan, result)
        leading = result.shape[: result.ndim - self.size.ndim]
        return result.reshape(leading + self.kept_shape) if keepdims else result


def _samples(a: ArrayLike, axis: Axis, skips_nan: bool) -> _Samples:
    v = value(a)
    axes = normalized(as_axes(v, axis), v.rank)
    others, size = other_axes(axes, v.rank), dims.product(pick(v.shape, axes))
    check_dtype(caller(), v.type, dtypes.ORDERED)
    kept = ~isnan(a) if skips_nan and v.dtype in dtypes.FLOAT else None
    count = reductions.count_of(a, axis, False, kept)
    count = value(count, dtypes.i64, (1,) * len(others) if kept is None else pick(v.shape, others))
    columns = ops.reshaped(ops.transposed(v, axes + others), (size, *pick(v.shape, others)))
    kept_shape = tuple(1 if i in axes else n for i, n in enumerate(v.shape))
    return _Samples(Tracer(columns), Tracer(count), skips_nan, kept_shape)


def _position(size: Array, q: Array, method: str) -> Array:
    """Where a quantile lies among the sorted elements. As in NumPy, each op rounds to q's type."""
    n, last = array(size, q.dtype), array(size - 1, q.dtype)
    if method in _ELEMENT_AT:
        position = _ELEMENT_AT[method](n, q, last)
    elif method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        position = n * q + (alpha + q * (1 - alpha - beta)) - 1
    else:
        position = n * q - 1 if method == "averaged_inverted_cdf" else last * q
    if q.dtype == dtypes.f16:  # It cannot count past 65504.
        return where(isfinite(n), position, _position(size, array(q, dtypes.f32), method))
    return position


def _upper_weight(position: Array, method: str) -> Array:
    fraction = position - floor(position)
    if method in ("midpoint", "averaged_inverted_cdf"):
        return where(fraction == 0, 0.0, 0.5) + (0.0 if method == "midpoint" else 0.5)
    return fraction


def _interpolated(low: Array, high: Array, weight: Array, dtype: DType) -> Array:
    """NumPy's formula, unless the gap overflows. An element without weight is not looked at."""
    up, down = (Tracer(value(w, dtype, low.shape)) for w in (weight, 1 - weight))
    a, b = where(weight == 1, high, low), where(weight == 0, low, high)
    gap = b - a
    result = where(weight < 0.5, a + gap * up, b - gap * down)
    result = where(isfinite(gap), result, where(isinf(a) | isinf(b), a + b, a * down + b * up))
    rise = where(isfinite(low) & isfinite(high), high - low, 0)
    slopes = [(value(x, dtype), value(s, dtype)) for x, s in ((a, down), (b, up), (up, rise))]
    return Tracer(ops.sloped(value(result, dtype), *slopes))


def _quantile(
    name: str,
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    method: str = "linear",
    keepdims: bool = False,
    weights: ArrayLike = None,
) -> Array:
    """NumPy's quantile or percentile of that name."""
    check_choice(name, "method", method, _METHODS)
    whole, skips_nan = 100 if "percentile" in name else 1, name.startswith("nan")
    given = concrete_if_known(q)
    in_range = (given >= 0) & (given <= whole)
    require(in_range, "BoundsError", f"{name} has a q out of range", f"use 0 to {whole}")
    share = array(q, dtypes.f32 if value(q).dtype == dtypes.bf16 else None) / whole
    if weights is not None:
        if method != "inverted_cdf":
            raise ShapeError(f"{name} takes no weights for {method!r}", 'use method="inverted_cdf"')
        return weighted_quantile(a, share, axis, weights, keepdims, skips_nan)
    samples = _samples(a, axis, skips_nan)
    if method == "linear" and whole == 1 and value(q).dtype not in dtypes.INEXACT:
        method = "lower"
    if not skips_nan or (method in _ELEMENT_AT and samples.columns.dtype not in dtypes.FLOAT):
        check_not_empty(name, value(a).type, as_axes(value(a), axis), "middle")
    position = _position(samples.size, share[(...,) + (None,) * samples.size.ndim], method)
    below = array(floor(position), dtypes.i64)
    if method in _ELEMENT_AT:
        element, found = samples.at(below)
        return samples.finish(element, found, element.dtype, keepdims)
    dtype = floating(common_dtype([samples.columns, operand(q) / 1]))
    own = dtypes.widened(floating(samples.columns.dtype))
    low, high, found = (array(x, own) for x in samples.at(below, below + 1))
    result = _interpolated(low, high, _upper_weight(position, method), dtypes.widened(dtype))
    return samples.finish(result, found, dtype, keepdims)


def _quantiles(name: str, whole: int) -> Any:
    def function(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axis = None,
        *,
        method: str = "linear",
        keepdims: bool = False,
        weights: ArrayLike = None,
    ) -> Array:
        return _quantile(name, a, q, axis, method, keepdims, weights)

    return array_function(
        named(function, name, f"The quantiles at q, from 0 to {whole}, by one of NumPy's methods.")
    )


def _median(name: str, a: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Array:
    samples = _samples(a, axis, name.startswith("nan"))
    dtype, n = floating(samples.columns.dtype), samples.size
    low, high, found = (array(x, dtypes.widened(dtype)) for x in samples.at((n - 1) // 2, n // 2))
    mean = where(isfinite(low + high), (low + high) * 0.5, low * 0.5 + high * 0.5)
    return samples.finish(where(n % 2 == 1, low, mean), found, dtype, keepdims)


@array_function
def median(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the two. A NaN gives NaN."""
    return _median("median", a, axis, keepdims)


@array_function
def nanmedian(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """`median` that skips NaN."""
    return _median("nanmedian", a, axis, keepdims)


_quantiles("quantile", 1)
_quantiles("percentile", 100)
_quantiles("nanquantile", 1)
_quantiles("nanpercentile", 100)
