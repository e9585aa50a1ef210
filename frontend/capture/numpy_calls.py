"""Sends to edgewise the calls of NumPy that it would not dispatch, and notes what the rest read."""

import functools
import math
from collections import deque
from typing import Any

import numpy as np

from edgewise.frontend.capture import type_tests
from edgewise.frontend.capture.flow import rows
from edgewise.frontend.capture.flow.lists import TracedList, with_arrays
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core import trees
from edgewise.frontend.core.observer import listening
from edgewise.frontend.core.operands import operand, value
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import buffers, conversions, draws, writes
from edgewise.frontend.mutation.foreign import ForeignTracer, plain
from edgewise.frontend.mutation.tracer import MutableTracer, made, on_host
from edgewise.frontend.numpy.applying import vectorize
from edgewise.ir import dtypes
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic, as_numpys, depends_on_data, is_usually_fixed
from edgewise.ir.types import TensorType

TRACED = (Tracer, Symbolic, TracedList)

_READY = [{MutableTracer}, {MutableTracer, int}, {MutableTracer, float}]
_VIEWS = {"asarray", "asanyarray", "reshape", "ravel", "transpose", "swapaxes", "moveaxis"}
_VIEWS |= {"squeeze", "expand_dims", "atleast_1d", "atleast_2d", "astype", "ascontiguousarray"}
_ANY_TRACER = MutableTracer(Value(TensorType((), dtypes.bool_), None))
"""NumPy's protocol needs a receiver, and makes no use of it."""


def is_traced(*parts: Any) -> bool:
    return any(issubclass(type(leaf), TRACED) for leaf in trees.outer_leaves(parts))


def with_numbers(tree: Any) -> Any:
    """With a number for each named size. The trace then holds for that size only."""
    if Symbolic not in map(type, trees.outer_leaves(tree)):
        return tree

    def number(x: Any) -> Any:
        return (np.int64 if x.is_numpys else int)(int(x)) if type(x) is Symbolic else x

    return trees.map_leaves(number, tree)


def _is_shape(x: Any) -> bool:
    return isinstance(x, list | tuple) and all(isinstance(size, int | Symbolic) for size in x)


def call_numpy(watch: Watch, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    with listening(False):
        if type(fn) is np.ufunc and not kwargs and set(map(type, args)) in _READY:
            return fn(*args)  # As most are, with nothing to note or to convert.
        given: list[Any] = [getattr(fn, "__self__", None), *args, *kwargs.values()]
        watch.uses.opened(given)
        for x in given:
            watch.printer.refuse_markers(x)
        if deque in map(type, args) and getattr(fn, "__name__", "") != "shuffle":
            args = tuple(list(x) if type(x) is deque else x for x in args)
        if is_traced(given[0], args, kwargs):
            return _call_traced(watch, fn, given, args, kwargs)
        return _call_on_host(watch, fn, given, args, kwargs)


def call_for_scipy(watch: Watch, form: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls the traced form of a function of SciPy's, which would take any data for an array."""
    with listening(False):
        watch.uses.opened([*args, *kwargs.values()])
        args, kwargs = trees.map_leaves(plain, with_arrays((args, kwargs)))
        return form(*args, **kwargs)


def _call_traced(
    watch: Watch, fn: Any, given: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    owner = given[0]
    if drawing := draws.traced_form(owner, getattr(fn, "__name__", "")):
        return drawing(functools.partial(_draw, watch, owner), *args, **kwargs)
    if args and fn is not np.block and (stack := _filled_by_loop(args[0])) is not None:
        if not any(fn is x for x in rows.JOINING):
            args = (stack, *args[1:])
        elif (joined := rows.joining(fn, stack, *args[1:], **kwargs)) is not None:
            return joined
    args, kwargs = with_arrays((args, kwargs))
    if isinstance(fn, np.vectorize):
        return vectorize(fn, *args, **kwargs)
    if (fn is np.prod or fn is np.sum) and len(given) == 2 and _is_shape(given[1]):
        return as_numpys((math.prod if fn is np.prod else sum)(given[1]))  # It is still a size.
    if isinstance(owner, np.ndarray | np.generic):
        x = on_host(owner) if type(owner) is np.ndarray else table.with_meaning(owner)
        return getattr(x if isinstance(x, Tracer) else MutableTracer(value(x)), fn.__name__)(
            *args, **kwargs
        )
    if isinstance(fn, np.ufunc) or isinstance(owner, np.ufunc):
        if fn.__name__ == "at":  # A tuple of indices is no array, and NumPy does not look in it.
            return _ANY_TRACER.__array_ufunc__(owner, "at", *args[:2], *map(_stacked, args[2:]))
        return fn(*map(_stacked, args), **kwargs)
    if fn is np.iterable:
        return type_tests.is_iterable(*args)
    is_hashable = type(fn).__hash__ is not None  # A np.poly1d is not.
    if is_hashable and (conversion := conversions.for_numpy(fn)):
        return conversion(*(args if fn is np.asanyarray else map(plain, args)), **kwargs)
    if not (is_hashable and _has_traced_form(fn)):
        sizes = [x for x in trees.outer_leaves((args, kwargs)) if type(x) is Symbolic]
        are_fixed = context.example or all(
            depends_on_data(x) and is_usually_fixed(x) for x in sizes
        )
        if are_fixed and not is_traced(*(numbers := with_numbers((args, kwargs)))):
            return call_numpy(watch, fn, *numbers[0], **numbers[1])
        watch.read([fn, *given])
        with listening(True):
            try:
                return fn(*args, **kwargs)
            except TypeError:  # NumPy's own error would not say why a size is no number.
                with_numbers([x for x in trees.outer_leaves((args, kwargs)) if depends_on_data(x)])
                raise
    receiver = next((x for x in args if isinstance(x, ForeignTracer)), _ANY_TRACER)
    return receiver.__array_function__(fn, (), args, kwargs)


def _filled_by_loop(items: Any) -> Any:
    """The array of a list whose items need not be looked at one by one."""
    if type(items) is TracedList:
        return items.as_array()
    return build() if (build := rows.stacked(items)) else None


def _call_on_host(
    watch: Watch, fn: Any, given: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A view depends on none of an array's values, so that can stay a hidden argument."""
    first = next((x for x in given if type(x) is np.ndarray), None)
    may_be_view = first is not None and getattr(fn, "__name__", "") in _VIEWS
    watch.uses.used([x for x in given if x is not first] if may_be_view else [fn, *given])
    # That class first seeds itself from the system, even if it is then given a seed.
    with listening(not (fn is np.random.RandomState and any(x is not None for x in given))):
        result = fn(*args, **kwargs)
    if may_be_view and not is_view_of(result, first):
        watch.uses.used(first)
    return noted(result, given, fn)


def is_view_of(x: Any, array: Any) -> bool:
    return isinstance(x, np.ndarray) and buffers.owner_of(x) is buffers.owner_of(array)


def _draw(watch: Watch, generator: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    if method != "shuffle":  # That one changes its very list.
        watch.uses.used([args, kwargs])
        args = with_numbers(args)
    return getattr(generator, method)(*args, **kwargs)


def _stacked(x: Any) -> Any:
    return operand(x) if isinstance(x, list | tuple) and is_traced(x) else x


def _has_traced_form(fn: Any) -> bool:
    return fn in table.functions or fn in writes.WRITERS


def noted(result: Any, given: list[Any], fn: Any = None) -> Any:
    """Tells `buffers` of the arrays in a NumPy result that share nothing with its operands."""
    if type(result) in (tuple, list) and any(type(x) is np.ndarray for x in result):
        return type(result)(noted(x, given) for x in result)
    if type(result) is not np.ndarray:
        return result
    for x in trees.outer_leaves(given) if fn is not np.array else given[1:2]:
        if isinstance(x, np.ndarray):
            if is_view_of(result, x):
                return result
        elif hasattr(x, "__array__") and not isinstance(x, np.generic | type):
            return result
    return made(result, blank=fn is np.empty or fn is np.empty_like)
