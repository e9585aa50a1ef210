"""clip, the rectifiers and saturating casts."""

from __future__ import annotations

from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import keeps_order
from edgewise.frontend.core.dispatch import array_function, traceable
from edgewise.frontend.core.operands import (
    Operand,
    common_dtype,
    common_shape,
    dtype_of,
    is_weak,
    kind_rank,
    operand,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dims import Shape
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import DTypeError
from edgewise.ir.ops.rules import check_dtype
from edgewise.ir.types import TensorType


def _bound(bound: Operand | None, is_upper: bool, dtype: DType, shape: Shape) -> Value:
    """A missing bound has no effect, nor has a Python integer beyond the range on its own side."""
    limit = dtypes.limits(dtype)[is_upper]
    if bound is None:
        return ops.splat(limit, TensorType(shape, dtype))
    if dtype in dtypes.FLOAT and type(bound) is int and abs(bound) > 1e308:
        bound = float("inf" if bound > 0 else "-inf")
    elif dtype in dtypes.INTEGER and type(bound) is int:
        bound = min(bound, limit) if is_upper else max(bound, limit)
    elif dtype in dtypes.INTEGER and isinstance(bound, Tracer) and is_weak(bound):
        inside = ops.minimum if is_upper else ops.maximum
        bound = Tracer(inside(bound._value, min(limit, 2**63 - 1)), weak=True)
    return value(bound, dtype, shape)


def _clip(
    x: Operand, low: Operand | None, high: Operand | None, dtype: DType, shape: Shape
) -> Array:
    check_dtype("clip", TensorType(shape, dtype), dtypes.ORDERED)
    bounds = _bound(low, False, dtype, shape), _bound(high, True, dtype, shape)
    return Tracer(ops.clip(value(x, dtype, shape), *bounds))


@array_function
@keeps_order
def clip(x: ArrayLike, /, min: ArrayLike = None, max: ArrayLike = None) -> Array:
    """`minimum(maximum(x, min), max)`: NaN in any of them gives NaN, and min > max gives max."""
    x, low, high = operand(x), *(None if b is None else operand(b) for b in (min, max))
    given = [y for y in (x, low, high) if y is not None]
    return _clip(x, low, high, common_dtype(given), common_shape(given))


@traceable
def clip_by_value(x: ArrayLike, lo: ArrayLike, hi: ArrayLike) -> Array:
    """`clip` that keeps x's shape and type, and refuses bounds that would change them."""
    v = value(x)

    def fitted(bound: ArrayLike) -> Operand | None:
        if bound is None:
            return None
        bound = operand(bound)
        if kind_rank(dtype_of(bound)) > kind_rank(v.dtype):
            raise DTypeError(
                f"clip_by_value cannot bound {v.type} by a {dtype_of(bound)}",
                "use bounds of x's kind, or clip, which promotes x",
            )
        if is_weak(bound) or not {v.dtype, dtype_of(bound)} <= dtypes.INTEGER:
            return bound
        return Tracer(saturate_integer(value(bound), v.dtype))

    return _clip(Tracer(v), fitted(lo), fitted(hi), v.dtype, v.shape)


def saturate_integer(x: Value, dtype: DType) -> Value:
    """The nearest value of another integer type."""
    (own_low, own_high), (low, high) = dtypes.limits(x.dtype), dtypes.limits(dtype)
    if low > own_low or high < own_high:
        x = ops.clip(x, max(low, own_low), min(high, own_high))
    return ops.cast(x, dtype)


@traceable
def saturate_cast(x: ArrayLike, dtype: Any) -> Array:
    """The nearest value in the range of `dtype`.

    Floats truncate toward zero into integers and bool, where NaN gives 0. Infinities and NaN pass
    into a float type.
    """
    v, target = value(x), dtypes.as_dtype(dtype)
    for type in (v.type, v.type.with_dtype(target)):
        check_dtype("saturate_cast", type, dtypes.ORDERED)
    if target == dtypes.bool_:
        return Tracer(v >= 1)
    if {v.dtype, target} <= dtypes.INTEGER:
        return Tracer(saturate_integer(v, target))
    if target in dtypes.INTEGER or _largest(v.dtype) <= _largest(target):
        return Tracer(ops.cast(v, target))
    v = ops.cast(v, dtypes.f64 if v.dtype == dtypes.f64 else dtypes.f32)
    top, result = _largest(target), ops.cast(v, target)
    result = ops.select((v > top) & (v < float("inf")), top, result)
    return Tracer(ops.select((v < -top) & (v > -float("inf")), -top, result))


def _largest(dtype: DType) -> float:
    return float(dtypes.finfo(dtype).max if dtype in dtypes.FLOAT else dtypes.limits(dtype)[1])


@traceable
def relu(x: ArrayLike) -> Array:
    """`maximum(x, +0)`. Its gradient is 0 at 0 and at NaN."""
    return Tracer(ops.relu(value(x)))


@traceable
def relu6(x: ArrayLike) -> Array:
    """`clip(x, +0, 6)`. Its gradient is 0 at 0, at 6 and at NaN."""
    return Tracer(ops.relu6(value(x)))
