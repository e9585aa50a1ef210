"""Convolution and polynomials."""

from __future__ import annotations

from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import array_function
from edgewise.frontend.core.operands import as_size, caller, promote_types, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array, positions, unless_extreme, with_rank
from edgewise.frontend.numpy.cumulative import cumprod
from edgewise.frontend.numpy.elementwise.logic import isfinite, where
from edgewise.frontend.numpy.layout import flip
from edgewise.frontend.numpy.reductions import sum
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_choice

_UNROLLED = 32
"""Up to this many taps or coefficients, each gets ops of its own, which fuse into one loop."""


def _convolved(a: ArrayLike, v: ArrayLike, mode: str, *, correlating: bool) -> Array:
    check_choice(caller(), "mode", mode, ["full", "same", "valid"])
    signal, kernel = (with_rank(x, "each operand", 0, 1).reshape(-1) for x in (a, v))
    dtype = promote_types(signal.dtype, kernel.dtype)
    signal, kernel = (array(x, dtypes.widened(dtype)) for x in (signal, kernel))
    kernel = flip(kernel.conj()) if correlating else kernel
    n, m = signal.size, kernel.size
    short, long = dims.minimum(n, m), dims.maximum(n, m)
    require_at_least(short, 1, lambda: ShapeError("nothing to convolve", "pass nonempty vectors"))
    # Where the centre falls between two elements, NumPy's choice depends on which is longer.
    leans = dims.minimum(m - short, 1) if correlating else 0
    first, length = {
        "full": (0, n + m - 1),
        "same": ((short - 1 + leans) // 2, long),
        "valid": (short - 1, long - short + 1),
    }[mode]
    if dims.at_least(m, n + 1):
        signal, kernel, n, m = kernel, signal, m, n

    def product(samples: Array, taps: Array, source: Array) -> Array:
        """Outside the signal there is no term at all, so an infinite tap does no harm there."""
        return where((source >= 0) & (source < n), samples * taps, False)

    zero, total = value(0, signal.dtype), None
    padded = ops.pad(value(signal), zero, start=(m - 1,), shape=(n + 2 * (m - 1),))
    if not isinstance(m, int) or m > _UNROLLED:
        is_inside = mode == "valid" and dims.at_least(n, m)
        reach = value(signal) if is_inside else ops.slice_axis(padded, 0, first, length + m - 1)
        taps = flip(kernel)

        def term_by_term() -> list[Value]:
            source = (positions(length) + first - (m - 1))[:, None] + positions(m)
            terms = product(Tracer(ops.windows(reach, axis=0, width=m)), taps, source)
            return [value(sum(terms, 1, dtype=signal.dtype))]

        def as_product() -> list[Value]:
            windows = ops.windows(reach, axis=0, width=m)
            return [ops.dot(windows, value(taps), left=(1,), right=(0,))]

        if dtype == dtypes.bool_:
            (found,) = term_by_term()
        elif is_inside or dtype in dtypes.INTEGER:
            (found,) = as_product()
        else:
            (found,) = unless_extreme(value(isfinite(taps)), as_product, term_by_term)
        return array(Tracer(found), dtype)
    for tap in range(m):
        samples = Tracer(ops.slice_axis(padded, 0, first + m - 1 - tap, length))
        term = product(samples, kernel[tap], positions(length) + (first - tap))
        total = term if total is None else total + term
    return array(total, dtype)


@array_function
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    """The convolution of two vectors: all of it, its middle, or where they overlap fully."""
    return _convolved(a, v, mode, correlating=False)


@array_function
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    """`convolve` with v reversed and conjugated."""
    return _convolved(a, v, mode, correlating=True)


@array_function
def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    """A polynomial by Horner's rule. The coefficients start at the highest power."""
    coefficients = with_rank(p, "the coefficients", 1)
    dtype = promote_types(coefficients.dtype, value(x).dtype)
    row, point = (ops.cast(value(y, dtype), dtypes.widened(dtype)) for y in (coefficients, x))

    def step(total: Value, coefficient: Value, is_first: Value) -> list[Value]:
        # The first total is 0, and its cotangent, the highest power, may have overflowed.
        factor = ops.select(ops.spread(is_first, point.shape), ops.stop_gradient(point), point)
        return [value(Tracer(total) * Tracer(factor) + Tracer(coefficient))]

    state, (count,) = [ops.zeros_like(point)], row.shape
    if not isinstance(count, int) or count > _UNROLLED:
        state = list(ops.build_scan(step, state, [row, value(positions(count) == 0)], count))
    else:
        for k, coefficient in enumerate(Tracer(row)):
            state = step(state[0], value(coefficient), value(k == 0))
    return Tracer(ops.cast(state[0], dtype))


@array_function
def vander(x: ArrayLike, N: Any = None, increasing: bool = False) -> Array:
    """N powers of each element, in a row."""
    column = with_rank(x, "its operand", 1)[:, None]
    count = column.shape[0] if N is None else as_size(N, "N")
    factors = where(positions(count) == 0, 1, column)
    powers = cumprod(factors, 1, promote_types(column.dtype, dtypes.i64))
    return powers if increasing else flip(powers, 1)
