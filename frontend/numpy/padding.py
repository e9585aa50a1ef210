"""`pad`, in NumPy's modes."""

from __future__ import annotations

from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike, Known
from edgewise.frontend.core.dispatch import array_function
from edgewise.frontend.core.operands import as_axis, as_size, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import reductions
from edgewise.frontend.numpy.common import array, positions
from edgewise.frontend.numpy.elementwise.arithmetic import floor, minimum, round
from edgewise.frontend.numpy.indexing.reading import picked
from edgewise.frontend.numpy.quantiles import median
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim
from edgewise.ir.errors import ShapeError, TraceError
from edgewise.ir.ops.rules import check_choice, replaced

_STATISTICS: dict[str, Any] = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
    "median": median,
}
_MODES = ["constant", "empty", "edge", "reflect", "symmetric", "wrap", "linear_ramp", *_STATISTICS]


def _pairs(given: Any, rank: int, name: str) -> list[list[Any]]:
    """One (before, after) for each axis, from anything that broadcasts to that."""

    def has_items(x: Any) -> bool:
        return isinstance(x, list | tuple) or getattr(x, "ndim", 0) > 0

    def stretched(x: Any, count: int) -> list[Any]:
        items = list(x) if has_items(x) else [x]
        if len(items) not in (1, count):
            raise ShapeError(
                f"pad cannot use this {name} on {rank} axes",
                "give one number, one (before, after), or one such pair for each axis",
            )
        return items * count if len(items) == 1 else items

    is_nested = has_items(given) and any(map(has_items, given))
    return [stretched(pair, 2) for pair in stretched(given if is_nested else [given], rank)]


def _margin(x: Value, axis: int, mode: str, width: Dim, after: bool, end: ArrayLike) -> Value:
    size, shape = x.shape[axis], replaced(x.shape, axis, width)
    if mode in ("constant", "empty"):
        return value(end, x.dtype, shape)
    require_at_least(
        size,
        dims.minimum(width, 1),
        lambda: ShapeError(f"pad cannot extend the empty axis {axis}", 'use mode="constant"'),
    )
    is_integer = x.dtype in dtypes.INTEGER
    if mode in _STATISTICS:
        found = _STATISTICS[mode](Tracer(x), axis, keepdims=True)
        return value(round(found) if is_integer else found, x.dtype, shape)
    index = positions(width) + (size if after else -width)
    if mode == "wrap":
        index = index % size
    elif mode in ("reflect", "symmetric"):
        period = 2 * size - 2 * (mode == "reflect")
        index = minimum(index % period, period - (mode == "symmetric") - index % period)
    copied = picked(x, index, axis)
    if mode != "linear_ramp":
        return copied
    steps = Tracer(ops.iota(axis=axis, shape=shape, dtype=dtypes.i64))
    slope = (array(Tracer(copied), dtypes.f64 if is_integer else x.dtype) - end) / width
    ramp = end + slope * (width - 1 - steps if after else steps)
    return value(floor(ramp) if is_integer else ramp, x.dtype)


@array_function
def pad(
    array: ArrayLike,
    pad_width: Known,
    mode: str = "constant",
    *,
    constant_values: ArrayLike = None,
    end_values: ArrayLike = None,
) -> Array:
    """Adds `(before, after)` elements on each axis: zeros, or what `mode` says, as in NumPy."""
    check_choice("pad", "mode", mode, _MODES)
    v, fills = value(array), {"constant": constant_values, "linear_ramp": end_values}
    if any(given is not None and owner != mode for owner, given in fills.items()):
        raise TraceError(f"pad has no use for fill values in mode {mode!r}", "leave them out")
    if isinstance(pad_width, dict):
        by_axis = {as_axis(v, axis): width for axis, width in pad_width.items()}
        pad_width = [_pairs(by_axis.get(a, 0), 1, "pad_width")[0] for a in range(v.rank)]
    widths = [[as_size(n, "pad_width") for n in p] for p in _pairs(pad_width, v.rank, "pad_width")]
    for width in (n for pair in widths for n in pair):
        require_at_least(width, 0, lambda: ShapeError("pad has a negative width", "slice instead"))
    fill = 0 if fills.get(mode) is None else fills[mode]
    if mode == "constant" and value(fill).rank == 0:
        shape = tuple(size + sum(pair) for size, pair in zip(v.shape, widths, strict=True))
        start = tuple(before for before, _ in widths)
        return Tracer(ops.pad(v, value(fill, v.dtype), start=start, shape=shape))
    for axis, ends in enumerate(_pairs(fill, v.rank, "fill value")):
        before, after = (
            [] if width == 0 else [_margin(v, axis, mode, width, bool(side), ends[side])]
            for side, width in enumerate(widths[axis])
        )
        v = ops.concat(*before, v, *after, axis=axis)
    return Tracer(v)
