"""Making arrays, and changing their element type."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import keeps_order, makes_array
from edgewise.frontend.core.dispatch import array_function, stand_in, traceable
from edgewise.frontend.core.operands import as_shape, as_size, caller, common_dtype, operand, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.dims import Symbolic
from edgewise.ir.dtypes import as_dtype
from edgewise.ir.errors import ShapeError, TraceError


def check_device(device: str | None) -> None:
    """Outside a trace, `device=` has chosen where the function runs, and does not get here."""
    if device is not None:
        raise TraceError(
            f"{caller()} cannot choose the device {device!r} inside a compiled function",
            "leave device= out here, and pass it to jit",
        )


@traceable
@keeps_order
def _astype(x: ArrayLike, dtype: Any, *, device: str | None) -> Array:
    check_device(device)
    return Tracer(value(x, as_dtype(dtype)))


def astype(x: ArrayLike, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Array:
    """Converts. Floats truncate and saturate into integers, and NaN gives 0."""
    may_stay = not copy and isinstance(x, Array) and not x._weak and device in (None, x.device)
    return x if may_stay and x.dtype == as_dtype(dtype) else _astype(x, dtype, device=device)


stand_in(astype, "astype")


@array_function
@makes_array
def copy(x: ArrayLike, /) -> Array:
    """The same elements, in memory of their own."""
    return Tracer(value(x))


@array_function
@makes_array
def full(
    shape: Any, fill_value: ArrayLike, dtype: Any = None, *, device: str | None = None
) -> Array:
    """An array that holds `fill_value` everywhere."""
    check_device(device)
    return Tracer(value(fill_value, None if dtype is None else as_dtype(dtype), as_shape(shape)))


@array_function
@makes_array
def zeros(shape: Any, dtype: Any = None, *, device: str | None = None) -> Array:
    """Zeros, of float64 unless another type is given."""
    return full(shape, 0.0 if dtype is None else 0, dtype, device=device)


@array_function
@makes_array
def ones(shape: Any, dtype: Any = None, *, device: str | None = None) -> Array:
    """Ones, of float64 unless another type is given."""
    return full(shape, 1.0 if dtype is None else 1, dtype, device=device)


@array_function
@makes_array
def empty(shape: Any, dtype: Any = None, *, device: str | None = None) -> Array:
    """The same as `zeros`: no array is ever left undefined."""
    return zeros(shape, dtype, device=device)


@array_function
@makes_array
def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: Any = None,
    shape: Any = None,
    *,
    device: str | None = None,
) -> Array:
    """`full`, with x's shape and type unless others are given."""
    like = value(x)
    shape, dtype = like.shape if shape is None else shape, like.dtype if dtype is None else dtype
    return full(shape, fill_value, dtype, device=device)


@array_function
@makes_array
def zeros_like(
    x: ArrayLike, /, dtype: Any = None, shape: Any = None, *, device: str | None = None
) -> Array:
    """Zeros, with x's shape and type unless others are given."""
    return full_like(x, 0, dtype, shape, device=device)


@array_function
@makes_array
def ones_like(
    x: ArrayLike, /, dtype: Any = None, shape: Any = None, *, device: str | None = None
) -> Array:
    """Ones, with x's shape and type unless others are given."""
    return full_like(x, 1, dtype, shape, device=device)


@array_function
@makes_array
def empty_like(
    x: ArrayLike, /, dtype: Any = None, shape: Any = None, *, device: str | None = None
) -> Array:
    """The same as `zeros_like`."""
    return zeros_like(x, dtype, shape, device=device)


@array_function
def arange(
    start: Any, /, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: str | None = None
) -> Array:
    """start, start + step, ... up to but without stop. With one bound, it starts at 0."""
    check_device(device)
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = (
        float(x) if isinstance(x, float | np.floating) else as_size(x, "a bound")
        for x in (start, stop, step)
    )
    if step == 0 or not all(
        isinstance(x, Symbolic) or math.isfinite(x) for x in (start, stop, step)
    ):
        raise ShapeError(
            f"arange cannot go from {start} to {stop} by {step}",
            "use finite bounds and a step other than 0",
        )
    if any(isinstance(x, float) for x in (start, stop, step)):
        count = math.ceil((float(stop) - float(start)) / float(step))
    else:
        count = (
            (stop - start + step - 1) // step if step > 0 else (start - stop - step - 1) // -step
        )
    exact = common_dtype(
        [operand(x) if not isinstance(x, Symbolic) else 0 for x in (start, stop, step)]
    )
    result = ops.cast(ops.iota(axis=0, shape=(dims.maximum(count, 0),), dtype=dtypes.i64), exact)
    if step != 1:
        result = result * value(step, exact, result.shape)
    if start != 0:
        result = result + value(start, exact, result.shape)
    return Tracer(result if dtype is None else ops.cast(result, as_dtype(dtype)))
