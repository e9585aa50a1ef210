"""Linear systems, determinants and polynomial fits. Each is a loop over columns, for small sizes.

Where NumPy raises LinAlgError, these raise NumericsError at the call.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.control import scan
from edgewise.frontend.core.dispatch import numpy_function
from edgewise.frontend.core.operands import as_int, caller, floating, promote_types, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, positions, require, with_rank
from edgewise.frontend.numpy.indexing.reading import picked
from edgewise.frontend.numpy.slopes import with_derivatives_of
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_at_least, require_equal
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_dtype


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _operand(a: ArrayLike) -> Any:
    x = array(a)
    check_dtype(caller(), x._type, dtypes.ALL - {dtypes.f16, dtypes.bf16})
    return x.astype(floating(x.dtype))


def _square(a: ArrayLike) -> Any:
    def complaint() -> ShapeError:
        return ShapeError(
            f"{caller()} needs square matrices, but has {x._type}", "make the last two sizes equal"
        )

    x = _operand(a)
    require_at_least(x.ndim, 2, complaint)
    require_equal(x.shape[-2], x.shape[-1], complaint)
    return x


def _at(x: Any, k: Any, axis: int) -> Any:
    """Row or column k, with its axis kept."""
    return Tracer(picked(value(x), k[None], x.ndim + axis))


def _each_column(step: Any, start: Any, n: Any, *, reverse: bool = False) -> Any:
    return scan(lambda x, k: (step(x, k), None), start, positions(n), reverse=reverse)[0]


def _largest(sizes: Any, k: Any) -> Any:
    """The row, from k on, of the largest size in a column."""
    sizes = np.where(positions(sizes.shape[-2])[:, None] < k, -1, sizes)
    # One more row, which never wins, lets a named size be 0.
    sizes = np.pad(sizes, [(0, 0)] * (sizes.ndim - 2) + [(0, 1), (0, 0)], constant_values=-1)
    return np.argmax(sizes, -2, keepdims=True)


def _swap_rows(x: Any, k: Any, best: Any) -> Any:
    rows: Any = positions(x.shape[-2])[:, None]
    chosen: Any = Tracer(ops.take_along(value(x), value(best, shape=_at(x, k, -2).shape), -2))
    return np.where(rows == k, chosen, np.where(rows == best, _at(x, k, -2), x))


def _eliminated(matrix: Any, *sides: Any, for_slopes: bool = False) -> tuple[Any, ...]:
    """Upper triangular by Gauss's elimination with swaps, the sign of those, and the right sides.

    The sides stay apart from the matrix, so that a solution is plainly linear in them.
    `for_slopes` swaps columns too, so that small pivots come last, and leaves the last two alone.
    """
    rows: Any = positions(matrix.shape[-2])[:, None]

    def step(state: tuple[Any, ...], k: Any) -> tuple[Any, ...]:
        x, sign, *sides = state
        if for_slopes:
            best = _largest(np.max(np.where(rows < k, 0, abs(x)), -2, initial=0)[..., None], k)
            x, sign = _swap_rows(x.mT, k, best).mT, np.where(best[..., 0, 0] == k, sign, -sign)
        best = _largest(abs(_at(x, k, -1)), k)
        x, *sides = (_swap_rows(y, k, best) for y in (x, *sides))
        pivot, is_below = _at(_at(x, k, -2), k, -1), rows > k
        if for_slopes:
            is_below = is_below & (k + 2 < rows.size)
        factors = _at(x, k, -1) / np.where(pivot == 0, 1, pivot)
        x, *sides = (np.where(is_below, y - factors * _at(y, k, -2), y) for y in (x, *sides))
        return x, np.where(best[..., 0, 0] == k, sign, -sign), *sides

    sign = np.ones_like(matrix, shape=matrix.shape[:-2])
    return _each_column(step, (matrix, sign, *sides), rows.size)


def _solved(a: Any, b: Any) -> Any:
    dtype = promote_types(a.dtype, b.dtype)
    upper, _, right = _eliminated(a.astype(dtype), b.astype(dtype))
    require(
        _diagonal(upper) != 0,
        "NumericsError",
        f"{caller()} is given a singular matrix",
        "add a small multiple of the identity to it",
    )
    return back_substituted(upper, right)


def back_substituted(upper: Any, right: Any, unit_diagonal: bool = False) -> Any:
    """The x for which `upper @ x` is `right`."""
    rows: Any = positions(upper.shape[-1])[:, None]

    def substitute(x: Any, k: Any) -> Any:
        column, unknown = _at(upper, k, -1), _at(x, k, -2)
        unknown = unknown if unit_diagonal else unknown / _at(column, k, -2)
        return np.where(rows < k, x - column * unknown, np.where(rows == k, unknown, x))

    return _each_column(substitute, right, rows.size, reverse=True)


def _diagonal(x: Any) -> Any:
    return np.diagonal(x, 0, -2, -1)


@numpy_function("linalg.solve")
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """The x for which `a @ x` is b, which is one vector or a stack of matrices."""

    def complaint() -> ShapeError:
        return ShapeError(
            f"solve cannot pair {matrix._type} with {given._type}", "give b a row for each of a's"
        )

    matrix, given = _square(a), _operand(b)
    require_at_least(given.ndim, 1, complaint)
    right = given[:, None] if given.ndim == 1 else given
    require_equal(matrix.shape[-1], right.shape[-2], complaint)
    stack = np.broadcast_arrays(*(np.zeros_like(x, shape=x.shape[:-2]) for x in (matrix, right)))[0]
    x = _solved(*(np.broadcast_to(y, (*stack.shape, *y.shape[-2:])) for y in (matrix, right)))
    return x[..., 0] if given.ndim == 1 else x


@numpy_function("linalg.inv")
def inv(a: ArrayLike) -> Array:
    """The inverse of each matrix."""
    x = _square(a)
    rows: Any = positions(x.shape[-1])
    return _solved(x, np.broadcast_to(rows[:, None] == rows, x.shape))


@numpy_function("linalg.det")
def det(a: ArrayLike) -> Array:
    """The determinant of each matrix."""
    x = _square(a)
    upper, sign = _eliminated(x)
    return Tracer(with_derivatives_of(value(sign * np.prod(_diagonal(upper), -1)), _smooth_det(x)))


def _smooth_det(x: Any) -> Value:
    """A determinant that divides by neither of the least pivots, so two derivatives hold at 0."""
    x, sign = _eliminated(x, for_slopes=True)
    x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(2, 0)] * 2)  # With ones, for sizes under 2.
    rows: Any = positions(x.shape[-1])
    x = np.where((rows[:, None] == rows) & (rows < 2), 1, x)
    corner = x[..., -2, -2] * x[..., -1, -1] - x[..., -2, -1] * x[..., -1, -2]
    return value(sign * np.prod(_diagonal(x)[..., :-2], -1) * corner)


@numpy_function("linalg.slogdet")
def slogdet(a: ArrayLike) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size."""
    upper, sign = _eliminated(_square(a))
    pivots = _diagonal(upper)
    return SlogdetResult(sign * np.prod(np.sign(pivots), -1), np.log(abs(pivots)).sum(-1))


@numpy_function("linalg.cholesky")
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    """The lower triangular L for which `L @ L.conj().mT` is a. It reads just that triangle."""
    x = _square(a)
    lower = lower_factor(x.conj().mT if upper else x, checked=True)
    return lower.conj().mT if upper else lower


def lower_factor(x: Any, checked: bool) -> Any:
    columns: Any = positions(x.shape[-1])
    rows = columns[:, None]

    def step(x: Any, k: Any) -> Any:
        column = np.where(rows < k, 0, _at(x, k, -1))
        pivot = _at(column, k, -2).real
        if checked:
            require(
                ~(pivot <= 0),
                "NumericsError",
                "cholesky is given a matrix that is not positive definite",
                "add a small multiple of the identity to it",
            )
        column = np.where(rows == k, pivot, column) / np.sqrt(pivot)
        rest = np.where(columns > k, x - column * column.conj().mT, x)  # type: ignore[attr-defined]
        return np.where(columns == k, column, rest)

    return _each_column(step, x, x.shape[-1])


@numpy_function("polyfit")
def polyfit(x: ArrayLike, y: ArrayLike, deg: int, *, w: ArrayLike = None) -> Array:
    """The least-squares polynomial, highest power first. Too few distinct x are an error."""
    points: Any = with_rank(x, "x", 1)
    targets: Any = with_rank(y, "y", 1, 2)
    degree = as_int(deg, "deg")

    def complaint() -> ShapeError:
        return ShapeError(
            f"polyfit cannot fit degree {degree} to {points._type} and {targets._type}",
            "give a y for each x, and a degree from 0 to one below their number",
        )

    require_equal(points.shape[0], targets.shape[0], complaint)
    require_at_least(degree, 0, complaint)
    require_at_least(points.shape[0], degree + 1, complaint)
    dtype = promote_types(promote_types(points.dtype, targets.dtype), dtypes.f64)
    powers: Any = np.stack([points.astype(dtype) ** k for k in range(degree, -1, -1)], -1)
    sides = (targets[:, None] if targets.ndim == 1 else targets).astype(floating(targets.dtype))
    if w is not None:
        weights = with_rank(w, "w", 1)[:, None]
        powers, sides = powers * weights, (sides * weights).astype(sides.dtype)
    rest: Any = np.concatenate([powers, sides], 1)
    noise = np.linalg.norm(rest, axis=0) * points.size * np.finfo(dtype).eps
    # Gram-Schmidt on the targets too is stable, where the normal equations would not be.
    rows = []
    for k in range(degree + 1):
        length = np.linalg.norm(rest[:, k])
        message = f"polyfit has too few distinct points for degree {degree}"
        require(~(length <= noise[k]), "NumericsError", message, "use a lower degree")
        unit = rest[:, k] / length
        rows.append(unit.conj() @ rest)
        rest = rest - unit[:, None] * rows[-1]
    triangle: Any = np.stack(rows)
    found = _solved(np.triu(triangle[:, : degree + 1]), triangle[:, degree + 1 :])
    return found[:, 0] if targets.ndim == 1 else found
