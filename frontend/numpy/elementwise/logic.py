"""Comparison, logic, bits and choice."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import makes_array
from edgewise.frontend.core.dispatch import array_function, named
from edgewise.frontend.core.operands import (
    Operand,
    broadcast_value,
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

_MIRRORED = {ops.lt: ops.gt, ops.le: ops.ge, ops.gt: ops.lt, ops.ge: ops.le}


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


def _compare_with_float(op: OpDef, x: Operand, whole: Any) -> Value:
    """Python compares its own numbers exactly. Only a tie after rounding hides a difference."""
    dtype, shape = dtypes.f64, common_shape([x, whole])
    if isinstance(whole, Tracer):
        rounded = value(whole, dtype)
        is_past_end = rounded >= float(dtypes.limits(whole.dtype)[1])
        exact = op(ops.cast(rounded, whole.dtype), whole._value)
        at_tie = ops.select(is_past_end, op(rounded, 0), exact)
    elif (nearest := nearest_float(whole)) == whole:
        return op(value(x, dtype, shape), value(nearest, dtype, shape))
    else:
        rounded, at_tie = value(nearest, dtype), value(_holds(op, 1 if nearest > whole else -1))
    a, b = value(x, dtype, shape), broadcast_value(rounded, shape)
    return ops.select(ops.eq(a, b), broadcast_value(at_tie, shape), op(a, b))


def nearest_float(whole: int) -> float:
    return float(whole) if abs(whole) <= sys.float_info.max else np.inf if whole > 0 else -np.inf


def is_python_integer(x: Operand) -> bool:
    return is_weak(x) and dtype_of(x) in dtypes.INTEGER


def _is_python_float(x: Operand) -> bool:
    return is_weak(x) and dtype_of(x) in dtypes.FLOAT


def must_not_promote(a: Operand, b: Operand) -> bool:
    """Whether a Python integer meets integers, and so may share only a float type with them."""
    are_whole = dtypes.INEXACT.isdisjoint([dtype_of(a), dtype_of(b)])
    return are_whole and (is_python_integer(a) or is_python_integer(b))


def _holds(op: OpDef, sign_of_difference: int) -> bool:
    return bool(op.reference_rule(np.array(sign_of_difference), np.array(0)))


def _comparison(name: str, op: OpDef) -> Callable[[ArrayLike, ArrayLike], Array]:
    def function(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        a, b = operand(x1), operand(x2)
        types = {dtype_of(a), dtype_of(b)}
        if types <= dtypes.INTEGER | dtypes.BOOL and types != dtypes.BOOL:
            return Tracer(_compare_integers(op, a, b))
        if _is_python_float(a) and is_python_integer(b):
            return Tracer(_compare_with_float(op, a, b))
        if _is_python_float(b) and is_python_integer(a):
            return Tracer(_compare_with_float(_MIRRORED.get(op, op), b, a))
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
            "where needs its two choices", "write where(condition, x, y), or nonzero(condition)"
        )
    pred, *choices = operand(condition), operand(x1), operand(x2)
    dtype, shape = common_dtype(choices), common_shape([pred, *choices])
    return Tracer(
        ops.select(value(pred, dtypes.bool_, shape), *(value(x, dtype, shape) for x in choices))
    )
