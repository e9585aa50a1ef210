"""Discrete Fourier transforms, as small matrix products. Their lengths must be numbers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import named, numpy_function
from edgewise.frontend.core.operands import (
    Axis,
    as_axes,
    as_axis,
    as_int,
    caller,
    floating,
    promote_types,
    value,
)
from edgewise.frontend.numpy.common import array
from edgewise.ir import dtypes
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_choice, check_dtype

_LARGEST_RADIX = 64


def _turns(exponents: np.ndarray, n: int) -> np.ndarray:
    return np.exp(-2j * np.pi * (exponents % n) / n)


def _twiddles(rows: int, columns: int, n: int, like: Any) -> np.ndarray:
    return _turns(np.outer(np.arange(rows), np.arange(columns)), n).astype(like.dtype)


def _forward(x: Any) -> Any:
    """Along the last axis of a complex array, by Cooley and Tukey's splitting."""
    batch, n = x.shape[:-1], int(x.shape[-1])
    if n <= _LARGEST_RADIX:
        return x @ _twiddles(n, n, n, x)
    radices = [r for r in range(2, _LARGEST_RADIX + 1) if n % r == 0]
    if not radices:
        return _by_convolution(x)
    radix = min(radices, key=lambda r: abs(r - math.isqrt(n)))
    columns = _forward(x.reshape(*batch, radix, n // radix).mT).mT
    return _forward(columns * _twiddles(radix, n // radix, n, x)).mT.reshape(*batch, n)


def _by_convolution(x: Any) -> Any:
    """Bluestein's way, for a length with no small factor."""
    n = int(x.shape[-1])
    length = 1 << (2 * n - 2).bit_length()
    chirp = _turns(np.arange(n) ** 2, 2 * n)
    kernel = np.concatenate([chirp, np.zeros(length - 2 * n + 1), chirp[:0:-1]]).conj()
    response, chirp = (np.fft.fft(kernel) / length).astype(x.dtype), chirp.astype(x.dtype)
    return _backward(_forward(_resized(x * chirp, length)) * response)[..., :n] * chirp


def _backward(x: Any) -> Any:
    return _forward(x.conj()).conj()


def _resized(x: Any, n: int) -> Any:
    x = x[..., :n]
    missing = n - x.shape[-1]
    return x if missing == 0 else np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, missing)])


def _half_forward(x: Any) -> Any:
    return _forward(x)[..., : x.shape[-1] // 2 + 1]


def _half_backward(x: Any) -> Any:
    """The missing half mirrors the given one, so each pair gives twice the real part of one."""
    k = np.arange(n := int(x.shape[-1]))
    return _backward(x * (np.sign(n - 2 * k) + (k > 0)).astype(x.dtype)).real


def _transform(step: Callable[[Any], Any], a: ArrayLike, n: Any, axis: int, norm: Any) -> Array:
    check_choice(caller(), "norm", norm or "backward", ["backward", "ortho", "forward"])
    x: Any = array(a)
    if step is _half_forward:
        check_dtype(caller(), x._type, dtypes.ORDERED)
    axis = as_axis(value(x), axis)
    if n is None:
        n = 2 * x.shape[axis] - 2 if step is _half_backward else x.shape[axis]
    n = as_int(n, "n")
    if n < 1:
        raise ShapeError(f"{caller()} cannot transform {n} points", "use at least one")
    x = np.moveaxis(x.astype(promote_types(floating(x.dtype), dtypes.c64)), axis, -1)
    y = step(_resized(x, n))
    if norm == "ortho":
        y = y * n**-0.5
    elif (norm == "forward") == (step in (_forward, _half_forward)):
        y = y * (1 / n)
    if y.dtype not in dtypes.COMPLEX and value(a).dtype in dtypes.HALF:
        y = y.astype(value(a).dtype)
    return np.moveaxis(y, -1, axis)  # type: ignore[return-value]


def _transform_all(
    last: Callable[[Any], Any], a: ArrayLike, s: Sequence[int] | None, axes: Axis, norm: Any
) -> Array:
    x = array(a)
    axes = as_axes(value(x), range(-len(s), 0) if axes is None and s is not None else axes)
    sizes: Sequence[Any] = [None] * len(axes) if s is None else s
    if len(sizes) != len(axes):
        raise ShapeError(f"{caller()} has sizes {s} for axes {axes}", "give one for each axis")
    other = _forward if last in (_forward, _half_forward) else _backward
    steps = list(zip([*[other] * (len(axes) - 1), last], sizes, axes, strict=False))
    for step, n, axis in steps if last is _half_backward else reversed(steps):
        x = _transform(step, x, x.shape[axis] if n == -1 else n, axis, norm)
    return x


def _define(name: str, step: Callable[[Any], Any], what: str) -> None:
    def one(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
        return _transform(step, a, n, axis, norm)

    def two(a: ArrayLike, s: Any = None, axes: Axis = (-2, -1), norm: str | None = None) -> Array:
        return _transform_all(step, a, s, axes, norm)

    def many(a: ArrayLike, s: Any = None, axes: Axis = None, norm: str | None = None) -> Array:
        return _transform_all(step, a, s, axes, norm)

    for fn, suffix, where in [(one, "", "an axis"), (two, "2", "two axes"), (many, "n", "axes")]:
        numpy_function(f"fft.{name}{suffix}")(
            named(fn, name + suffix, f"The {what}, along {where}.")
        )


_define("fft", _forward, "discrete Fourier transform")
_define("ifft", _backward, "inverse of `fft`")
_define("rfft", _half_forward, "first half of the `fft` of real input")
_define("irfft", _half_backward, "inverse of `rfft`")


def _shifted(x: ArrayLike, axes: Axis, sign: int) -> Array:
    def roll(y: Any, axis: int) -> Any:
        return np.roll(y, sign * (y.shape[axis] // 2), axis)

    return functools.reduce(roll, as_axes(value(x), axes), array(x))


@numpy_function("fft.fftshift")
def fftshift(x: ArrayLike, axes: Axis = None) -> Array:
    """Moves the zero frequency to the middle."""
    return _shifted(x, axes, 1)


@numpy_function("fft.ifftshift")
def ifftshift(x: ArrayLike, axes: Axis = None) -> Array:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
