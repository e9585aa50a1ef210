"""Matrix products."""

from __future__ import annotations

import operator
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import keeps_order
from edgewise.frontend.core.dispatch import array_function, stand_in
from edgewise.frontend.core.operands import (
    as_axes,
    as_int,
    broadcast_shape,
    broadcast_value,
    caller,
    promote_types,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.layout import (
    expand_dims,
    matrix_transpose,
    moveaxis,
    ravel,
    reshape,
    stack,
)
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_equal, require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import Axes, pick


def contract(a: Value, b: Value, **axes: Axes) -> Value:
    """`dot` on operands of any types."""
    dtype = promote_types(a.dtype, b.dtype)
    working = dtypes.i64 if dtype == dtypes.bool_ else dtype
    return ops.cast(ops.dot(ops.cast(a, working), ops.cast(b, working), **axes), dtype)


@array_function
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """x1 @ x2. Half precision accumulates in float32 and keeps its type."""
    a, b = value(x1), value(x2)

    def complaint() -> ShapeError:
        return ShapeError(
            f"matmul cannot multiply {a.type} by {b.type}",
            "the last axis of the first must be as long as the rows axis of the second",
        )

    if a.rank == 0 or b.rank == 0:
        raise complaint()
    rows = max(b.rank - 2, 0)
    require_equal(a.shape[-1], b.shape[rows], complaint)
    if b.rank <= 2 or a.rank == 1:
        return Tracer(contract(a, b, left=(a.rank - 1,), right=(rows,)))
    shape = broadcast_shape(*(x.type.with_shape(x.shape[:-2]) for x in (a, b)))
    left, right = (broadcast_value(x, shape + x.shape[-2:]) for x in (a, b))
    batch = tuple(range(len(shape)))
    return Tracer(
        contract(
            left,
            right,
            left=(len(batch) + 1,),
            right=(len(batch),),
            left_batch=batch,
            right_batch=batch,
        )
    )


def _paired(a: Value, b: Value, left: Axes, right: Axes) -> Array:
    require_same_shape(
        pick(a.shape, left),
        pick(b.shape, right),
        lambda: ShapeError(
            f"{caller()} cannot pair axes {list(left)} of {a.type} "
            f"with axes {list(right)} of {b.type}",
            "paired axes must have the same sizes",
        ),
    )
    return Tracer(contract(a, b, left=left, right=right))


@array_function
def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: Any = 2) -> Array:
    """Sums products over x1's last and x2's first `axes` axes, or over two lists of axes."""
    a, b = value(x1), value(x2)
    if not isinstance(axes, list | tuple) and as_int(axes, "axes") >= 0:
        axes = range(-axes, 0), range(axes)
    if not isinstance(axes, list | tuple) or len(axes) != 2:
        raise ShapeError(f"tensordot cannot use axes={axes}", "give a count, or two lists of axes")
    left, right = (
        tuple(axis % x.rank for axis in as_axes(x, side))
        for x, side in zip((a, b), axes, strict=True)
    )
    return _paired(a, b, left, right)


@array_function
def dot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """Sums products over a's last axis and b's last but one. Scalars just multiply."""
    x, y = value(a), value(b)
    if x.rank == 0 or y.rank == 0:
        return Tracer(x) * Tracer(y)
    return _paired(x, y, (x.rank - 1,), (max(y.rank - 2, 0),))


@array_function
def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    """Sums products over both last axes."""
    return tensordot(a, b, (-1, -1)) if value(a).rank and value(b).rank else dot(a, b)


@array_function
@keeps_order
def outer(a: ArrayLike, b: ArrayLike, /) -> Array:
    """Each element of a times each of b, as a matrix."""
    return ravel(a)[:, None] * ravel(b)


@array_function
def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The dot product of the flattened arrays, with a conjugated."""
    return dot(ravel(a).conj(), ravel(b))


@array_function
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """Dot products along one axis, with x1 conjugated. The other axes broadcast."""
    a, b = moveaxis(x1, axis, -1).conj(), moveaxis(x2, axis, -1)
    require_equal(
        a.shape[-1],
        b.shape[-1],
        lambda: ShapeError(
            f"vecdot cannot pair axis {axis} of {value(x1).type} and {value(x2).type}",
            "it must have the same size in both",
        ),
    )
    return matmul(a[..., None, :], b[..., None])[..., 0, 0]


@array_function
def matvec(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Matrices times vectors, along the last axes."""
    return matmul(x1, expand_dims(x2, -1))[..., 0]


@array_function
def vecmat(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Conjugated vectors times matrices, along the last axes."""
    return matmul(expand_dims(x1, -2).conj(), x2)[..., 0, :]


@array_function
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product: a copy of b, scaled, for each element of a."""
    x, y = value(a), value(b)
    rank = max(x.rank, y.rank)
    outside, inside = ((1,) * (rank - v.rank) + v.shape for v in (x, y))
    left = ops.reshaped(x, [size for n in outside for size in (n, 1)])
    right = ops.reshaped(y, [size for n in inside for size in (1, n)])
    return reshape(Tracer(left) * Tracer(right), list(map(operator.mul, outside, inside)))


@array_function
def cross(a: ArrayLike, b: ArrayLike, *, axis: int | None = None) -> Array:
    """The cross product of vectors of three elements, along the last axis or the one given."""
    axis = -1 if axis is None else axis
    u, v = moveaxis(a, axis, -1), moveaxis(b, axis, -1)
    require_same_shape(
        (u.shape[-1], v.shape[-1]),
        (3, 3),
        lambda: ShapeError(f"cross cannot multiply {u._type} by {v._type}", "use 3 components"),
    )
    pairs = [(1, 2), (2, 0), (0, 1)]
    return stack([u[..., i] * v[..., j] - u[..., j] * v[..., i] for i, j in pairs], axis)


for _function in (matmul, tensordot, outer, vecdot, cross, matrix_transpose):
    stand_in(_function, f"linalg.{_function.__name__}")
