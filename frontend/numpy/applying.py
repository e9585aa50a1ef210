"""NumPy's functions that call one of the user's."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import calls_user
from edgewise.frontend.core.dispatch import stand_in, traceable
from edgewise.frontend.core.operands import as_axis, caller, value
from edgewise.frontend.core.scalars import python_number
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.user_code import call_once
from edgewise.frontend.numpy.common import array
from edgewise.frontend.numpy.joining import broadcast_arrays
from edgewise.frontend.numpy.layout import moveaxis, ravel
from edgewise.ir import dims, ops
from edgewise.ir.builder import Builder, current
from edgewise.ir.constraints import require_at_least
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.dtypes import as_dtype
from edgewise.ir.errors import ShapeError, TraceError


def _require_some(count: dims.Dim) -> None:
    """NumPy finds the result's shape and type by a first call."""
    message = f"{caller()} has nothing to call its function on"
    require_at_least(count, 1, lambda: ShapeError(message, "skip empty input"))


@traceable
@calls_user
def _apply_along_axis(fn: Callable[[Array], Any], axis: int, arr: ArrayLike) -> Array:
    axis = as_axis(value(arr), axis)
    slices = moveaxis(arr, axis, -1)
    others, count = slices.shape[:-1], dims.product(slices.shape[:-1])

    _require_some(count)

    def step(row: Value) -> list[Value]:
        return [
            value(call_once(fn, table.mutable(row, lent="the slice that apply_along_axis passes")))
        ]

    rows = ops.reshaped(value(slices), (count, slices.shape[-1]))
    (results,) = ops.build_scan(step, [], [rows], count)
    new = results.shape[1:]
    stacked = Tracer(ops.reshaped(results, others + new))
    return moveaxis(stacked, range(-len(new), 0), range(axis, axis + len(new)))


def apply_along_axis(func1d: Any, axis: int, arr: ArrayLike, *args: Any, **kwargs: Any) -> Array:
    """Calls a function on each vector along an axis, one after another. `vmap` does all at once."""
    return _apply_along_axis(lambda row: table.adapt(func1d)(row, *args, **kwargs), axis, arr)


def piecewise(x: ArrayLike, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Array:
    """`y[mask] = f(x[mask])` for each condition, and for the rest if there is one more function."""
    if context.builder is None:
        raise TraceError("piecewise has nothing to trace", "pass NumPy arrays")
    x = array(x)
    conditions = array(condlist, bool)
    is_one = conditions.ndim == 0 or (conditions.ndim == 1 and x.ndim > 0)
    masks = [mask[None] for mask in ([conditions] if is_one else conditions)]
    if len(funclist) == len(masks) + 1:
        masks.append(~functools.reduce(operator.or_, masks))
    if len(funclist) != len(masks):
        raise ShapeError(
            f"piecewise has {len(masks)} conditions and {len(funclist)} functions",
            "give a function for each condition, and at most one more",
        )
    rows = x[None]  # A mask needs an axis.
    result: Any = np.zeros_like(rows)
    for mask, fn in zip(masks, funclist, strict=True):
        result[mask] = table.adapt(fn)(rows[mask], *args, **kwargs) if callable(fn) else fn
    return result[0, ...]


def vectorize(wrapper: np.vectorize, /, *args: Any, **kwargs: Any) -> Any:
    """A call of `np.vectorize(fn)`: a loop that gives fn the elements, as Python's numbers."""
    if wrapper.signature is not None:
        raise TraceError("numpy.vectorize cannot be traced with signature=", "use edgewise.vmap")
    given: dict[Any, Any] = dict(enumerate(args))
    given.update(kwargs)
    mapped = [key for key in given if key not in wrapper.excluded]

    def call(*elements: Any) -> Any:
        now = given | dict(zip(mapped, elements, strict=True))
        return table.adapt(wrapper.pyfunc)(
            *map(now.get, range(len(args))), **{key: now[key] for key in kwargs}
        )

    return _vectorize(call, [given[key] for key in mapped], wrapper.otypes)


@traceable
@calls_user
def _vectorize(fn: Callable[..., Any], arrays: Sequence[ArrayLike], types: Any) -> Any:
    broadcast = broadcast_arrays(*arrays)
    columns = [value(ravel(x)) for x in broadcast]

    def results(elements: Iterable[Array]) -> Sequence[Any]:
        found = call_once(fn, *elements)
        return found if isinstance(found, tuple) else [found]

    if types is None:  # NumPy finds them by one more call, on elements of the arrays' own types.
        _require_some(columns[0].shape[0])
        with Builder(current()) as trial:
            examples = [table.mutable(trial.param(x.type.with_shape(()))) for x in columns]
            types = [value(y).dtype for y in results(examples)]
            if any(op.kind is ops.print_ for op in trial.finish([]).walk()):
                message = "vectorize would print once more, as it calls its function for the type"
                raise TraceError(message, "pass otypes")

    def step(*elements: Value) -> list[Value]:
        found = results(table.mutable(python_number(Tracer(x))._value, True) for x in elements)
        if len(found) != len(types):
            raise ShapeError(
                "vectorize's otypes do not fit its function", "give one for each result"
            )
        return [value(y, as_dtype(type), ()) for y, type in zip(found, types, strict=True)]

    stacks = ops.build_scan(step, [], columns, columns[0].shape[0])
    shaped = tuple(Tracer(ops.reshaped(y, broadcast[0].shape)) for y in stacks)
    return shaped[0] if len(shaped) == 1 else shaped


for _function in (apply_along_axis, piecewise, vectorize):
    stand_in(_function, _function.__name__)
