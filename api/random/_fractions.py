"""Turns the generator's bits into floats, with enough of them that rare events keep their odds."""

from __future__ import annotations

from edgewise.frontend.core.array import ArrayLike
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dims import Shape
from edgewise.ir.dtypes import DType, f32, f64, i32, i64, u64
from edgewise.random._keys import positions, threefry


def words(key: ArrayLike, shape: Shape) -> tuple[Value, Value]:
    """The high and the low word of a random fraction. The high one is what `bits` gives."""
    a, b = threefry(key, positions(shape))
    return a ^ b, b


def long_word(key: ArrayLike, counter: Value) -> Value:
    """64 random bits for each counter."""
    high, low = (ops.cast(word, u64) for word in threefry(key, counter))
    return ops.shift_left(high, 32) | low


def top_bits(word: Value, count: int, dtype: DType) -> Value:
    """As a multiple of 2**-count in [0, 1), exactly. Processors convert signed integers faster."""
    top = word >> (8 * word.dtype.itemsize - count)
    return ops.cast(ops.cast(top, i32 if count < 32 else i64), dtype) * 2.0**-count


def fraction(high: Value, low: Value) -> Value:
    """53 bits of two words, as an f64 in [0, 1)."""
    return (ops.cast(high, f64) + top_bits(low, 21, f64)) * 2.0**-32


def exponential(high: Value, low: Value) -> Value:
    """-log(1 - x) in f32, for the fraction x of two words. It is finite and above 0.

    f32 cannot hold a fraction near 1, so x and 1 - x are each converted from their own bits.
    """
    x, rest = (
        ops.cast(a, f32) * 2.0**-32 + (top_bits(b, 24, f32) + 2.0**-25) * 2.0**-32
        for a, b in [(high, low), (~high, ~low)]
    )
    series = x * (1 + x * (1 / 2 + x * (1 / 3)))
    return ops.select(x < 2.0**-7, series, -ops.log(rest))


def gumbel(key: ArrayLike, shape: Shape, dtype: DType) -> Value:
    """-log(-log(u)) for a u that keeps clear of 0 and 1, so that it is finite."""
    if dtype == f64:
        return -ops.log(-ops.log(top_bits(long_word(key, positions(shape)), 52, f64) + 2.0**-53))
    high, low = words(key, shape)
    # Fused into an argmax, XLA runs the generator three times.
    return ops.barrier(-ops.log(exponential(~high, ~low)))


def rounded_down(x: Value, dtype: DType) -> Value:
    """An f64 in a narrower type. Rounding down keeps the odds of `x < bound` for each bound."""
    spare = 2 ** (dtypes.finfo(f64).nmant - dtypes.finfo(dtype).nmant) - 1
    bits = ops.bitcast(x, dtype=i64)
    below = ops.bitcast(ops.select(x < 0, bits + spare, bits) & ~spare, dtype=f64)
    exact = x + ops.stop_gradient(below - x)  # The gradient still reaches the bounds.
    return ops.cast(ops.cast(exact, f32), dtype)
