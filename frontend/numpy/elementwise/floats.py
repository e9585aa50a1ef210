"""The parts of floating-point numbers: sign, exponent, fraction and neighbours."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import array_function
from edgewise.frontend.core.operands import caller, common_shape, inexact, operand, promoted, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.elementwise.arithmetic import binary, unary
from edgewise.frontend.numpy.ordering import steps_from_zero
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dtypes import DType
from edgewise.ir.ops.rules import check_dtype
from edgewise.ir.types import TensorType


def real_float(dtype: DType) -> DType:
    """`inexact`, for a function that has no complex form."""
    check_dtype(caller(), TensorType((), dtype), dtypes.ORDERED)
    return inexact(dtype)


def widening(build: Callable[..., Value]) -> Callable[..., Value]:
    """Computes half precision in float32, so that a formula of several steps rounds once."""

    def wide(*xs: Value) -> Value:
        dtype = xs[0].dtype
        return ops.cast(build(*(ops.cast(x, dtypes.widened(dtype)) for x in xs)), dtype)

    return wide


def bits_of(x: Value) -> Value:
    return ops.bitcast(x, dtype=dtypes.signed_like(x.dtype))


def has_sign(x: Value) -> Value:
    return bits_of(x) < 0


def is_finite(x: Value) -> Value:
    return ops.abs_(x) < np.inf


def negated_where(flip: Value, x: Value) -> Value:
    return ops.select(flip, -x, x)


def times_power_of_two(x: Value, exponent: Value) -> Value:
    """In three steps, as 2**exponent may be out of range where the product is not."""
    info = dtypes.finfo(x.dtype)
    reach = info.maxexp - 2
    left = ops.cast(ops.clip(exponent, -3 * reach, 3 * reach), dtypes.signed_like(x.dtype))
    for _ in range(3):
        step = ops.clip(left, -reach, reach)
        power = ops.bitcast((step + (info.maxexp - 1)) << info.nmant, dtype=x.dtype)
        x = ops.select(ops.is_nan(x), x, x * power)  # Keeps XLA from merging constant powers.
        left = left - step
    return x


def binary_exponent(x: Value) -> Value:
    """The e with 2**(e - 1) <= |x| < 2**e, or 0 for zeros, infinities and NaN."""
    info = dtypes.finfo(x.dtype)
    stored = (bits_of(x) >> info.nmant) & (2 * info.maxexp - 1)
    return ops.select(is_finite(x) & (stored > 0), stored - (info.maxexp - 2), 0)


def _next_after(x: Value, toward: Value) -> Value:
    lowest, _ = dtypes.limits(dtypes.signed_like(x.dtype))
    bits, other = bits_of(x), bits_of(toward)
    here, there = steps_from_zero(bits), steps_from_zero(other)
    moved = bits + ops.select(ops.ne(here < there, bits < 0), 1, ops.splat(-1, bits.type))
    moved = ops.select(ops.eq(here, 0), (other & lowest) | 1, moved)
    result = ops.bitcast(ops.select(ops.eq(here, there), other, moved), dtype=x.dtype)
    return ops.select(ops.is_nan(x) | ops.is_nan(toward), np.nan, result)


def _truncate(x: Value) -> Value:
    check_dtype(caller(), x.type, dtypes.ORDERED)
    return ops.select(x < 0, ops.ceil(x), ops.floor(x)) if x.dtype in dtypes.FLOAT else x


def _step(x: Value, at_zero: Value) -> Value:
    return ops.select(ops.eq(x, 0), at_zero, ops.maximum(ops.sign(x), 0))


def _ignoring_nan(choose: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: choose(ops.select(ops.is_nan(a), b, a), ops.select(ops.is_nan(b), a, b))


signbit = unary("signbit", "Whether the sign bit is set, as in -0.", has_sign, real_float)
copysign = binary(
    "copysign",
    "The magnitude of x1 with the sign of x2.",
    lambda a, b: negated_where(has_sign(a) ^ has_sign(b), a),
    real_float,
)
nextafter = binary("nextafter", "The next float from x1 toward x2.", _next_after, real_float)
trunc = unary("trunc", "Rounds toward zero.", _truncate)
unary("fix", "Rounds toward zero.", _truncate)
unary("fabs", "|x|, as a float.", ops.abs_, real_float)
unary("isposinf", "Whether x is +inf.", lambda x: ops.eq(x, np.inf), real_float)
unary("isneginf", "Whether x is -inf.", lambda x: ops.eq(x, -np.inf), real_float)
binary("heaviside", "0 below zero, x2 at zero, and 1 above.", _step, real_float)
binary("fmax", "The larger operand, where NaN loses.", _ignoring_nan(ops.maximum))
binary("fmin", "The smaller operand, where NaN loses.", _ignoring_nan(ops.minimum))


@array_function
def ldexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """x1 * 2**x2."""
    (x,), exponent = promoted(x1, to=real_float), value(x2)
    check_dtype("ldexp's exponent", exponent.type, dtypes.INTEGER)
    shape = common_shape([operand(x1), operand(x2)])
    scale = widening(lambda v: times_power_of_two(v, value(x2, dtypes.i64, shape)))
    return Tracer(scale(value(Tracer(x), shape=shape)))


@array_function
def frexp(x: ArrayLike, /) -> tuple[Array, Array]:
    """The fraction, from 0.5 up to 1 in magnitude, and the exponent of two."""
    (v,) = promoted(x, to=real_float)
    wide = ops.cast(v, dtypes.widened(v.dtype))
    exponent = binary_exponent(wide)
    fraction = ops.cast(times_power_of_two(wide, -exponent), v.dtype)
    return Tracer(fraction), Tracer(ops.cast(exponent, dtypes.i32))


@array_function
def modf(x: ArrayLike, /) -> tuple[Array, Array]:
    """The fractional and the integral part, both with x's sign."""
    (v,) = promoted(x, to=real_float)
    size = negated_where(has_sign(v), v)
    fraction = ops.select(ops.eq(size, np.inf), 0, size - ops.floor(size))
    return Tracer(negated_where(has_sign(v), fraction)), Tracer(_truncate(v))


@array_function
def nan_to_num(
    x: ArrayLike, *, nan: ArrayLike = 0.0, posinf: ArrayLike = None, neginf: ArrayLike = None
) -> Array:
    """Replaces NaN by `nan`, and infinities by the largest finite numbers or those given."""

    def replace(v: Value) -> Value:
        largest = float(dtypes.finfo(v.dtype).max)
        result = ops.select(ops.is_nan(v), value(nan, v.dtype, v.shape), v)
        for sign, given in ((1, posinf), (-1, neginf)):
            new = value(sign * largest if given is None else given, v.dtype, v.shape)
            result = ops.select(ops.eq(v, sign * np.inf), new, result)
        return result

    v = value(x)
    if v.dtype in dtypes.COMPLEX:
        return Tracer(ops.complex_(replace(ops.real(v)), replace(ops.imag(v))))
    return Tracer(replace(v) if v.dtype in dtypes.FLOAT else v)
