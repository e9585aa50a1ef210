"""Elementwise functions. Most are edgewise's own, under TensorFlow's names."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike, Known
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import as_shape, caller, floating, inexact, promoted, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.elementwise import arithmetic, elementary, floats, logic
from edgewise.frontend.numpy.slopes import with_derivatives_of
from edgewise.frontend.numpy.training import probabilities
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_same_dtype, check_same_shape
from edgewise.math._define import evaluated, of_input, of_real, of_x, of_x_and_y


def _same_x(module: Any, names: str) -> list[Callable[..., Array]]:
    return [of_x(name, getattr(module, name)) for name in names.split()]


def _same_x_and_y(module: Any, names: str) -> list[Callable[..., Array]]:
    return [of_x_and_y(name, getattr(module, name)) for name in names.split()]


abs, negative, sign, square, conj = _same_x(arithmetic, "abs negative sign square conj")
ceil, floor, round, reciprocal = _same_x(arithmetic, "ceil floor round reciprocal")
sqrt, exp, expm1, log, log1p = _same_x(arithmetic, "sqrt exp expm1 log log1p")
sin, cos, tanh = _same_x(arithmetic, "sin cos tanh")
tan, sinh, cosh = _same_x(elementary, "tan sinh cosh")
asin, acos, atan, asinh, acosh, atanh = _same_x(elementary, "asin acos atan asinh acosh atanh")
rint = of_real("rint", ops.round_, ops.round_.doc)
real, imag = of_input("real", arithmetic.real), of_input("imag", arithmetic.imag)
angle = of_input("angle", elementary.angle)

add, subtract, multiply, divide = _same_x_and_y(arithmetic, "add subtract multiply divide")
pow, maximum, minimum = _same_x_and_y(arithmetic, "pow maximum minimum")
truediv = of_x_and_y("truediv", arithmetic.divide)
floordiv = of_x_and_y("floordiv", arithmetic.floor_divide)
floormod, mod = (of_x_and_y(name, arithmetic.remainder) for name in ("floormod", "mod"))

equal, not_equal, less, less_equal = _same_x_and_y(logic, "equal not_equal less less_equal")
greater, greater_equal = _same_x_and_y(logic, "greater greater_equal")
logical_and, logical_or, logical_xor = _same_x_and_y(logic, "logical_and logical_or logical_xor")
logical_not = of_x("logical_not", logic.logical_not)
is_finite = of_x("is_finite", logic.isfinite)
is_inf, is_nan = of_x("is_inf", logic.isinf), of_x("is_nan", logic.isnan)


@traceable
def atan2(y: ArrayLike, x: ArrayLike, name: str | None = None) -> Array:
    """The angle of the point (x, y)."""
    return arithmetic.atan2(y, x)


@traceable
def nextafter(x1: ArrayLike, x2: ArrayLike, name: str | None = None) -> Array:
    """The next float from x1 toward x2."""
    return floats.nextafter(x1, x2)


def _squared_difference(x: ArrayLike, y: ArrayLike) -> Array:
    """conj(x - y) * (x - y)."""
    difference = arithmetic.subtract(x, y)
    return arithmetic.conj(difference) * difference


squared_difference = of_x_and_y("squared_difference", _squared_difference)
rsqrt = of_x("rsqrt", lambda x: evaluated(lambda v: 1 / ops.sqrt(v), x, to=inexact), "1 / sqrt(x).")


def _zero_where(label: str, zero: int, formula: Callable[[Value, Value], Value], doc: str) -> Any:
    """A function that is 0 where its operand number `zero` is.

    There it keeps the formula's gradient, unless the formula is singular. Then it has none.
    """

    def guarded(*xs: Value) -> Value:
        is_zero = ops.eq(xs[zero], 0)
        found = formula(*xs)
        is_singular = is_zero & ~floats.is_finite(found)
        smooth = formula(*(ops.select(is_singular, 1, x) for x in xs))
        smooth = ops.select(is_singular, 0, smooth)
        return with_derivatives_of(ops.select(is_zero, 0, found), smooth)

    doc = f"{doc}, but 0 where {'xy'[zero]} is 0, whatever the other operand is."
    return of_x_and_y(label, lambda x, y: evaluated(guarded, x, y, to=floating), doc)


divide_no_nan = _zero_where("divide_no_nan", 1, ops.div, "x / y")
multiply_no_nan = _zero_where("multiply_no_nan", 1, ops.mul, "x * y")
xdivy = _zero_where("xdivy", 0, ops.div, "x / y")
xlogy = _zero_where("xlogy", 0, lambda x, y: x * ops.log(y), "x * log(y)")
xlog1py = _zero_where("xlog1py", 0, lambda x, y: x * ops.log1p(y), "x * log1p(y)")
reciprocal_no_nan = of_x("reciprocal_no_nan", lambda x: divide_no_nan(1, x), "1 / x, or 0 at 0.")


def _softplus(x: Value) -> Value:
    return value(elementary.logaddexp(Tracer(x), 0))


sigmoid = of_x("sigmoid", probabilities.sigmoid)
log_sigmoid = of_real("log_sigmoid", lambda x: -_softplus(-x), "log(sigmoid(x)).")


@traceable
def softplus(features: ArrayLike, name: str | None = None) -> Array:
    """log(1 + exp(features)), without overflow."""
    return evaluated(_softplus, features)


def _softsign(x: Value) -> Value:
    size = 1 + ops.abs_(x)
    return ops.sloped(ops.select(size < np.inf, x / size, ops.sign(x)), (x, 1 / size / size))


@traceable
def softsign(features: ArrayLike, name: str | None = None) -> Array:
    """features / (1 + |features|)."""
    return evaluated(_softsign, features)


@traceable
def scalar_mul(scalar: ArrayLike, x: Any, name: str | None = None) -> Any:
    """`scalar * x`, for an array or `IndexedSlices`."""
    if value(scalar).rank:
        raise ShapeError(f"scalar_mul needs a scalar, but has {value(scalar).type}", "use multiply")
    if isinstance(x, IndexedSlices):
        return x._replace(values=multiply(scalar, x.values))
    return multiply(scalar, x)


def _check_list(items: Any, name: str) -> None:
    if not isinstance(items, list | tuple):
        raise ShapeError(f"{caller()} needs a list for {name}", "put the arrays in a list")


@traceable
def add_n(inputs: Sequence[ArrayLike], name: str | None = None) -> Array:
    """The sum of arrays of one shape."""
    _check_list(inputs, "inputs")
    if not inputs:
        raise ShapeError(f"{caller()} is given no arrays", "pass at least one")
    for x in inputs:
        check_same_shape(caller(), value(inputs[0]).type, value(x).type)
    return Tracer(floats.widening(lambda *xs: functools.reduce(ops.add, xs))(*promoted(*inputs)))


@traceable
def accumulate_n(
    inputs: Sequence[ArrayLike],
    shape: Known = None,
    tensor_dtype: Any = None,
    name: str | None = None,
) -> Array:
    """`add_n`, whose result must have the shape and the type that are given."""
    total = add_n(inputs)
    if shape is not None:
        check_same_shape(caller(), total._type, total._type.with_shape(as_shape(shape)))
    if tensor_dtype is not None:
        check_same_dtype(
            caller(), total._type, total._type.with_dtype(dtypes.as_dtype(tensor_dtype))
        )
    return total


@traceable
def polyval(coeffs: Sequence[ArrayLike], x: ArrayLike, name: str | None = None) -> Array:
    """The polynomial whose coefficients, numbers or arrays, start with the highest power's."""
    _check_list(coeffs, "coeffs")

    def horner(x: Value, *terms: Value) -> Value:
        return functools.reduce(lambda total, term: total * x + term, terms or [ops.zeros_like(x)])

    return evaluated(horner, x, *coeffs, to=arithmetic.no_bool)
