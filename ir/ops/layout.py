"""Ops that move elements without changing them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgewise.ir import dims, dtypes
from edgewise.ir.constraints import require_at_least, require_equal, require_same_shape
from edgewise.ir.core import OPS, Op, Trait, Value
from edgewise.ir.dims import Dim, Shape
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.creation import dim, iota, splat_value, zeros_like
from edgewise.ir.ops.elementwise import cast
from edgewise.ir.ops.rules import (
    Axes,
    check_axes,
    check_plain_axes,
    check_same_dtype,
    check_same_types,
    check_shape,
    inverse,
    other_axes,
    pick,
    replaced,
    within_limits,
    without,
)
from edgewise.ir.record import define, splat
from edgewise.ir.types import TensorType


@define("broadcast", Trait.MOVES)
def broadcast(x: TensorType, *, axes: Axes = (), shape: Shape) -> TensorType:
    """Repeats x along new axes. `axes`, ascending, says where its own go; none is stretched."""
    check_shape("broadcast", shape)
    result = x.with_shape(shape)
    check_plain_axes("broadcast", result, axes)

    def complaint() -> ShapeError:
        return ShapeError(
            f"broadcast cannot place {x} at axes {list(axes)} of {result}",
            "give ascending axes of the same sizes; reshape axes of size 1 away first",
        )

    if list(axes) != sorted(axes):
        raise complaint()
    require_same_shape(x.shape, pick(shape, axes), complaint)
    return result


@broadcast.reference
def _(x: np.ndarray, *, axes: Axes, shape: tuple[int, ...]) -> Any:
    return np.broadcast_to(np.expand_dims(x, other_axes(axes, len(shape))), shape)


broadcast.derivative(lambda op, i, g: OPS["sum"](g, axes=other_axes(op.attrs["axes"], g.rank)))


@define("reshape", Trait.MOVES)
def reshape(x: TensorType, *, shape: Shape) -> TensorType:
    """The same elements, in C order, in another shape."""
    check_shape("reshape", shape)
    result = x.with_shape(shape)
    require_equal(
        x.size,
        result.size,
        lambda: ShapeError(
            f"reshape cannot turn {x} into {result}: {x.size} elements are not {result.size}",
            "the sizes must have the same product; -1 stands for the one that is left",
        ),
    )
    return result


reshape.reference(lambda x, *, shape: x.reshape(shape))
reshape.derivative(lambda op, i, g: reshape(g, shape=op.operands[0].shape))


@define("transpose", Trait.MOVES)
def transpose(x: TensorType, *, axes: Axes) -> TensorType:
    """Reorders the axes: axis i of the result is axis `axes[i]` of x."""
    check_plain_axes("transpose", x, axes)
    if len(axes) != x.rank:
        raise ShapeError(f"transpose is given axes {list(axes)} for {x}", "name every axis once")
    return x.with_shape(pick(x.shape, axes))


transpose.reference(lambda x, *, axes: x.transpose(axes))
transpose.derivative(lambda op, i, g: transpose(g, axes=inverse(op.attrs["axes"])))


@define("reverse", Trait.MOVES | Trait.ALONG_AXES)
def reverse(x: TensorType, *, axes: Axes) -> TensorType:
    """Reverses the order along `axes`."""
    check_axes("reverse", x, axes)
    return x


reverse.reference(lambda x, *, axes: np.flip(x, axes))
reverse.derivative(lambda op, i, g: reverse(g, **op.attrs))


def span(count: Dim, step: int) -> Dim:
    """How many positions `count` elements cover when they are `step` apart."""
    return count if step == 1 else dims.maximum((count - 1) * step + 1, 0)


def steps(step: Axes, rank: int) -> Axes:
    return step or (1,) * rank


def _check_window(name: str, part: TensorType, whole: TensorType, start: Shape, step: Axes) -> None:
    def complaint() -> ShapeError:
        return ShapeError(
            f"{name} cannot fit {part} at ({', '.join(map(str, start))}) in {whole}",
            "give a start and a positive step for each axis, and stay inside the array",
        )

    step = steps(step, whole.rank)
    if not part.rank == whole.rank == len(start) == len(step) or min(step, default=1) < 1:
        raise complaint()
    for count, size, first, stride in zip(part.shape, whole.shape, start, step, strict=True):
        require_at_least(first, 0, complaint)
        require_at_least(size, first + span(count, stride), complaint)


def _window(shape: Shape, start: Shape, step: Axes) -> tuple[slice, ...]:
    parts = zip(shape, start, steps(step, len(shape)), strict=True)
    return tuple(slice(first, first + span(n, stride), stride) for n, first, stride in parts)


@define("slice", Trait.MOVES)
def slice_(x: TensorType, *, start: Shape, step: Axes = (), shape: Shape) -> TensorType:
    """The elements of x from `start` on, `step` apart (1 if omitted), as many as the result has."""
    check_shape("slice", shape)
    _check_window("slice", x.with_shape(shape), x, start, step)
    return x.with_shape(shape)


slice_.reference(lambda x, *, start, step, shape: x[_window(shape, start, step)])


@slice_.derivative
def _(op: Op, i: int, g: Value) -> Value:
    zero = splat(0, g.type.with_shape(()))
    return pad(g, zero, **{**op.attrs, "shape": op.operands[0].shape})


@define("windows", Trait.MOVES)
def windows(x: TensorType, *, axis: int, width: Dim) -> TensorType:
    """Every run of `width` elements along `axis`, each in a new last axis."""
    check_plain_axes("windows", x, (axis,))

    def complaint() -> ShapeError:
        return ShapeError(
            f"windows cannot fit a width of {width} in axis {axis} of {x}",
            "give a width from 0 to the size of that axis",
        )

    require_at_least(width, 0, complaint)
    require_at_least(x.shape[axis], width, complaint)
    shape = (*replaced(x.shape, axis, x.shape[axis] - width + 1), width)
    return x.with_shape(within_limits("windows", shape))


windows.reference(lambda x, *, axis, width: sliding_window_view(x, width, axis))


@windows.derivative
def _(op: Op, i: int, g: Value) -> Value:
    """The positions are windows too, so that what tiles windows also tiles their gradient."""
    (x,), axis = op.operands, op.attrs["axis"]
    positions = iota(axis=0, shape=(x.shape[axis],), dtype=dtypes.i64)
    index = windows(positions, axis=0, width=op.attrs["width"])
    updates = transposed(g, (axis, x.rank, *other_axes([axis], x.rank)))
    return OPS["scatter"](zeros_like(x), updates, index, axes=(axis,), combine="add")


@windows.expansion
def _(x: Value, *, axis: int, width: Dim) -> Value:
    shape = (x.shape[axis] - width + 1, width)
    start, offset = (iota(axis=a, shape=shape, dtype=dtypes.i64) for a in (0, 1))
    taken = OPS["gather"](x, start + offset, axes=(axis,))
    return transposed(taken, inverse((axis, x.rank, *other_axes([axis], x.rank))))


@define("pad", Trait.LINEAR)
def pad(
    x: TensorType, filler: TensorType, *, start: Shape, step: Axes = (), shape: Shape
) -> TensorType:
    """The opposite of `slice`: puts x into a larger array that holds `filler` elsewhere."""
    check_shape("pad", shape)
    check_same_types("pad's filler", [x.with_shape(())], [filler])
    _check_window("pad", x, x.with_shape(shape), start, step)
    return x.with_shape(shape)


@pad.reference
def _(x: np.ndarray, filler: np.ndarray, *, start: Shape, step: Axes, shape: Any) -> Any:
    result = np.full(shape, filler)
    result[_window(x.shape, start, step)] = x
    return result


@pad.derivative
def _(op: Op, i: int, g: Value) -> Value:
    x = op.operands[0]
    if i == 0:
        return slice_(g, **{**op.attrs, "shape": x.shape})
    mask = x.type.with_dtype(dtypes.bool_)
    filled = pad(splat(False, mask), splat(True, mask.with_shape(())), **op.attrs)
    return OPS["sum"](OPS["select"](filled, g, 0), axes=tuple(range(g.rank)))


@define("concat", Trait.ALONG_AXES | Trait.LINEAR)
def concat(first: TensorType, *others: TensorType, axis: int) -> TensorType:
    """Joins the operands along `axis`."""
    check_axes("concat", first, (axis,))

    def check(other: TensorType) -> None:
        def complaint() -> ShapeError:
            return ShapeError(
                f"concat cannot join {first} and {other} along axis {axis}",
                "all other axes must have the same sizes",
            )

        check_same_dtype("concat", first, other)
        if other.rank != first.rank:
            raise complaint()
        require_same_shape(without(first.shape, [axis]), without(other.shape, [axis]), complaint)

    for other in others:
        check(other)
    length = sum((other.shape[axis] for other in others), first.shape[axis])
    return first.with_shape(within_limits("concat", replaced(first.shape, axis, length)))


concat.reference(lambda *arrays, axis: np.concatenate(arrays, axis))


@concat.derivative
def _(op: Op, i: int, g: Value) -> Value:
    axis = op.attrs["axis"]
    start = sum(x.shape[axis] for x in op.operands[:i])
    return slice_axis(g, axis, start, op.operands[i].shape[axis])


@define("barrier", Trait.OPAQUE | Trait.LINEAR)
def barrier(first: TensorType, *others: TensorType, reread: int = 0) -> list[TensorType]:
    """The operands, computed in full: a backend may not fuse or simplify across this op.

    From the first `reread` ones, values are computed a second time, once the others are there.
    """
    if not 0 <= reread <= 1 + len(others):
        raise ShapeError(f"barrier has no {reread} operands to reread", "count them from the first")
    return [first, *others]


barrier.reference(lambda *arrays, reread: list(arrays))
barrier.derivative(lambda op, i, *cotangents: cotangents[i])


def moved(x: Value, source: int, target: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source]
    return transposed(x, [*order[:target], source, *order[target:]])


def reshaped(x: Value, shape: Iterable[Dim]) -> Value:
    shape = tuple(shape)
    return x if x.shape == shape else reshape(x, shape=shape)


def transposed(x: Value, axes: Iterable[int]) -> Value:
    axes = tuple(axes)
    return x if axes == tuple(range(x.rank)) else transpose(x, axes=axes)


def spread(x: Value, shape: Sequence[Dim], axes: Iterable[int] = ()) -> Value:
    """x broadcast to `shape`, with its own axes at `axes`."""
    if (number := splat_value(x)) is not None and x.shape != tuple(shape):
        return splat(number, x.type.with_shape(shape))
    return x if x.rank == len(shape) else broadcast(x, axes=tuple(axes), shape=tuple(shape))


def unreduce(x: Value, shape: Sequence[Dim], axes: Iterable[int]) -> Value:
    """Repeats the result of a reduction over `axes` back to `shape`."""
    return spread(x, shape, other_axes(axes, len(shape)))


def slice_axis(x: Value, axis: int, start: Dim, count: Dim) -> Value:
    if start == 0 and count == x.shape[axis]:
        return x
    origin: Shape = (0,) * x.rank
    return slice_(x, start=replaced(origin, axis, start), shape=replaced(x.shape, axis, count))


def tap(x: Value, axis: int, offset: Dim, stride: int, count: Dim, filler: Value) -> Value:
    """x at `offset + i * stride` for `count` values of i, and `filler` where that is outside.

    Padding each slice fuses with what reads it. XLA would write a padded x out in full.
    """
    size, origin = x.shape[axis], (0,) * x.rank
    if (offset, stride, count) == (0, 1, size):
        return x
    first = dims.maximum((stride - 1 - offset) // stride, 0)
    end = dims.minimum((size - offset + stride - 1) // stride, count)
    inside = slice_(
        x,
        start=replaced(origin, axis, dims.minimum(offset + first * stride, size)),
        step=replaced((1,) * x.rank, axis, stride),
        shape=replaced(x.shape, axis, dims.maximum(end - first, 0)),
    )
    return pad(
        inside,
        filler,
        start=replaced(origin, axis, dims.minimum(first, count)),
        shape=replaced(x.shape, axis, count),
    )


def size_like(size: Dim, type: TensorType) -> Value:
    """A size as a number, at every position of `type`."""
    if isinstance(size, int):
        return splat(size, type)
    return spread(cast(dim(size=size), type.dtype), type.shape)
