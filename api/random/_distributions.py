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
from edgewise.frontend.numpy.ordering import argmax, argsort
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.core import Value
from edgewise.ir.dims import Shape, Symbolic
from edgewise.ir.dtypes import DType, as_dtype, i64, u32, u64
from edgewise.ir.errors import BoundsError, DTypeError, ShapeError
from edgewise.ir.ops.rules import check_dtype
from edgewise.ir.types import TensorType
from edgewise.random._keys import halves, positions, threefry


def _draw(key: ArrayLike, counter: Value) -> Value:
    """64 random bits for each counter."""
    high, low = (ops.cast(word, u64) for word in threefry(key, counter))
    return ops.shift_left(high, 32) | low


def _draw_twice(key: ArrayLike, shape: Shape) -> tuple[Value, Value]:
    counter = positions(shape)
    return _draw(key, counter), _draw(key, counter | 2**63)


def _fraction(random: Value, dtype: DType, precision: int) -> Value:
    """The top bits of an unsigned integer as a multiple of 2**-precision in [0, 1), exactly."""
    top = ops.shift_right(random, 8 * random.dtype.itemsize - precision)
    return ops.cast(ops.cast(top, dtypes.signed_like(top.dtype)), dtype) * 2.0**-precision


def _uniform(key: ArrayLike, shape: Shape, dtype: DType, spare_digits: int = 0) -> Value:
    """Numbers in [0, 1) that `dtype` holds exactly, in the type to compute in."""
    random = value(bits(key, shape, u64 if dtype == dtypes.f64 else u32))
    return _fraction(random, dtypes.widened(dtype), dtypes.finfo(dtype).nmant + 1 - spare_digits)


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
        return Tracer(_draw(key, positions(type.shape)))
    return Tracer(ops.cast(ops.xor(*threefry(key, positions(type.shape))), type.dtype))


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
    fraction = _uniform(key, type.shape, type.dtype)
    first, last = (value(bound, type.dtype, type.shape) for bound in (low, high))
    start, end = (ops.cast(bound, fraction.dtype) for bound in (first, last))
    # `end - start` could overflow.
    number = ops.cast(start * (1 - fraction) + end * fraction, type.dtype)
    is_range = is_finite(first) & is_finite(last) & (first < last)
    rounded_out = is_range & ((number < first) | (number >= last))
    return Tracer(ops.select(rounded_out, first, number))


@traceable
def normal(key: ArrayLike, shape: Any = (), dtype: Any = "float32") -> Array:
    """Floats with mean 0 and variance 1, by the Box-Muller transform."""
    type = _result(shape, dtype, dtypes.FLOAT)
    wide = dtypes.widened(type.dtype)
    words = (
        _draw_twice(key, type.shape) if wide == dtypes.f64 else threefry(key, positions(type.shape))
    )
    area, turn = (_fraction(word, wide, dtypes.finfo(wide).nmant + 1) for word in words)
    radius = ops.sqrt(ops.log(1 - area) * -2)
    return Tracer(ops.cast(radius * ops.cos(turn * (2 * math.pi)), type.dtype))


@traceable
def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: Any = None) -> Array:
    """Bools that are True with probability `p`, to within 2**-24. The shape is by default p's."""
    type = _result(shape, dtypes.f32, dtypes.FLOAT, p)
    return Tracer(_uniform(key, type.shape, type.dtype) < value(p, type.dtype, type.shape))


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


@traceable
def categorical(key: ArrayLike, logits: ArrayLike, axis: int = -1) -> Array:
    """An index along `axis`, drawn with the probabilities `softmax(logits)`.

    A logit of -inf is never drawn beside a finite one. As for argmax, the first NaN always is.
    """
    scores = value(logits)
    check_dtype("categorical", scores.type, dtypes.FLOAT)
    require_at_least(
        scores.shape[as_axis(scores, axis)],
        1,
        lambda: ShapeError(
            f"categorical cannot draw along the empty axis {axis} of {scores.type}",
            "give at least one logit",
        ),
    )
    wide = dtypes.widened(scores.dtype)
    # Half a step keeps clear of 0 and 1, so that the Gumbel noise is finite.
    inside = _uniform(key, scores.shape, wide, spare_digits=1) + float(dtypes.finfo(wide).eps) / 2
    # Beside a large common offset, the noise would be rounded away.
    scores = ops.cast(scores, wide)
    top = value(Tracer(scores).max(axis, keepdims=True), wide, scores.shape)
    scores = scores - ops.select(is_finite(top), top, 0)
    return argmax(Tracer(scores - ops.log(-ops.log(inside))), axis)
