"""Elementwise arithmetic and elementary functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import Declared, Result, returns_view, view_if
from edgewise.frontend.core.dispatch import array_function, named, stand_in
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.operands import (
    as_int,
    floating,
    inexact,
    is_weak,
    operand,
    promoted,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import current
from edgewise.ir.core import Value
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import DTypeError

Exponent: TypeAlias = Any
"""Like ArrayLike, but a Python number stays static outside a trace, so that x**2 is x*x."""


def _unchanged(dtype: DType) -> DType:
    return dtype


def unary(
    name: str, doc: str, build: Callable[[Value], Value], to: Any = _unchanged
) -> Callable[[ArrayLike], Array]:
    """An array function that converts its operand to `to(dtype)` and then calls `build`."""

    def function(x: ArrayLike, /) -> Array:
        return Tracer(build(*promoted(x, to=to)))

    return array_function(named(function, name, doc))


def binary(
    name: str, doc: str, build: Callable[[Value, Value], Value], to: Any = _unchanged
) -> Callable[[ArrayLike, ArrayLike], Array]:
    """Like `unary`, for two operands that are promoted and broadcast."""

    def function(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        return Tracer(build(*promoted(x1, x2, to=to)))

    return array_function(named(function, name, doc))


def no_bool(dtype: DType) -> DType:
    return dtypes.i8 if dtype == dtypes.bool_ else dtype


def _remainder(a: Value, b: Value) -> Value:
    rest, divisor = _floor_divmod(a, b)[1], ops.splat_value(b)
    if a.dtype in dtypes.INTEGER and divisor is not None and divisor > 0:
        watching.observer.read(divisor)
        current().ranges[rest] = 0, int(divisor) - 1
    return rest


def _floor_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    if a.dtype in dtypes.HALF:
        quotient, remainder = _floor_divmod(ops.cast(a, dtypes.f32), ops.cast(b, dtypes.f32))
        return ops.cast(quotient, a.dtype), ops.cast(remainder, a.dtype)
    left_over = ops.rem(a, b)
    overshoots = ops.ne(left_over, 0) & ops.ne(left_over < 0, b < 0)
    remainder = ops.select(overshoots, left_over + b, left_over)
    if a.dtype in dtypes.INTEGER:
        return a / b - ops.cast(overshoots, a.dtype), remainder
    nearly_whole = (a - left_over) / b - ops.cast(overshoots, a.dtype)
    below = ops.floor(nearly_whole)
    quotient = ops.select(nearly_whole - below > 0.5, below + 1, below)
    quotient = ops.select(ops.eq(b, 0) | ops.eq(quotient, 0), ops.floor(a / b), quotient)
    held = ops.stop_gradient(left_over)  # Unlike a constant zero, these differences have a slope.
    zero_with_sign_of_b = ops.select(b < 0, -(held - left_over), left_over - held)
    return quotient, ops.select(ops.eq(remainder, 0), zero_with_sign_of_b, remainder)


def _for_floats(build: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: build(x) if x.dtype in dtypes.INEXACT else x


def _is_bool(x: Value) -> bool:
    return bool(x.dtype == dtypes.bool_)


def _conj(x: Value) -> Value:
    return ops.complex_(ops.real(x), -ops.imag(x)) if x.dtype in dtypes.COMPLEX else x


def _sign(x: Value) -> Value:
    if x.dtype not in dtypes.COMPLEX:
        return ops.sign(x)
    length = ops.select(ops.eq(x, 0), 1, ops.abs_(x))
    return ops.complex_(ops.real(x) / length, ops.imag(x) / length)


add = binary("add", "x1 + x2.", lambda a, b: a | b if _is_bool(a) else a + b)
subtract = binary("subtract", "x1 - x2.", ops.sub)
multiply = binary("multiply", "x1 * x2.", lambda a, b: a & b if _is_bool(a) else a * b)
divide = binary("divide", "x1 / x2, correctly rounded.", ops.div, floating)
floor_divide = binary(
    "floor_divide",
    "x1 // x2. Integers give 0 where x2 is 0.",
    lambda a, b: _floor_divmod(a, b)[0],
    no_bool,
)
remainder = binary("remainder", "x1 % x2. Integers give 0 where x2 is 0.", _remainder, no_bool)
maximum = binary("maximum", ops.maximum.doc, ops.maximum)
minimum = binary("minimum", ops.minimum.doc, ops.minimum)
atan2 = binary("atan2", "The angle of the point (x2, x1).", ops.atan2, inexact)

negative = unary("negative", "-x.", ops.neg)
positive = unary("positive", "+x.", lambda x: x)
abs = unary("abs", "|x|.", lambda x: x if _is_bool(x) else ops.abs_(x))
sign = unary("sign", "-1, 0 or 1, and NaN for NaN. For complex numbers, x / |x|.", _sign)
square = unary("square", "x * x.", lambda x: x * x, no_bool)
reciprocal = unary("reciprocal", "1 / x, in x's type.", lambda x: 1 / x, no_bool)
floor = unary("floor", ops.floor.doc, _for_floats(ops.floor))
ceil = unary("ceil", ops.ceil.doc, _for_floats(ops.ceil))
sqrt, exp, expm1, log, log1p, sin, cos, tanh = (
    unary(op.name, op.doc, op, inexact)
    for op in (ops.sqrt, ops.exp, ops.expm1, ops.log, ops.log1p, ops.sin, ops.cos, ops.tanh)
)
conj = unary("conj", "The complex conjugate.", _conj, no_bool)


@array_function
@returns_view
def real(x: ArrayLike, /) -> Array:
    """The real part."""
    v = value(x)
    return Tracer(ops.real(v) if v.dtype in dtypes.COMPLEX else v, is_weak(operand(x)))


@array_function
@view_if(lambda result: result.argument().dtype.kind == "c")
def imag(x: ArrayLike, /) -> Array:
    """The imaginary part."""
    v = value(x)
    part = ops.imag if v.dtype in dtypes.COMPLEX else ops.zeros_like
    return Tracer(part(v), is_weak(operand(x)))


@array_function
def divmod(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Array, Array]:
    """`(x1 // x2, x1 % x2)`."""
    quotient, left_over = _floor_divmod(*promoted(x1, x2, to=no_bool))
    return Tracer(quotient), Tracer(left_over)


def _returns_its_integers(result: Result) -> bool:
    """NumPy's `round` did, before 2.4."""
    is_same = result.array.dtype.kind in "iu" and result.array._value is value(result.argument())
    return is_same and np.round(integers := np.zeros(1, int)) is integers


@array_function
@Declared(Result.argument, _returns_its_integers, keeps_order=True)
def round(x: ArrayLike, /, decimals: int = 0) -> Array:
    """Rounds to `decimals` places, halves to even."""
    v, decimals = value(x), as_int(decimals, "decimals")
    if v.dtype in dtypes.COMPLEX:
        return Tracer(
            ops.complex_(*(value(round(part(Tracer(v)), decimals)) for part in (real, imag)))
        )
    if v.dtype not in dtypes.FLOAT and decimals >= 0:
        return Tracer(ops.cast(v, dtypes.f16) if _is_bool(v) else v)
    if decimals == 0:
        return Tracer(ops.round_(v))
    wide = ops.cast(v, dtypes.widened(floating(v.dtype)))
    scale = 10.0 ** min(max(decimals, -decimals), 308)
    rounded = ops.round_(wide * scale) / scale if decimals > 0 else ops.round_(wide / scale) * scale
    return Tracer(ops.cast(rounded, v.dtype))


@array_function
def pow(x1: ArrayLike, x2: Exponent, /) -> Array:
    """x1 ** x2. An integer to a negative power is an error."""
    base, exponent = promoted(x1, x2, to=no_bool)
    is_integer = base.dtype in dtypes.INTEGER
    negative_power = "an integer has no negative power", "convert the base to a float type"
    if type(x2) in (int, float) and x2 == 0.5:
        return Tracer(ops.sqrt(base))
    if type(x2) is int and is_integer and x2 < 0:
        raise DTypeError(*negative_power)
    if type(x2) in (int, float) and (is_integer or x2 in (0, 1, 2, 3, 4)):
        wide = ops.cast(base, dtypes.widened(base.dtype))
        return Tracer(ops.cast(_repeated_product(wide, int(x2)), base.dtype))
    if not is_integer:
        return Tracer(ops.pow_(base, exponent))
    if base.dtype in dtypes.SIGNED:
        message, hint = negative_power
        ops.check.many(exponent >= 0, error="DTypeError", message=message, hint=hint)

    def next_bit(result: Value, square: Value, bits: Value) -> list[Value]:
        return [
            ops.select(ops.eq(bits & 1, 1), result * square, result),
            square * square,
            bits >> 1,
        ]

    start = [ops.splat(1, base.type), base, exponent]
    return Tracer(ops.build_while(lambda _, __, bits: ~ops.all_(bits <= 0), next_bit, start)[0])


def _repeated_product(x: Value, count: int) -> Value:
    if count < 2:
        return x if count else ops.splat(1, x.type)
    half = _repeated_product(x, count // 2)
    return half * half * x if count % 2 else half * half


stand_in(round, "around")
binary("fmod", ops.rem.doc, ops.rem, no_bool)
unary("rint", ops.round_.doc, lambda x: value(round(Tracer(x))), inexact)
