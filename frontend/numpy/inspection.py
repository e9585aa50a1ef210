"""Questions about types and shapes. They compute nothing, in a trace or outside."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.frontend.core.dispatch import stand_in
from edgewise.frontend.core.operands import (
    PYTHON_DTYPES,
    as_shape,
    broadcast_shape,
    common_dtype,
    operand,
    promote_types,
)
from edgewise.ir import dtypes
from edgewise.ir.dims import Symbolic
from edgewise.ir.dtypes import DType, as_dtype
from edgewise.ir.errors import DTypeError
from edgewise.ir.ops.rules import check_choice, check_dtype, check_shape
from edgewise.ir.types import TensorType

_KINDS = {
    "bool": dtypes.BOOL,
    "signed integer": dtypes.SIGNED,
    "unsigned integer": dtypes.UNSIGNED,
    "integral": dtypes.INTEGER,
    "real floating": dtypes.FLOAT,
    "complex floating": dtypes.COMPLEX,
    "numeric": dtypes.NUMBER,
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(x: Any) -> DType:
    is_array = isinstance(x, Array | np.ndarray | np.generic)
    return as_dtype(dtypes.native(x.dtype) if is_array else x)


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a float type, or of a complex type's parts. It may be given an array."""
    check_dtype("finfo", TensorType((), _dtype_of(type)), dtypes.INEXACT)
    dtype = dtypes.real_part(_dtype_of(type))
    info = dtypes.finfo(dtype)
    eps, largest, smallest = map(float, (info.eps, info.max, info.smallest_normal))
    return FloatInfo(info.bits, eps, largest, -largest, smallest, dtype)


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer type. It may be given an array."""
    dtype = _dtype_of(type)
    check_dtype("iinfo", TensorType((), dtype), dtypes.INTEGER)
    lowest, highest = dtypes.limits(dtype)
    return IntegerInfo(8 * dtype.itemsize, highest, lowest, dtype)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether a type is the given one, of a kind such as "integral", or any of a tuple of these."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return bool(as_dtype(dtype) == as_dtype(kind))
    check_choice("isdtype", "kind", kind, list(_KINDS))
    return as_dtype(dtype) in _KINDS[kind]


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The type that arithmetic on these arrays, types and Python numbers gives."""
    if not arrays_and_dtypes:
        raise DTypeError("result_type is given nothing", "pass arrays or types")

    def example(x: Any) -> Any:
        if isinstance(x, Array) or type(x) in PYTHON_DTYPES:
            return x
        return operand(x) if isinstance(x, Symbolic) else _Typed(_dtype_of(x))

    return common_dtype(map(example, arrays_and_dtypes))


class _Typed(Array):
    """An operand of which only the type is asked."""

    def __init__(self, dtype: DType) -> None:
        self._type = TensorType((), dtype)


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether promotion may turn one type, or an array's, into another."""
    return bool(promote_types(_dtype_of(from_), as_dtype(to)) == as_dtype(to))


def broadcast_shapes(*shapes: Any) -> tuple[Any, ...]:
    """The shape that arrays of these shapes broadcast to."""
    types = [TensorType(as_shape(shape), dtypes.bool_) for shape in shapes]
    for type in types:
        check_shape("broadcast_shapes", type.shape)
    return broadcast_shape(*types)


stand_in(result_type, "result_type")
stand_in(can_cast, "can_cast")
