"""Slices with traced bounds: `x[i : i + 3]` has a fixed length, and `x[:n]` acts as a mask."""

from __future__ import annotations

from typing import Any, NoReturn

from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.indexing.analysis import Sum
from edgewise.frontend.numpy.indexing.bounds import as_index, from_front
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim
from edgewise.ir.errors import BoundsError, DTypeError
from edgewise.ir.ops.layout import span

_HINT = "a slice with traced bounds cannot be cut short: pad the array, or clip where it starts"


def is_moving(part: slice) -> bool:
    ends = part.start, part.stop
    return any(isinstance(x, Tracer) for x in ends) and not any(x is None for x in ends)


def varies_in_length(part: Any) -> bool:
    """Whether this is a slice, without a step, whose length depends on the data."""
    if not isinstance(part, slice) or part.step is not None:
        return False
    is_traced = isinstance(part.start, Tracer) or isinstance(part.stop, Tracer)
    return is_traced and bool(not is_moving(part) or _distance(part).unknowns)


def refuse_length(part: slice) -> NoReturn:
    """The error names the arguments that the length comes from."""
    bound: Tracer = part.start if isinstance(part.start, Tracer) else part.stop
    (Tracer(_distance(part).unknowns[0]) if is_moving(part) else bound).__index__()


def mask(part: slice, size: Dim) -> Value:
    """Which positions of an axis the slice keeps."""
    places = ops.iota(axis=0, shape=(size,), dtype=dtypes.i64)
    kept = ops.splat(True, places.type.with_dtype(dtypes.bool_))
    for given, holds in ((part.start, ops.ge), (part.stop, ops.lt)):
        if given is not None:
            edge = from_front(_bound(given), size, 0, check=False)
            kept &= holds(places, ops.spread(edge, (size,)))
    return kept


def _distance(part: slice) -> Sum:
    return Sum().add(_bound(part.stop)).add(_bound(part.start), -1)


def positions(part: slice, step: int, size: Dim, axis: int) -> Value:
    """What NumPy's slice names. Where that is another number of elements, the call fails."""
    start, stop = map(_bound, (part.start, part.stop))
    if (distance := _distance(part)).unknowns:
        refuse_length(part)
    stride, sign = abs(step), 1 if step > 0 else -1
    count = dims.maximum((distance.number * sign + stride - 1) // stride, 0)
    shortfall = f"does not hold {count} elements of axis {axis} of size {size}"
    require_at_least(
        size, span(count, stride), lambda: BoundsError(f"this slice {shortfall}", _HINT)
    )

    start, stop, length = as_index(start), as_index(stop), ops.dim(size=size)
    first, last = (
        ops.clip(ops.select(x < 0, x + length, x), -(step < 0), length - int(step < 0))
        for x in (start, stop)
    )
    found = ops.maximum(((last - first) * sign + (stride - 1)) / stride, 0)
    ops.check.many(
        ops.eq(found, ops.dim(size=count)),
        start,
        stop,
        error="BoundsError",
        message=f"the slice {{0}}:{{1}} {shortfall}",
        hint=_HINT,
    )
    return ops.iota(axis=0, shape=(count,), dtype=dtypes.i64) * step + ops.spread(first, (count,))


def _bound(given: object) -> Value:
    x = value(given)
    if x.rank or x.dtype not in dtypes.INTEGER:
        raise DTypeError(f"a slice's bound cannot be {x.type}", "use one integer")
    return x
