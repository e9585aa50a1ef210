"""Changes an Array outside a trace. It gets a new buffer, so no shared memory is written."""

import gc
import itertools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.declarations import Result, Via, declared
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.table import Arguments, table
from edgewise.frontend.mutation import buffers
from edgewise.frontend.mutation.sharing import with_defaults
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.context import context
from edgewise.ir.errors import TraceError

_NO_SUBSCRIPT = object()


def _copy(x: ArrayLike) -> MutableTracer:
    copy = MutableTracer(value(x))
    copy._is_scalar = False
    return copy


@traceable
def assignment(x: ArrayLike, index: Any, values: ArrayLike) -> Array:
    copy = _copy(x)
    copy[index] = values
    return copy


@traceable
def update(x: ArrayLike, operator: str, other: ArrayLike) -> Array:
    return getattr(_copy(x), operator)(other)


@traceable
def ufunc_at(x: ArrayLike, ufunc: Any, index: Any, *values: ArrayLike) -> Array:
    ufunc.at(copy := _copy(x), index, *values)
    return copy


def _living(x: Any) -> list[tuple[Any, Any]]:
    """The Arrays that NumPy would make x a view of, from the top, each with the way down."""
    links = [(parent(), step) for parent, step in getattr(x, "_parents", ())]
    return list(itertools.dropwhile(lambda link: getattr(link[0], "_buffer", None) is None, links))


def root(x: Any) -> Any:
    return links[0][0] if (links := _living(x)) else x


def link(x: Any, parent: Any, subscript: Any = _NO_SUBSCRIPT) -> None:
    above = getattr(parent, "_parents", ())
    x._parents = (*above[len(above) - len(_living(parent)) :], (weakref.ref(parent), subscript))


def link_views(function: Callable[..., Any], arguments: Arguments, results: Any) -> None:
    """For an array function's call outside a trace."""
    how = declared(function)
    if how.view_of is None or how.via is Via.SUBSCRIPT:
        return
    bound = with_defaults(function, arguments)
    for position, x in enumerate(trees.flatten(results)[0]):
        parent = how.view_of(result := Result(x, position, bound))
        if isinstance(parent, Array) and parent.ndim and how.when(result):
            link(x, parent)


def as_data(x: Array, index: Any) -> Any:
    """A row's number as an array, so that a loop over rows compiles once."""
    is_row = type(index) is int and x.ndim and -len(x) <= index < len(x)
    return np.array(index) if is_row else index


def _cannot_reach_parents(x: Any) -> bool:
    return any(step is _NO_SUBSCRIPT for _, step in _living(x))


def check_reaches_parents(x: Any) -> None:
    if _cannot_reach_parents(x):
        gc.collect()  # A temporary parent may linger in a cycle.
    if _cannot_reach_parents(x):
        raise TraceError(
            "cannot write into this reshaped, transposed or split Array: NumPy would change the "
            "one that it came from too",
            "write into that one, or call .copy() on this one first",
        )


def write(x: Any, change: Callable[[Any], Array]) -> None:
    """Gives x the elements `change(x)`, and passes them up to what it is a view of."""
    if context.builder is not None:
        buffers.demand_traced(x)
    check_reaches_parents(x)
    links = _living(x)
    stages = [root(x)]
    for _, step in links:
        stages.append(table.index(stages[-1], as_data(stages[-1], step)))
    changed = [(x, change(stages.pop()))]
    for (parent, step), old in zip(reversed(links), reversed(stages), strict=True):
        changed.append((parent, assignment(old, as_data(old, step), changed[-1][1])))
    for array, new in changed:
        if array is not None:
            array._take(new)
