"""Square matrices: solving, inverting, determinants and powers, for stacks of them too.

Elimination is a `scan` with one turn for each column, which suits small matrices and big stacks.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from edgewise.frontend.arithmetic import log, sign, sqrt
from edgewise.frontend.array import Array, ArrayLike
from edgewise.frontend.layout import broadcast_to, concat, moveaxis
from edgewise.frontend.library.common import (
    array,
    floating,
    numpy_function,
    picked,
    positions,
    require,
)
from edgewise.frontend.library.matrices import eye
from edgewise.frontend.logic import where
from edgewise.frontend.operands import as_int, broadcast_shape, caller, promote_types, value
from edgewise.frontend.ordering import argmax
from edgewise.frontend.products import dot
from edgewise.frontend.reductions import prod, sum
from edgewise.frontend.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_equal
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _square(a: ArrayLike) -> Array:
    x = array(a)

    def complaint() -> ShapeError:
        return ShapeError(f"{caller()} does not take {x._type}", "make its last two axes equal")

    if x.ndim < 2:
        raise complaint()
    require_equal(x.shape[-2], x.shape[-1], complaint)
    return x


def _working(x: Array) -> Array:
    return array(x, dtypes.widened(floating(x.dtype)))


def _by_columns(
    step: Callable[[Array, Array], tuple[Array, Array]], x: Array
) -> tuple[Array, Array]:
    """Runs `x, y = step(x, k)` for each row number k. The ys make a last axis."""

    def turn(state: Value, k: Value) -> list[Value]:
        return list(map(value, step(Tracer(state), Tracer(k))))

    size = x.shape[-2]
    if size == 0:
        return x, array(sum(x, -1), x.dtype)
    last, ys = ops.build_scan(turn, [value(x)], [value(positions(size))], size)
    return Tracer(last), moveaxis(Tracer(ys), 0, -1)


def _line(x: Array, k: Array, axis: int) -> Array:
    return Tracer(picked(value(x), k, axis % x.ndim))


def _eliminate(x: Array, k: Array) -> tuple[Array, Array]:
    """Clears column k below its largest entry, which moves to row k. Gives the signed pivot."""
    rows = positions(x.shape[-2])
    best = argmax(where(rows >= k, abs(_line(x, k, -1)), -1), -1)
    here = best[..., None]
    order = where(rows == k, here, where(rows == here, k, rows))
    x = Tracer(ops.take_along(value(x), value(order[..., None], shape=x.shape), x.ndim - 2))
    row = _line(x, k, -2)
    pivot = _line(row, k, -1)
    factors = where(rows > k, _line(x, k, -1), 0) / where(pivot == 0, 1, pivot)[..., None]
    return x - factors[..., None] * row[..., None, :], where(best == k, pivot, -pivot)


def _substitute(x: Array, turn: Array) -> tuple[Array, Array]:
    """From the last row up: scales a row of a triangular system, and clears the column above."""
    rows, k = positions(x.shape[-2])[:, None], x.shape[-2] - 1 - turn
    row = _line(x, k, -2)
    row = (row / _line(row, k, -1)[..., None])[..., None, :]
    return where(rows == k, row, x - where(rows < k, _line(x, k, -1)[..., None], 0) * row), turn


@numpy_function("linalg.solve")
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """The x with a @ x = b, by partial pivoting. A singular matrix is a NumericsError."""
    left, given = _square(a), array(b)
    right, size = given[:, None] if given.ndim == 1 else given, left.shape[-1]

    def complaint() -> ShapeError:
        return ShapeError(f"solve cannot pair {left._type} with {given._type}", "match their rows")

    if given.ndim == 0:
        raise complaint()
    require_equal(right.shape[-2], size, complaint)
    stack = broadcast_shape(*(x._type.with_shape(x.shape[:-2]) for x in (left, right)))
    system = concat([broadcast_to(x, stack + x.shape[-2:]) for x in (left, right)], -1)
    triangle, pivots = _by_columns(_eliminate, _working(system))
    require(pivots != 0, "NumericsError", f"{caller()} is given a singular matrix", "regularize it")
    found = _by_columns(_substitute, triangle)[0][..., size:]
    dtype = promote_types(floating(left.dtype), floating(right.dtype))
    return array(found[..., 0] if given.ndim == 1 else found, dtype)


@numpy_function("linalg.inv")
def inv(a: ArrayLike) -> Array:
    """The inverse. See `solve`."""
    x = _square(a)
    return solve(x, eye(x.shape[-1], dtype=x.dtype))


@numpy_function("linalg.det")
def det(a: ArrayLike) -> Array:
    """The determinant."""
    x = _square(a)
    return array(prod(_by_columns(_eliminate, _working(x))[1], -1), floating(x.dtype))


@numpy_function("linalg.slogdet")
def slogdet(a: ArrayLike) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude."""
    x = _square(a)
    pivots, dtype = _by_columns(_eliminate, _working(x))[1], floating(x.dtype)
    magnitude = array(sum(log(abs(pivots)), -1), dtypes.real_part(dtype))
    return SlogdetResult(array(prod(sign(pivots), -1), dtype), magnitude)


@numpy_function("linalg.cholesky")
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    """The triangular L with L @ L.conj().mT = a, from a's lower triangle; or the upper one."""

    def step(x: Array, k: Array) -> tuple[Array, Array]:
        column = _line(x, k, -1)
        pivot = _line(column, k, -1).real
        message = "cholesky is given a matrix that is not positive definite"
        require(~(pivot <= 0), "NumericsError", message, "add a little to its diagonal")
        column = where(positions(x.shape[-1]) >= k, column, 0) / sqrt(pivot)[..., None]
        return x - column[..., None] * column.conj()[..., None, :], column

    x = _square(a)
    lower = _by_columns(step, _working(x.mT if upper else x))[1].reshape(x.shape)
    return array(lower.mT if upper else lower, floating(x.dtype))


@numpy_function("linalg.matrix_power")
def matrix_power(a: ArrayLike, n: int) -> Array:
    """A matrix to an integer power, by squaring."""
    x, n = _square(a), as_int(n, "n")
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
