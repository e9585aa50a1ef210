"""Fourier transforms in O(n log n): Cooley and Tukey's splitting, down to small products."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.frontend.array import Array, ArrayLike
from edgewise.frontend.layout import concat, moveaxis
from edgewise.frontend.library.common import array, floating, numpy_function
from edgewise.frontend.library.padding import pad
from edgewise.frontend.library.repeating import roll
from edgewise.frontend.operands import Axis, as_axes, as_axis, as_int, caller, value
from edgewise.ir import dtypes
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_choice, check_dtype

_RADIX = 32
"""The longest transform that is one product with a matrix."""


def _roots(rows: int, columns: int, n: int, like: Array) -> np.ndarray:
    turns = np.outer(np.arange(rows), np.arange(columns)) % n / n
    return np.exp(-2j * np.pi * turns).astype(like.dtype)


def _dft(x: Array) -> Array:
    """The forward transform along the last axis of a complex array."""
    *batch, n = x.shape
    if n <= _RADIX:
        return x @ _roots(n, n, n, x)
    radix = next((r for r in range(_RADIX, 1, -1) if n % r == 0), None)
    if radix is None:
        return _by_convolution(x)
    rest = n // radix
    inner = _dft(x.reshape(*batch, radix, rest).mT) * _roots(rest, radix, n, x)
    return _dft(inner.mT).mT.reshape(*batch, n)


def _by_convolution(x: Array) -> Array:
    """Bluestein's form, for a length without a small factor: it needs only powers of two."""
    n = x.shape[-1]
    size = 1 << (2 * n - 2).bit_length()
    chirp = np.exp(-1j * np.pi * (np.arange(n) ** 2 % (2 * n)) / n)
    kernel = np.concatenate([chirp, np.zeros(size - 2 * n + 1), chirp[:0:-1]]).conj()
    response, chirp = (np.fft.fft(kernel) / size).astype(x.dtype), chirp.astype(x.dtype)
    spectrum = _dft(_resized(x * chirp, size)) * response
    return _dft(spectrum.conj()).conj()[..., :n] * chirp


def _resized(x: Array, n: int) -> Array:
    return pad(x[..., :n], {-1: (0, max(n - int(x.shape[-1]), 0))})


def _transform(
    a: ArrayLike, n: int | None, axis: int, norm: str | None, *, inverse: bool, real: bool
) -> Array:
    check_choice(caller(), "norm", norm or "backward", ["backward", "ortho", "forward"])
    v = value(a)
    if real and not inverse:
        check_dtype(caller(), v.type, dtypes.ORDERED)
    x = moveaxis(array(a, dtypes.complex_like(floating(v.dtype))), as_axis(v, axis), -1)
    length = int(x.shape[-1])
    n = as_int(n, "n") if n is not None else 2 * length - 2 if real and inverse else length
    if n < 1:
        raise ShapeError(f"{caller()} cannot transform {n} points", "use at least one")
    if real and inverse:
        half = _resized(x, n // 2 + 1)
        x = concat([half, half[..., 1 : (n + 1) // 2][..., ::-1].conj()], -1)
    result = _dft(_resized(x, n).conj()).conj() if inverse else _dft(_resized(x, n))
    if real:
        result = result.real if inverse else result[..., : n // 2 + 1]
    if norm == "ortho" or inverse != (norm == "forward"):
        result = result * n ** (-0.5 if norm == "ortho" else -1.0)
    return moveaxis(result, -1, axis)


def _define(name: str, *, inverse: bool, real: bool) -> None:
    def along_one(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Any = None) -> Array:
        return _transform(a, n, axis, norm, inverse=inverse, real=real)

    def along_many(a: ArrayLike, s: Any = None, axes: Axis = None, norm: Any = None) -> Array:
        chosen = as_axes(value(a), range(-len(s), 0) if axes is None and s is not None else axes)
        sizes = [None] * len(chosen) if s is None else [None if n == -1 else n for n in s]
        if len(sizes) != len(chosen):
            raise ShapeError(f"{caller()} has sizes {s} for axes {axes}", "give one for each")
        steps = list(zip(sizes, chosen, strict=True))
        for n, axis in steps if inverse else steps[::-1]:
            a = _transform(a, n, axis, norm, inverse=inverse, real=real and axis == chosen[-1])
        return array(a)

    def along_two(a: ArrayLike, s: Any = None, axes: Axis = (-2, -1), norm: Any = None) -> Array:
        return along_many(a, s, axes, norm)

    functions: dict[str, Any] = {"": along_one, "2": along_two, "n": along_many}
    for suffix, function in functions.items():
        function.__name__ = function.__qualname__ = name + suffix
        numpy_function(f"fft.{name}{suffix}")(function)


_define("fft", inverse=False, real=False)
_define("ifft", inverse=True, real=False)
_define("rfft", inverse=False, real=True)
_define("irfft", inverse=True, real=True)


def _shifted(x: ArrayLike, axes: Axis, sign: int) -> Array:
    v = value(x)
    chosen = as_axes(v, axes)
    return roll(x, [sign * (v.shape[axis] // 2) for axis in chosen], chosen)


@numpy_function("fft.fftshift")
def fftshift(x: ArrayLike, axes: Axis = None) -> Array:
    """Moves frequency 0 to the middle."""
    return _shifted(x, axes, 1)


@numpy_function("fft.ifftshift")
def ifftshift(x: ArrayLike, axes: Axis = None) -> Array:
    """Undoes `fftshift`."""
    return _shifted(x, axes, -1)
