"""Sobol's low-discrepancy sequence, in the order of the Gray code.

The direction numbers are those of S. Joe and F. Y. Kuo, "Constructing Sobol sequences with better
two-dimensional projections" (2008). They came from a search, so no formula gives them. SciPy ships
them, and jaxlib requires SciPy, so they are read from its data file, which imports none of it.
"""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import as_int, as_size, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, concrete_if_known, positions, require, with_rank
from edgewise.ir import dtypes, ops
from edgewise.ir.errors import BackendError, BoundsError, DTypeError
from edgewise.ir.ops.rules import check_dtype, check_shape

_BITS = 31
_MOST_DIMENSIONS = 21200
_DATA = Path("stats", "_sobol_direction_numbers.npz")


def _published(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first dimensions' primitive polynomials, as bits, and their initial numbers."""
    spec = importlib.util.find_spec("scipy")
    if not (spec and spec.origin and (path := Path(spec.origin).parent / _DATA).is_file()):
        raise BackendError(
            "sobol_sample reads its direction numbers from SciPy's data, and cannot find them",
            "install scipy; version 1.17 has them",
        )
    with np.load(path) as data:
        return data["poly"][:count], data["vinit"][:count]


@functools.lru_cache(maxsize=8)
def _directions(count: int) -> np.ndarray:
    """[bit, dimension], as binary fractions."""
    polynomials, initial = _published(count)
    degrees, columns = np.frexp(polynomials)[1] - 1, np.arange(count)
    numbers = np.zeros((_BITS, count), np.int64)
    numbers[: initial.shape[1]] = initial.T
    for k in range(1, _BITS):
        new = numbers[k - degrees, columns]
        for j in range(1, min(k, degrees.max()) + 1):
            coefficient = (j <= degrees) & (polynomials >> np.maximum(degrees - j, 0))
            new ^= coefficient * numbers[k - j] << j
        numbers[k] = np.where(k < degrees, numbers[k], new)
    numbers[:, 0] = 1  # The first dimension is van der Corput's sequence.
    return (numbers << np.arange(_BITS)[::-1, None]).astype(np.int32)


@traceable
def sobol_sample(
    dim: int,
    num_results: int,
    skip: ArrayLike = 0,
    dtype: Any = "float32",
    name: str | None = None,
) -> Array:
    """[num_results, dim] points of Sobol's sequence, after the origin and `skip` more."""
    dim, count, dtype = (
        as_int(dim, "dim"),
        as_size(num_results, "num_results"),
        dtypes.as_dtype(dtype),
    )
    if not 1 <= dim <= _MOST_DIMENSIONS:
        hint = f"there are direction numbers for 1 to {_MOST_DIMENSIONS} dimensions"
        raise BoundsError(f"sobol_sample cannot take a dim of {dim}", hint)
    if dtype not in (dtypes.f32, dtypes.f64):
        raise DTypeError(f"sobol_sample cannot give {dtype}", "ask for float32 or float64")
    check_shape("sobol_sample", (count, dim))
    start = with_rank(skip, "skip", 0)
    check_dtype("sobol_sample's skip", start._type, dtypes.INTEGER)
    known = concrete_if_known(start).astype(np.int64)
    room = 2**_BITS - 1 - (count if isinstance(count, int) else array(count))
    message = f"sobol_sample needs skip >= 0, and skip + num_results < 2**{_BITS} - 1"
    require((known >= 0) & (known < room), "BoundsError", message, "the sequence ends there")

    index = value(array(start, dtypes.i64) + positions(count) + 1, dtypes.i32)
    gray = ops.spread(index ^ (index >> 1), (count, dim), [0])
    points = ops.zeros_like(gray)
    for bit, row in enumerate(_directions(dim)):
        direction = ops.spread(ops.literal(row.copy()), gray.shape, [1])
        points = points ^ ops.select(ops.eq(gray & (1 << bit), 0), 0, direction)
    return Tracer(ops.cast(points, dtype) * 2.0**-_BITS)
