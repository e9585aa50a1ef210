"""NumPy's functions that call one of the user's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from edgewise.frontend.array import Array, ArrayLike
from edgewise.frontend.dispatch import alias, traceable
from edgewise.frontend.layout import moveaxis
from edgewise.frontend.operands import as_axis, value
from edgewise.frontend.tracer import Tracer
from edgewise.frontend.tracing import call_user
from edgewise.ir import dims, ops
from edgewise.ir.core import Value


@traceable
def _apply_along_axis(fn: Callable[[Array], Any], axis: int, arr: ArrayLike) -> Array:
    axis = as_axis(value(arr), axis)
    slices = moveaxis(arr, axis, -1)
    others, count = slices.shape[:-1], dims.product(slices.shape[:-1])

    def turn(row: Value) -> list[Value]:
        return [value(call_user(fn, Tracer(row, lent="the slice that apply_along_axis passes")))]

    rows = ops.reshaped(value(slices), (count, slices.shape[-1]))
    (results,) = ops.build_scan(turn, [], [rows], count)
    new = results.shape[1:]
    stacked = Tracer(ops.reshaped(results, others + new))
    return moveaxis(stacked, range(-len(new), 0), range(axis, axis + len(new)))


def apply_along_axis(func1d: Any, axis: int, arr: ArrayLike, *args: Any, **kwargs: Any) -> Array:
    """Calls a function on each vector along an axis, one after another. `vmap` does all at once."""
    return _apply_along_axis(lambda row: func1d(row, *args, **kwargs), axis, arr)


alias(apply_along_axis, "apply_along_axis")
