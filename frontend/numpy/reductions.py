"""Sums, means, extremes and the general reduce."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import array_function, stand_in, traceable
from edgewise.frontend.core.operands import (
    Axis,
    as_axes,
    dtype_of,
    floating,
    is_weak,
    kind_rank,
    operand,
    reduced,
    value,
)
from edgewise.frontend.core.sizes import filled_up
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.user_code import call_once
from edgewise.frontend.numpy.combiners import check_combiner
from edgewise.frontend.numpy.factors import product
from edgewise.ir import builder, dims, dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dtypes import DType, as_dtype
from edgewise.ir.errors import DTypeError, ShapeError
from edgewise.ir.ops.cumulative import Combine
from edgewise.ir.ops.rules import Axes, check_dtype, normalized, other_axes, pick, replaced, without
from edgewise.ir.record import OpDef


def accumulator_dtype(x: DType, requested: Any) -> DType:
    """The type of a sum or a product: small integers widen, as in NumPy."""
    if requested is not None:
        return as_dtype(requested)
    return x if x in dtypes.INEXACT else dtypes.u64 if x in dtypes.UNSIGNED else dtypes.i64


def masked(x: Value, where: ArrayLike, filler: Any) -> Value:
    if where is None or where is True:
        return x
    return ops.select(value(where, dtypes.bool_, x.shape), x, filler)


def count_of(x: ArrayLike, axis: Axis, keepdims: bool, where: ArrayLike) -> Any:
    """How many elements a reduction takes in: a size, or an array of counts."""
    v = value(x)
    if where is None:
        return dims.product(pick(v.shape, as_axes(v, axis)))
    return sum(Tracer(value(where, dtypes.bool_, v.shape)), axis, keepdims=keepdims)


def combined(x: Value, axes: Axes, combine: Combine, identity: Any) -> Value:
    """Reduces with an associative and commutative `combine`, and keeps its derivative."""
    if x.dtype not in dtypes.INEXACT:
        return ops.fold([x], [identity], lambda a, b: [combine(a, b)], axes)[0]
    x = filled_up(x, axes, identity)
    kept, count = without(x.shape, axes), dims.product(pick(x.shape, axes))
    rows = ops.transposed(x, normalized(axes, x.rank) + other_axes(axes, x.rank))
    rows = ops.reshaped(ops.cast(rows, dtypes.widened(x.dtype)), (count, *kept))
    neutral = ops.splat(identity, rows.type.with_shape((1, *kept)))
    if not isinstance(count, int) or count == 0:
        running = ops.prefixes(ops.concat(neutral, rows, axis=0), 0, combine, identity)
        rows, count = ops.slice_axis(running, 0, count, 1), 1
    while count > 1:
        rows = ops.concat(rows, neutral, axis=0) if count % 2 else rows
        count = (count + 1) // 2
        rows = combine(ops.slice_axis(rows, 0, 0, count), ops.slice_axis(rows, 0, count, count))
    return ops.cast(ops.reshaped(rows, kept), x.dtype)


@array_function
def sum(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = None,
) -> Array:
    """The sum. Half precision accumulates in float32 and keeps its type."""
    x = operand(x)
    v = masked(value(x, accumulator_dtype(dtype_of(x), dtype)), where, 0)
    axes = as_axes(v, axis)
    found = ~ops.all_(~v, axes) if v.dtype == dtypes.bool_ else ops.sum_(v, axes=axes)
    total = reduced(found, v, axes, keepdims)
    return total if initial is None else total + Tracer(value(initial, v.dtype, ()))


@array_function
def prod(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = None,
) -> Array:
    """The product. Its gradient is right where elements are 0."""
    x = operand(x)
    v = masked(value(x, accumulator_dtype(dtype_of(x), dtype)), where, 1)
    axes, times = as_axes(v, axis), ops.and_ if v.dtype == dtypes.bool_ else ops.mul
    factors = filled_up(ops.cast(v, dtypes.widened(v.dtype)), axes, 1)
    found = product(factors, axes, lambda y: combined(y, axes, times, 1))
    total = reduced(ops.cast(found, v.dtype), v, axes, keepdims)
    return total if initial is None else total * Tracer(value(initial, v.dtype, ()))


@array_function
def mean(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    where: ArrayLike = None,
) -> Array:
    """The mean. That of no elements is NaN."""
    v = value(x)
    result = floating(v.dtype) if dtype is None else as_dtype(dtype)
    total = sum(Tracer(v), axis, dtype=dtypes.widened(result), keepdims=keepdims, where=where)
    count = count_of(Tracer(v), axis, keepdims, where)
    if where is not None and result in dtypes.INEXACT:
        count = Tracer(value(count, total.dtype))
    return Tracer(value(total / count, result))


def _extreme(
    op: OpDef, x: ArrayLike, axis: Axis, keepdims: bool, initial: ArrayLike, where: ArrayLike
) -> Array:
    v = value(x)
    axes = as_axes(v, axis)
    if initial is None:
        if where is not None and where is not True:
            raise ShapeError(f"{op.name} with where= may have no element", "pass initial= too")
        return reduced(op(v, axes=axes), v, axes, keepdims)
    check_dtype(op.name, v.type, dtypes.ORDERED)
    worst = dtypes.limits(v.dtype)[op is ops.min_]
    padded = filled_up(masked(v, where, worst), axes, worst)
    for a in axes:
        if not dims.at_least(padded.shape[a], 1):
            filler = ops.splat(worst, v.type.with_shape(replaced(padded.shape, a, 1)))
            padded = ops.concat(filler, padded, axis=a)
    found = op(padded, axes=axes)
    join = ops.maximum if op is ops.max_ else ops.minimum
    return reduced(join(found, value(initial, v.dtype, found.shape)), v, axes, keepdims)


@array_function
def max(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = None,
) -> Array:
    """The largest element. NaN wins, and +0 is above -0. An empty axis needs `initial`."""
    return _extreme(ops.max_, x, axis, keepdims, initial, where)


@array_function
def min(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = None,
) -> Array:
    """The smallest element. NaN wins, and -0 is below +0. An empty axis needs `initial`."""
    return _extreme(ops.min_, x, axis, keepdims, initial, where)


@array_function
def all(
    x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False, where: ArrayLike = None
) -> Array:
    """Whether every element is nonzero."""
    v = masked(value(x, dtypes.bool_), where, True)
    axes = as_axes(v, axis)
    return reduced(ops.all_(v, axes), v, axes, keepdims)


@array_function
def any(
    x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False, where: ArrayLike = None
) -> Array:
    """Whether some element is nonzero."""
    return ~all(Tracer(~value(x, dtypes.bool_)), axis, keepdims=keepdims, where=where)


@array_function
def count_nonzero(x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """How many elements are not 0."""
    return sum(Tracer(value(x, dtypes.bool_)), axis, keepdims=keepdims)


@traceable
def reduce(operands: Any, init: Any, fn: Callable[[Any, Any], Any], axis: Axis) -> Any:
    """Combines the elements along `axis` with an associative and commutative `fn`.

    `operands` and `init` are tuples, and `fn(a, b)` takes and returns such tuples of scalars. A
    lone array works without the tuples. `init` enters exactly once. A `fn` that fails on a few
    probes, as a subtraction does, is a TraceError.
    """
    many = isinstance(operands, tuple)
    arrays = [value(x) for x in (operands if many else [operands])]
    if not arrays:
        raise ShapeError("reduce is given no operands", "pass at least one array")

    def scalars(given: Any, name: str) -> list[Value]:
        items = given if isinstance(given, tuple | list) else [given]
        if len(items) != len(arrays):
            message = f"reduce has {len(arrays)} operands, but {name} has {len(items)}"
            raise ShapeError(message, "give one scalar for each operand")
        return [_scalar_like(item, x, name) for item, x in zip(items, arrays, strict=True)]

    def combine(*values: Value) -> list[Value]:
        a, b = (tuple(map(table.mutable, side)) for side in ops.split(values, len(arrays)))
        return scalars(
            call_once(fn, a, b) if many else call_once(fn, a[0], b[0]), "the result of fn"
        )

    initial = scalars(init, "init")
    inner, captured = builder.region(combine, [x.type for x in initial] * 2)
    combiner = inner
    if captured:
        # A combiner sees only elements, so what fn closes over rides along as more operands.
        def carrying(*values: Value) -> list[Value]:
            a, extra, b, _ = ops.split(values, len(initial), len(captured), len(initial))
            return [*builder.inline(inner, [*a, *b, *extra]), *extra]

        if [x for x in captured if x.rank]:
            raise ShapeError("reduce's fn closes over an array", "it may use only scalars")
        combiner, _ = builder.region(carrying, [x.type for x in initial + captured] * 2)
    riders = [ops.spread(x, arrays[0].shape) for x in captured]
    axes = as_axes(arrays[0], axis)
    results = ops.reduce.many(*arrays, *riders, *initial, *captured, axes=axes, combiner=combiner)
    check_combiner(inner, captured)
    return tuple(map(Tracer, results[: len(arrays)])) if many else Tracer(results[0])


def _scalar_like(item: ArrayLike, x: Value, name: str) -> Value:
    item = operand(item)
    dtype = dtype_of(item)
    if dtype != x.dtype and not (is_weak(item) and kind_rank(dtype) <= kind_rank(x.dtype)):
        raise DTypeError(
            f"{name} is {dtype}, but reduce's operand is {x.type}", "convert one of them"
        )
    scalar = value(item, x.dtype)
    if scalar.rank:
        raise ShapeError(f"{name} must hold scalars, but has {scalar.type}", "give one number")
    return scalar


stand_in(max, "amax")
stand_in(min, "amin")
