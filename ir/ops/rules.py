"""The checks that type rules share."""

import math
from collections.abc import Iterable, Sequence, Set
from typing import TypeVar

from edgewise.ir import dtypes
from edgewise.ir.constraints import require_at_least, require_same_shape
from edgewise.ir.dims import Shape
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import DTypeError, ShapeError
from edgewise.ir.types import MAX_RANK, TensorType

Axes = tuple[int, ...]
T = TypeVar("T")

_MAX_ELEMENTS = 2**48
_KINDS = {
    "bool": dtypes.BOOL,
    "integer": dtypes.SIGNED,
    "floating-point": dtypes.FLOAT,
    "complex": dtypes.COMPLEX,
}


def check_dtype(name: str, x: TensorType, allowed: Set[DType]) -> None:
    if x.dtype not in allowed:
        kinds = " or ".join(kind for kind, members in _KINDS.items() if members & allowed)
        hint = f"convert it to {'an' if kinds[0] == 'i' else 'a'} {kinds} type with astype"
        raise DTypeError(f"{name} does not take {x}", hint)


def check_same_shape(name: str, a: TensorType, b: TensorType) -> None:
    require_same_shape(
        a.shape,
        b.shape,
        lambda: ShapeError(
            f"{name} needs equal shapes, but has {a} and {b}", "broadcast or reshape one of them"
        ),
    )


def check_same_dtype(name: str, a: TensorType, b: TensorType) -> None:
    if a.dtype != b.dtype:
        raise DTypeError(
            f"{name} needs one element type, but has {a} and {b}", "convert one of them"
        )


def check_same_types(name: str, left: Sequence[TensorType], right: Sequence[TensorType]) -> None:
    if len(left) != len(right):
        raise ShapeError(
            f"{name} needs {len(left)} values, but has {len(right)}",
            f"the types should be ({', '.join(map(str, left))})",
        )
    for a, b in zip(left, right, strict=True):
        check_same_dtype(name, a, b)
        check_same_shape(name, a, b)


def check_shape(name: str, shape: Shape) -> None:
    """Refuses a shape that no array can have."""
    within_limits(name, shape)
    for dim in shape:
        require_at_least(
            dim, 0, lambda: _no_shape(name, shape, "a size is negative", "sizes start at 0")
        )


def within_limits(name: str, shape: Shape) -> Shape:
    """For a shape that is put together from the sizes of arrays, so that none is negative."""
    if len(shape) > MAX_RANK:
        raise _no_shape(name, shape, f"it has over {MAX_RANK} axes", "merge some axes")
    if math.prod([max(dim, 1) for dim in shape if isinstance(dim, int)]) > _MAX_ELEMENTS:
        raise _no_shape(name, shape, "it has over 2**48 elements", "work on smaller pieces")
    return shape


def _no_shape(name: str, shape: Shape, fault: str, hint: str) -> ShapeError:
    return ShapeError(f"{name} cannot make shape ({', '.join(map(str, shape))}): {fault}", hint)


def check_choice(name: str, attribute: str, given: object, choices: Sequence[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise DTypeError(
            f"{name} has no {attribute} {given!r}", f"use one of {', '.join(map(repr, choices))}"
        )


def check_axes(name: str, x: TensorType, axes: Iterable[int]) -> Axes:
    """The axes counted from the front, in the order given."""
    found: list[int] = []
    for axis in axes:
        if not -x.rank <= axis < x.rank:
            raise ShapeError(
                f"{name} has no axis {axis} in {x}",
                f"use an axis from {-x.rank} to {x.rank - 1}" if x.rank else "a scalar has no axes",
            )
        if axis % x.rank in found:
            raise ShapeError(
                f"{name} is given axis {axis % x.rank} of {x} twice", "name each axis once"
            )
        found.append(axis % x.rank)
    return tuple(found)


def check_plain_axes(name: str, x: TensorType, axes: Axes) -> None:
    """For the ops whose axes are always counted from the front."""
    if check_axes(name, x, axes) != axes:
        raise ShapeError(f"{name} has negative axes in {list(axes)}", "count them from the front")


def check_not_empty(name: str, x: TensorType, axes: Iterable[int], superlative: str) -> None:
    def complaint(axis: int) -> ShapeError:
        given = f" (given as {axis})" if axis < 0 else ""
        return ShapeError(
            f"{name} cannot reduce axis {axis % x.rank}{given} of {x}: it is empty",
            f"an empty axis has no {superlative} element; reduce another axis, or skip empty input",
        )

    for axis in axes:
        require_at_least(x.shape[axis], 1, lambda axis=axis: complaint(axis))  # type: ignore[misc]


def normalized(axes: Iterable[int], rank: int) -> Axes:
    return tuple(sorted(axis % rank for axis in axes))


def other_axes(axes: Iterable[int], rank: int) -> Axes:
    return tuple(sorted(set(range(rank)).difference(normalized(axes, rank))))


def pick(items: Sequence[T], positions: Iterable[int]) -> tuple[T, ...]:
    return tuple(items[position] for position in positions)


def without(items: Sequence[T], axes: Iterable[int]) -> tuple[T, ...]:
    return pick(items, other_axes(axes, len(items)))


def replaced(items: Sequence[T], axis: int, *new: T) -> tuple[T, ...]:
    axis %= len(items)
    return (*items[:axis], *new, *items[axis + 1 :])


def inverse(permutation: Sequence[int]) -> Axes:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))
