"""`x[i : i + k]` for a traced i: a slice whose place depends on the data, but not its length."""

from __future__ import annotations

import operator

from edgewise.frontend.analysis import Sum
from edgewise.frontend.bounds import as_index
from edgewise.frontend.operands import value
from edgewise.frontend.tracer import Tracer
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


def positions(part: slice, step: int, size: Dim, axis: int) -> Value:
    """What NumPy's slice names. Where that is another number of elements, the call fails."""
    start, stop = map(_bound, (part.start, part.stop))
    distance = Sum().add(stop).add(start, -1)
    for unknown in distance.unknowns:
        operator.index(Tracer(unknown))  # Refuses, and names the arguments that it comes from.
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
