"""Ops that make values from nothing."""

from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.core import Trait, Value
from edgewise.ir.dims import Dim, Shape
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_dtype, check_plain_axes, check_shape
from edgewise.ir.record import define, splat
from edgewise.ir.types import TensorType


@define("constant", Trait.OPAQUE)
def constant(*, value: np.ndarray, shape: Shape, dtype: DType) -> TensorType:
    """The given elements. A single number stands for itself at every position."""
    check_shape("constant", shape)
    result = TensorType(shape, dtype)
    if value.dtype != dtype or value.shape not in ((), shape):
        raise ShapeError(
            f"constant is declared {result}, but holds {TensorType(value.shape, value.dtype)}",
            "give one number, or one for each element",
        )
    return result


constant.reference(lambda *, value, shape, dtype: np.broadcast_to(value, shape))


@define("iota", Trait.OPAQUE)
def iota(*, axis: int, shape: Shape, dtype: DType) -> TensorType:
    """Each element's position along `axis`."""
    check_shape("iota", shape)
    result = TensorType(shape, dtype)
    check_plain_axes("iota", result, (axis,))
    check_dtype("iota", result, dtypes.INTEGER)
    return result


@iota.reference
def _(*, axis: int, shape: tuple[int, ...], dtype: DType) -> Any:
    return np.broadcast_to(np.indices(shape, sparse=True)[axis].astype(dtype), shape)


@define("dim")
def dim(*, size: Dim) -> TensorType:
    """A size, which may hold names, as a number."""
    return TensorType((), dtypes.i64)


dim.reference(lambda *, size: np.int64(size))


def literal(array: np.ndarray) -> Value:
    """A constant that takes over `array`, which nothing may change afterwards."""
    return constant(value=array, shape=array.shape, dtype=array.dtype)


def zeros_like(x: Value) -> Value:
    return splat(0, x.type)


def constant_value(x: Value) -> np.ndarray | None:
    """What a constant holds: all of its elements, or the one number that they all are."""
    op = x.made_by(constant)
    return op.attrs["value"] if op else None


def splat_value(x: Value) -> np.ndarray | None:
    value = constant_value(x)
    return value if value is not None and value.ndim == 0 else None
