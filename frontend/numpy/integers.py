"""Divisors, and the bits of numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import returns_view
from edgewise.frontend.core.dispatch import array_function, traceable
from edgewise.frontend.core.operands import along_or_flat, as_int, caller, swapped_types, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array
from edgewise.frontend.numpy.elementwise.arithmetic import binary, no_bool, unary
from edgewise.frontend.numpy.layout import moveaxis
from edgewise.frontend.numpy.padding import pad
from edgewise.frontend.numpy.reductions import sum
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least, require_equal
from edgewise.ir.core import Value
from edgewise.ir.errors import DTypeError, ShapeError, TraceError
from edgewise.ir.ops.rules import check_choice, check_dtype


def _unsigned(dtype: dtypes.DType) -> dtypes.DType:
    return np.dtype(f"uint{8 * dtype.itemsize}")


def _magnitude(x: Value) -> Value:
    check_dtype(caller(), x.type, dtypes.INTEGER)
    return ops.cast(ops.abs_(x), _unsigned(x.dtype))


def _gcd(x: Value, y: Value) -> Value:
    def step(a: Value, b: Value) -> list[Value]:
        return [ops.select(ops.eq(b, 0), a, b), ops.rem(a, b)]

    start = [_magnitude(x), _magnitude(y)]
    return ops.cast(ops.build_while(lambda _, b: ~ops.all_(ops.eq(b, 0)), step, start)[0], x.dtype)


def count_bits(x: Value) -> Value:
    """Adds neighbouring counts of 1, 2 and 4 bits, and then all bytes with one product."""
    bits = _magnitude(x)
    full = dtypes.limits(bits.dtype)[1]
    for width in (1, 2, 4):
        mask = full // (2**width + 1)
        bits = (bits & mask) + ((bits >> width) & mask)
    return ops.cast((bits * (full // 255)) >> (8 * x.dtype.itemsize - 8), dtypes.u8)


binary("gcd", "The greatest common divisor.", _gcd)
binary("lcm", "The least common multiple.", lambda a, b: ops.abs_(a) / _gcd(a, b) * ops.abs_(b))
unary("bitwise_count", "How many bits of |x| are set.", count_bits, no_bool)


def _shifts(bitorder: str) -> np.ndarray:
    check_choice(caller(), "bitorder", bitorder, ["big", "little"])
    return np.arange(8, dtype=np.uint8)[:: -1 if bitorder == "big" else 1]


@array_function
def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """Eight truth values to a byte. The last byte is filled with zeros."""
    v, axis = along_or_flat(a, axis)
    check_dtype("packbits", v.type, dtypes.BOOL | dtypes.INTEGER)
    bits = array(moveaxis(Tracer(v), axis, -1) != 0, dtypes.u8)
    count = (bits.shape[-1] + 7) // 8
    bits = pad(bits, {-1: (0, 8 * count - bits.shape[-1])}).reshape(*bits.shape[:-1], count, 8)
    return moveaxis(sum(bits << _shifts(bitorder), -1, dtype=dtypes.u8), -1, axis)


@array_function
def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """The bits of each byte, each as a uint8. `count` says how many to keep."""
    v, axis = along_or_flat(a, axis)
    if v.dtype != dtypes.u8:
        raise DTypeError(f"unpackbits does not take {v.type}", "convert it to uint8 with astype")
    rows = moveaxis(Tracer(v), axis, -1)
    bits = ((rows[..., None] >> _shifts(bitorder)) & 1).reshape(
        *rows.shape[:-1], 8 * rows.shape[-1]
    )
    if count is not None:
        count = as_int(count, "count")
        too_many = f"unpackbits cannot drop {-count} bits of {v.type}", "drop fewer"
        require_at_least(bits.shape[-1] + count, 0, lambda: ShapeError(*too_many))
        missing = dims.maximum(count - bits.shape[-1], 0)
        bits = pad(bits, {-1: (0, missing)})[..., :count]
    return moveaxis(bits, -1, axis)


@traceable
@returns_view
def view(x: ArrayLike, dtype: Any = None) -> Array:
    """The same bytes as another type. One of another width changes the last axis."""
    v = value(x)
    if dtype is None:
        return Tracer(v)
    target = dtypes.as_dtype(dtype)
    if v.dtype in swapped_types():
        raise TraceError(
            f"view cannot read the bytes of {v.type}: the function was given {v.dtype} swapped",
            f"convert that array with .astype(np.{v.dtype}) before the call",
        )
    if v.dtype == target:
        return Tracer(v)
    check_dtype("view", v.type.with_dtype(target), dtypes.INTEGER | dtypes.FLOAT)
    check_dtype("view", v.type, dtypes.ORDERED)
    old, new = _unsigned(v.dtype), _unsigned(target)
    bits: Array = Tracer(ops.cast(v, old) if v.dtype == dtypes.bool_ else ops.reinterpret(v, old))
    if old != new:

        def complaint() -> ShapeError:
            return ShapeError(f"view cannot read {v.type} as {target}", "its last axis must fit")

        if v.rank == 0:
            raise complaint()
        narrow, wide = sorted([old, new], key=lambda dtype: dtype.itemsize)
        shifts = np.arange(0, 8 * wide.itemsize, 8 * narrow.itemsize, dtype=wide)
        length = v.shape[-1] * old.itemsize // new.itemsize
        require_equal(length * new.itemsize, v.shape[-1] * old.itemsize, complaint)
        if new == narrow:
            bits = array(bits[..., None] >> shifts, new).reshape(*v.shape[:-1], length)
        else:
            groups = array(bits, new).reshape(*v.shape[:-1], length, shifts.size)
            bits = sum(groups << shifts, -1, dtype=new)
    return Tracer(ops.reinterpret(value(bits), target))
