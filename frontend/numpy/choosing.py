"""Choosing among several arrays, and comparing whole arrays."""

from __future__ import annotations

from collections.abc import Sequence

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import array_function
from edgewise.frontend.core.operands import along_or_flat, operand, promoted, value
from edgewise.frontend.core.sizes import to_sizes
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array, constant, require, with_rank
from edgewise.frontend.numpy.elementwise.arithmetic import imag
from edgewise.frontend.numpy.elementwise.clipping import clip
from edgewise.frontend.numpy.elementwise.logic import (
    equal,
    isfinite,
    isnan,
    must_not_promote,
    where,
)
from edgewise.frontend.numpy.indexing.reading import take
from edgewise.frontend.numpy.indexing.subscripts import indices_of
from edgewise.frontend.numpy.indexing.traced_sizes import compressed
from edgewise.frontend.numpy.layout import ravel
from edgewise.ir import dims, dtypes
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_choice, check_dtype


@array_function
def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Array:
    """At each position, the choice of the first condition that holds, or else `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ShapeError(
            f"select has {len(condlist)} conditions and {len(choicelist)} choices",
            "give one choice for each condition, and at least one",
        )
    *choices, result = map(Tracer, promoted(*choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        check_dtype("select's condition", value(condition).type, dtypes.BOOL)
        result = where(condition, choice, result)  # type: ignore[assignment]
    return result


@array_function
def choose(a: ArrayLike, choices: Sequence[ArrayLike], *, mode: str = "raise") -> Array:
    """At each position, the choice with the number that `a` has there."""
    check_choice("choose", "mode", mode, ["raise", "wrap", "clip"])
    check_dtype("choose's index", value(a).type, dtypes.BOOL | dtypes.INTEGER)
    index, count = array(a, dtypes.i64), len(choices)
    if mode == "raise":
        inside = (index >= 0) & (index < count)
        require(inside, "BoundsError", "choose has an index out of range", f"use 0 to {count - 1}")
    index = index % count if mode == "wrap" else clip(index, 0, count - 1)
    return select([index == i for i in range(count)], choices, False)


@array_function
def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> Array:
    """The slices where a condition holds."""
    mask, (v, axis) = with_rank(condition, "the condition", 1), along_or_flat(a, axis)
    if (held := constant(condition)) is not None:
        return take(Tracer(v), held.nonzero()[0], axis)
    if mask.size == v.shape[axis]:
        return Tracer(compressed(v, value(mask, dtypes.bool_), axis))
    return take(Tracer(v), Tracer(indices_of(value(mask, dtypes.bool_))[0]), axis)


@array_function
def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    """`compress` of the flattened arrays."""
    held = constant(condition)
    return compress(ravel(condition) if held is None else held.ravel(), ravel(arr))


@array_function
def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    """Whether |a - b| <= atol + rtol * |b|."""
    x, y = map(Tracer, promoted(a, b, 1.0)[:2])
    close = ((abs(x - y) <= atol + rtol * abs(y)) & isfinite(y)) | (x == y)
    return close | (isnan(x) & isnan(y)) if equal_nan else close


@array_function
def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    """Whether `isclose` holds everywhere."""
    return reductions.all(isclose(a, b, rtol, atol, equal_nan))


@array_function
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Array:
    """Whether the shapes and all elements are equal."""
    if must_not_promote(operand(a1), operand(a2)):
        same = equal(a1, a2)
        return array(False if same.ndim else same)
    x, y = array(a1), array(a2)
    sizes = zip(x.shape, y.shape, strict=False)
    if x.ndim != y.ndim or any(
        dims.at_least(m, n + 1) or dims.at_least(n, m + 1) for m, n in sizes
    ):
        return array(False)
    if x.shape != y.shape and any(map(dims.depends_on_data, x.shape + y.shape)):
        shared = tuple(map(dims.minimum, x.shape, y.shape))
        a, b = (Tracer(to_sizes(value(side), shared)) for side in (x, y))
        return array_equal(a, b, equal_nan) & reductions.all(array(x.shape) == array(y.shape))
    require_same_shape(
        x.shape,
        y.shape,
        lambda: ShapeError(
            f"array_equal was traced for equal shapes, but has {x._type} and {y._type}",
            "give these dimensions numbers in their Specs",
        ),
    )
    return reductions.all(equal(x, y) | (isnan(x) & isnan(y)) if equal_nan else equal(x, y))


@array_function
def iscomplex(x: ArrayLike) -> Array:
    """Whether the imaginary part is not 0."""
    return imag(x) != 0


@array_function
def isreal(x: ArrayLike) -> Array:
    """Whether the imaginary part is 0."""
    return imag(x) == 0
