"""Reshaping, transposing, broadcasting and joining."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import Declared, Result, Via, returns_view
from edgewise.frontend.core.dispatch import array_function, traceable
from edgewise.frontend.core.operands import (
    Axis,
    as_axes,
    as_axis,
    as_int,
    as_items,
    as_shape,
    caller,
    common_dtype,
    operand,
    value,
)
from edgewise.frontend.core.sizes import to_bounds
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least, require_equal, require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import DTypeError, ShapeError
from edgewise.ir.ops.rules import (
    Axes,
    check_choice,
    check_same_shape,
    other_axes,
    replaced,
    without,
)


def _from_front(x: Value, axis: Axis) -> Axes:
    return tuple(a % x.rank for a in as_axes(x, axis))


@array_function
@Declared(Result.argument, lambda result: result.arguments["copy"] is not True, Via.RESHAPE)
def reshape(x: ArrayLike, /, shape: Any, *, copy: bool | None = None, order: str = "C") -> Array:
    """The same elements in C order, or with `order="F"` in Fortran's. One size may be -1."""
    check_choice(caller(), "order", order, ["C", "F"])
    v, wanted = value(x), as_shape(shape)
    if order == "F":
        return transpose(reshape(transpose(x), wanted[::-1]))
    if -1 not in wanted:
        return Tracer(ops.reshaped(v, wanted))

    def complaint() -> ShapeError:
        return ShapeError(
            f"reshape cannot turn {v.type} into {v.type.with_shape(wanted)}",
            "use -1 once, beside sizes that divide the number of elements and are not 0",
        )

    if wanted.count(-1) > 1:
        raise complaint()
    # Sizes on both sides cancel first, so that x.reshape(x.shape[0], -1) holds for 0 rows too.
    left, known = list(v.shape), []
    for size in without(wanted, [wanted.index(-1)]):
        if size in left:
            left.remove(size)
        else:
            known.append(size)
    total, divisor = dims.product(left), dims.product(known)
    require_at_least(divisor, 1, complaint)
    missing = dims.floor_divide(total, divisor)
    require_equal(missing * divisor, total, complaint)
    return Tracer(ops.reshaped(v, replaced(wanted, wanted.index(-1), missing)))


@array_function
@Declared(Result.argument, via=Via.RAVEL)
def ravel(x: ArrayLike, /, order: str = "C") -> Array:
    """All elements along one axis."""
    return reshape(x, -1, order=order)


@array_function
@returns_view
def expand_dims(x: ArrayLike, /, axis: int | Sequence[int] = 0) -> Array:
    """Inserts axes of size 1, at these positions of the result."""
    v, new = value(x), [as_int(a, "axis") for a in as_items(axis)]
    rank = v.rank + len(new)
    if len({a % rank for a in new if -rank <= a < rank}) != len(new):
        raise ShapeError(
            f"{caller()} cannot put a new axis at {axis} in {v.type}",
            f"use distinct positions from {-rank} to {rank - 1}",
        )
    sizes = dict(zip(other_axes(new, rank), v.shape, strict=True))
    return Tracer(ops.reshaped(v, [sizes.get(a, 1) for a in range(rank)]))


def _require_other_than_1(size: Symbolic, x: Value) -> None:
    """A program has one rank for all sizes."""
    require_at_least(
        (size - 1) ** 2,
        1,
        lambda: ShapeError(
            f"squeeze of {x.type} would remove an axis whose size has a name",
            "say which axes to remove, as in squeeze(x, -1)",
        ),
    )


@array_function
@returns_view
def squeeze(x: ArrayLike, /, axis: Axis = None) -> Array:
    """Removes axes of size 1: those named, or all."""
    v = value(x)
    if axis is None:  # Its rank is at stake, so a slice such as x[i : i + 1] has to be whole.
        is_whole = [dims.depends_on_data(size) and dims.is_usually_fixed(size) for size in v.shape]
        v = to_bounds(v, tuple(int(n) if y else n for n, y in zip(v.shape, is_whole, strict=True)))
    axes = [a for a, size in enumerate(v.shape) if size == 1] if axis is None else as_axes(v, axis)
    for size in v.shape if axis is None else ():
        if isinstance(size, Symbolic):
            _require_other_than_1(size, v)
    require_same_shape(
        tuple(v.shape[a] for a in axes),
        (1,) * len(axes),
        lambda: ShapeError(f"squeeze cannot remove axis {axis} of {v.type}", "its size must be 1"),
    )
    return Tracer(ops.reshaped(v, without(v.shape, axes)))


@array_function
@returns_view
def transpose(x: ArrayLike, /, axes: Axis = None) -> Array:
    """Reorders the axes; by default, reverses them."""
    v = value(x)
    return Tracer(
        ops.transposed(v, reversed(range(v.rank)) if axes is None else _from_front(v, axes))
    )


@traceable
@returns_view
def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    """Reorders the axes."""
    return transpose(x, axes)


@array_function
@returns_view
def swapaxes(x: ArrayLike, /, axis1: int, axis2: int) -> Array:
    """Exchanges two axes."""
    v = value(x)
    a, b = as_axis(v, axis1), as_axis(v, axis2)
    return Tracer(ops.transposed(v, [{a: b, b: a}.get(axis, axis) for axis in range(v.rank)]))


@array_function
@returns_view
def matrix_transpose(x: ArrayLike, /) -> Array:
    """Exchanges the last two axes."""
    return swapaxes(x, -2, -1)


@array_function
@returns_view
def moveaxis(x: ArrayLike, source: Axis, destination: Axis, /) -> Array:
    """Moves axes to new positions; the others keep their order."""
    v = value(x)
    sources, targets = _from_front(v, source), _from_front(v, destination)
    if len(sources) != len(targets):
        raise ShapeError(f"moveaxis cannot move {source} to {destination}", "name as many of each")
    order = list(other_axes(sources, v.rank))
    for target, axis in sorted(zip(targets, sources, strict=True)):
        order.insert(target, axis)
    return Tracer(ops.transposed(v, order))


@array_function
@returns_view
def flip(x: ArrayLike, /, axis: Axis = None) -> Array:
    """Reverses the order along these axes, or all."""
    v = value(x)
    return Tracer(ops.reverse(v, axes=as_axes(v, axis)))


@array_function
@returns_view
def broadcast_to(x: ArrayLike, /, shape: Any) -> Array:
    """Repeats x to fill a shape."""
    return Tracer(value(x, shape=as_shape(shape)))


def _parts(arrays: Sequence[ArrayLike], dtype: Any) -> list[Value]:
    if not isinstance(arrays, list | tuple | Array | np.ndarray):
        raise DTypeError(f"{caller()} needs a sequence of arrays", "pass a list or a tuple")
    if len(arrays) == 0:
        raise ShapeError(f"{caller()} is given no arrays", "pass at least one")
    operands = [operand(x) for x in arrays]
    common = common_dtype(operands) if dtype is None else dtypes.as_dtype(dtype)
    return [value(x, common) for x in operands]


@array_function
def concat(arrays: Sequence[ArrayLike], /, axis: int | None = 0, *, dtype: Any = None) -> Array:
    """Joins arrays along an axis that they have. With `axis=None`, flattens them first."""
    parts = _parts(arrays, dtype)
    if axis is None:
        parts, axis = [ops.reshaped(x, [x.type.size]) for x in parts], 0
    return Tracer(ops.concat(*parts, axis=as_axis(parts[0], axis)))


@array_function
def stack(arrays: Sequence[ArrayLike], /, axis: int = 0, *, dtype: Any = None) -> Array:
    """Joins arrays of one shape along a new axis."""
    # NumPy makes arrays of Python's numbers before it promotes them here.
    parts = _parts(
        [Tracer(value(x)) for x in arrays] if isinstance(arrays, list | tuple) else arrays, dtype
    )
    for part in parts:
        check_same_shape(caller(), parts[0].type, part.type)
    return concat([expand_dims(Tracer(x), axis) for x in parts], axis)
