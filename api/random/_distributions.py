"""Draws from distributions. Each is a function of the generator's bits."""

from __future__ import annotations

import math
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import (
    as_axis,
    as_shape,
    as_size,
    caller,
    common_shape,
    operand,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.elementwise.floats import is_finite
from edgewise.frontend.numpy.indexing.reading import take
from edgewise.frontend.numpy.ordering import argsort
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dims import Shape, Symbolic
from edgewise.ir.dtypes import DType, as_dtype, f32, f64, i64, u64
from edgewise.ir.errors import BoundsError, DTypeError
from edgewise.ir.ops.rules import check_dtype
from edgewise.ir.types import TensorType
from edgewise.random._fractions import (
    exponential,
    fraction,
    long_word,
    rounded_down,
    top_bits,
    words,
)
from edgewise.random._keys import halves, positions, threefry


def _draw_twice(key: ArrayLike, shape: Shape) -> tuple[Value, Value]:
    counter = positions(shape)
    return long_word(key, counter), long_word(key, counter | 2**63)


def _uniform(key: ArrayLike, shape: Shape, dtype: DType) -> Value:
    """Multiples of 2**-53 in [0, 1), as f64, for a result of this type."""
    if dtype == f64:
        return top_bits(long_word(key, positions(shape)), 53, f64)
    return fraction(*words(key, shape))


def _result(shape: Any, dtype: Any, allowed: frozenset[DType], *operands: ArrayLike) -> TensorType:
    shape = common_shape(map(operand, operands)) if shape is None else as_shape(shape)
    result = TensorType(shape, as_dtype(dtype))
    if result.dtype not in allowed:
        names = ", ".join(sorted(dtype.name for dtype in allowed))
        raise DTypeError(f"{caller()} cannot make {result.dtype}", f"use one of {names}")
    return result


@traceable
def bits(key: ArrayLike, shape: Any = (), dtype: Any = "uint32") -> Array:
    """Unsigned integers in which every bit is random."""
    type = _result(shape, dtype, dtypes.UNSIGNED)
    if type.dtype == u64:
        return Tracer(long_word(key, positions(type.shape)))
    return Tracer(ops.cast(words(key, type.shape)[0], type.dtype))


@traceable
def uniform(
    key: ArrayLike,
    shape: Any = None,
    dtype: Any = "float32",
    *,
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
) -> Array:
    """Floats from `low` up to but without `high`. The shape is by default that of the bounds.

    A bound that is not finite in `dtype` gives numbers that are not.
    """
    type = _result(shape, dtype, dtypes.FLOAT, low, high)
    share = _uniform(key, type.shape, type.dtype)
    first, last = (value(bound, type.dtype, type.shape) for bound in (low, high))
    start, end = (ops.cast(bound, f64) for bound in (first, last))
    if type.dtype == f64:  # `end - start` could overflow.
        number = start * (1 - share) + end * share
    else:
        number = rounded_down(start + (end - start) * share, type.dtype)
    is_range = is_finite(first) & is_finite(last) & (first < last)
    rounded_out = is_range & ((number < first) | (number >= last))
    return Tracer(ops.select(rounded_out, first, number))


@traceable
def normal(key: ArrayLike, shape: Any = (), dtype: Any = "float32") -> Array:
    """Floats with mean 0 and variance 1, by the Box-Muller transform."""
    type = _result(shape, dtype, dtypes.FLOAT)
    if type.dtype == f64:
        area, turn = (top_bits(word, 53, f64) for word in _draw_twice(key, type.shape))
        energy = -ops.log(1 - area)
    else:
        a, b = threefry(key, positions(type.shape))
        # The radius has the tails, so it also gets the 8 bits that the angle has no use for.
        energy, turn = exponential(a, b << 24 | 2**23), top_bits(b, 24, f32)
    return Tracer(ops.cast(ops.sqrt(energy * 2) * ops.cos(turn * (2 * math.pi)), type.dtype))


@traceable
def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: Any = None) -> Array:
    """Bools that are True with probability `p`, to within 2**-53. The shape is by default p's."""
    type = _result(shape, f32, dtypes.FLOAT, p)
    return Tracer(_uniform(key, type.shape, type.dtype) < value(p, f64, type.shape))


def _multiply_high(a: Value, b: Value) -> Value:
    """The upper 64 bits of a 128-bit product."""
    (a1, a0), (b1, b0) = ([ops.cast(half, u64) for half in halves(x)] for x in (a, b))
    middle = a1 * b0 + ops.shift_right(a0 * b0, 32)
    return (
        a1 * b1 + ops.shift_right(middle, 32) + ops.shift_right(a0 * b1 + (middle & 2**32 - 1), 32)
    )


def _check_range(low: Value, high: Value, dtype: DType) -> None:
    least, most = dtypes.limits(dtype)
    message = f"randint cannot draw {dtype} from {{0}} up to {{1}}"
    hint = "low must be below high, which is left out, and the type must hold all between"
    first, last = map(ops.splat_value, (low, high))
    if first is None or last is None:
        ok = (low < high) & (low >= least) & (high - 1 <= min(most, 2**63 - 1))
        ops.check.many(ok, low, high, error="BoundsError", message=message, hint=hint)
    elif not least <= int(first) < int(last) <= most + 1:
        raise BoundsError(message.format(first, last), hint)


@traceable
def randint(
    key: ArrayLike, shape: Any, low: ArrayLike, high: ArrayLike, dtype: Any = "int64"
) -> Array:
    """Integers from `low` up to but without `high`, both of which must fit in int64."""
    type = _result(shape, dtype, dtypes.INTEGER, low, high)
    for bound in (low, high):
        check_dtype("randint's bound", value(bound).type, dtypes.INTEGER)
    first, end = (value(bound, i64, type.shape) for bound in (low, high))
    _check_range(first, end, type.dtype)
    # A fraction of 128 bits, times the count, has no bias worth the name for any count.
    count, (coarse, fine) = ops.cast(end - first, u64), _draw_twice(key, type.shape)
    below = coarse * count
    carry = ops.cast(below + _multiply_high(fine, count) < below, u64)
    return Tracer(
        ops.cast(first + ops.cast(_multiply_high(coarse, count) + carry, i64), type.dtype)
    )


@traceable
def permutation(key: ArrayLike, x: Any, axis: int = 0) -> Array:
    """The array x shuffled along an axis. For an integer x, `arange(x)` shuffled."""
    if not isinstance(x, int | Symbolic) and (array := value(x)).rank:
        return take(Tracer(array), permutation(key, array.shape[as_axis(array, axis)]), axis)
    return argsort(bits(key, (as_size(x, "x"),), u64))
