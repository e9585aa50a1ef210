"""Comparison, logic, bits and choice."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import makes_array
from edgewise.frontend.core.dispatch import array_function, named
from edgewise.frontend.core.operands import (
    Operand,
    common_dtype,
    common_shape,
    dtype_of,
    is_weak,
    operand,
    promoted,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.elementwise.arithmetic import binary, no_bool, unary
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import TraceError
from edgewise.ir.record import OpDef
from edgewise.ir.types import TensorType


def _compare_integers(op: OpDef, a: Operand, b: Operand) -> Value:
    """Exact, also where no type holds both sides."""
    shape, dtype = common_shape([a, b]), common_dtype([a, b])
    if isinstance(a, Tracer) and isinstance(b, Tracer):
        if dtypes.u64 in (a.dtype, b.dtype) and dtypes.SIGNED & {a.dtype, b.dtype}:
            left, right = (value(Tracer(x._value), dtypes.u64, shape) for x in (a, b))
            a_is_signed = a.dtype in dtypes.SIGNED
            negative = value(a if a_is_signed else b, shape=shape) < 0
            return ops.select(negative, _holds(op, -1 if a_is_signed else 1), op(left, right))
        dtype = dtypes.i64 if is_weak(a) or is_weak(b) else dtype
    low, high = dtypes.limits(dtype)
    if not all(isinstance(x, Tracer) or low <= x <= high for x in (a, b)):
        left, right = (0 if isinstance(x, Tracer) else x for x in (a, b))  # type: ignore[assignment]
        return ops.splat(
            _holds(op, (left > right) - (left < right)), TensorType(shape, dtypes.bool_)
        )
    return op(value(a, dtype, shape), value(b, dtype, shape))


def _holds(op: OpDef, sign_of_difference: int) -> bool:
    return bool(op.reference_rule(np.array(sign_of_difference), np.array(0)))


def _comparison(name: str, op: OpDef) -> Callable[[ArrayLike, ArrayLike], Array]:
    def function(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        a, b = operand(x1), operand(x2)
        if dtype_of(a) in dtypes.INTEGER and dtype_of(b) in dtypes.INTEGER:
            return Tracer(_compare_integers(op, a, b))
        return Tracer(op(*promoted(a, b)))

    return array_function(named(function, name, op.doc.replace("a", "x1").replace("b", "x2")))


equal = _comparison("equal", ops.eq)
not_equal = _comparison("not_equal", ops.ne)
less = _comparison("less", ops.lt)
less_equal = _comparison("less_equal", ops.le)
greater = _comparison("greater", ops.gt)
greater_equal = _comparison("greater_equal", ops.ge)


def _truth(_: DType) -> DType:
    return dtypes.bool_


logical_and = binary("logical_and", "Whether both are nonzero.", ops.and_, _truth)
logical_or = binary("logical_or", "Whether either is nonzero.", ops.or_, _truth)
logical_xor = binary("logical_xor", "Whether just one is nonzero.", ops.xor, _truth)
logical_not = unary("logical_not", "Whether x is zero.", ops.not_, _truth)

bitwise_and = binary("bitwise_and", "x1 & x2.", ops.and_)
bitwise_or = binary("bitwise_or", "x1 | x2.", ops.or_)
bitwise_xor = binary("bitwise_xor", "x1 ^ x2.", ops.xor)
bitwise_invert = unary("bitwise_invert", "~x.", ops.not_)
bitwise_left_shift = binary("bitwise_left_shift", "x1 << x2.", ops.shift_left, no_bool)
bitwise_right_shift = binary("bitwise_right_shift", "x1 >> x2.", ops.shift_right, no_bool)


def _is_infinite(x: Value) -> Value:
    if x.dtype in dtypes.COMPLEX:
        return _is_infinite(ops.real(x)) | _is_infinite(ops.imag(x))
    return ops.eq(ops.abs_(x), np.inf) if x.dtype in dtypes.FLOAT else ops.is_nan(x)


isnan = unary("isnan", "Whether x is NaN.", ops.is_nan)
isinf = unary("isinf", "Whether x is infinite.", _is_infinite)
isfinite = unary(
    "isfinite",
    "Whether x is neither NaN nor infinite.",
    lambda x: ~(ops.is_nan(x) | _is_infinite(x)),
)


@array_function
@makes_array
def where(condition: ArrayLike, x1: ArrayLike = None, x2: ArrayLike = None, /) -> Array:
    """x1 where the condition holds, else x2."""
    if x1 is None or x2 is None:
        raise TraceError(
            "where without its two choices gives a shape that depends on the data",
            "write where(condition, x, y)",
        )
    pred, *choices = operand(condition), operand(x1), operand(x2)
    dtype, shape = common_dtype(choices), common_shape([pred, *choices])
    return Tracer(
        ops.select(value(pred, dtypes.bool_, shape), *(value(x, dtype, shape) for x in choices))
    )
