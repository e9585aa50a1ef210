"""Diagonals, triangles and powers of matrices."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import makes_array, returns_view, view_if
from edgewise.frontend.core.dispatch import array_function, numpy_function
from edgewise.frontend.core.operands import as_int, as_size, caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, positions, with_rank
from edgewise.frontend.numpy.creation import check_device
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.indexing.reading import picked
from edgewise.frontend.numpy.layout import broadcast_to, moveaxis, ravel
from edgewise.frontend.numpy.linalg.products import dot
from edgewise.frontend.numpy.linalg.solving import inv
from edgewise.frontend.numpy.reductions import sum
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least, require_equal
from edgewise.ir.dims import Dim
from edgewise.ir.errors import ShapeError


def _offsets(rows: Dim, columns: Dim) -> Array:
    """Which diagonal each element is on: positive above the main one."""
    row, column = (ops.iota(axis=a, shape=(rows, columns), dtype=dtypes.i64) for a in (0, 1))
    return Tracer(column - row)


@array_function
@makes_array
def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: Any = None,
    *,
    device: str | None = None,
) -> Array:
    """Ones on the k-th diagonal and zeros elsewhere, of float64 unless another type is given."""
    check_device(device)
    shape = as_size(n_rows), as_size(n_rows if n_cols is None else n_cols)
    return array(_offsets(*shape) == as_size(k, "k"), dtypes.f64 if dtype is None else dtype)


@array_function
@makes_array
def identity(n: int, dtype: Any = None) -> Array:
    """A square matrix with ones on its diagonal."""
    return eye(n, dtype=dtype)


@array_function
@makes_array
def tri(n_rows: int, n_cols: int | None = None, k: int = 0, dtype: Any = None) -> Array:
    """Ones at and below the k-th diagonal, and zeros elsewhere."""
    shape = as_size(n_rows), as_size(n_rows if n_cols is None else n_cols)
    return array(_offsets(*shape) <= as_size(k, "k"), dtypes.f64 if dtype is None else dtype)


def _offsets_in(x: Array) -> Array:
    if x.ndim == 0:
        raise ShapeError(f"{caller()} cannot take a triangle of a scalar", "pass a matrix")
    return _offsets(*(x.shape * 2)[-2:])


def _diagonal_number(k: Any) -> Any:
    return (
        k
        if isinstance(k, Tracer) and k.ndim == 0 and k.dtype in dtypes.INTEGER
        else as_size(k, "k")
    )


@array_function
def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """Zeros above the k-th diagonal of the last two axes."""
    return where(_offsets_in(array(x)) <= _diagonal_number(k), array(x), False)


@array_function
def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """Zeros below the k-th diagonal of the last two axes."""
    return where(_offsets_in(array(x)) >= _diagonal_number(k), array(x), False)


@array_function
@returns_view
def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The diagonal of two axes, as the last axis."""
    v, offset = value(moveaxis(a, (axis1, axis2), (0, 1))), as_int(offset, "offset")
    row, column = max(-offset, 0), max(offset, 0)
    steps = positions(dims.maximum(dims.minimum(v.shape[0] - row, v.shape[1] - column), 0))
    found = ops.gather(v, value(steps + row), value(steps + column), axes=(0, 1))
    return moveaxis(Tracer(found), 0, -1)


@array_function
def trace(
    a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None
) -> Array:
    """The sum of a diagonal."""
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype=dtype)


@numpy_function("linalg.diagonal")
@returns_view
def _diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """The diagonal of the last two axes."""
    return diagonal(x, offset, -2, -1)


@numpy_function("linalg.trace")
def _trace(x: ArrayLike, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum of the diagonal of the last two axes."""
    return trace(x, offset, -2, -1, dtype)


@array_function
def diagflat(v: ArrayLike, k: int = 0) -> Array:
    """A matrix with the elements on its k-th diagonal."""
    flat, k = ravel(v), as_int(k, "k")
    size = flat.shape[0] + abs(k)
    columns = Tracer(picked(value(flat), positions(size) - max(k, 0)))
    return where(_offsets(size, size) == k, columns, False)


@array_function
@view_if(lambda result: result.argument().ndim == 2)
def diag(v: ArrayLike, k: int = 0) -> Array:
    """The k-th diagonal of a matrix, or the matrix that has a vector there."""
    return diagflat(v, k) if with_rank(v, "its operand", 1, 2).ndim == 1 else diagonal(v, k)


@numpy_function("linalg.matrix_power")
@view_if(lambda result: result.arguments["n"] == 1)
def matrix_power(a: ArrayLike, n: int) -> Array:
    """Square matrices to an integer power, by squaring."""
    x, n = array(a), as_int(n, "n")

    def complaint() -> ShapeError:
        return ShapeError(f"matrix_power does not take {x._type}", "make its last two sizes equal")

    require_at_least(x.ndim, 2, complaint)
    require_equal(x.shape[-2], x.shape[-1], complaint)
    if n < 0:
        return matrix_power(inv(x), -n)
    if n < 2:
        return x if n else broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape)
    half = matrix_power(x, n // 2)
    return half @ half @ x if n % 2 else half @ half


@numpy_function("linalg.multi_dot")
def multi_dot(arrays: Sequence[ArrayLike]) -> Array:
    """The product of several matrices, from left to right."""
    if len(arrays) < 2:
        raise ShapeError("multi_dot needs two arrays or more", "pass them in a list")
    return functools.reduce(dot, arrays)
