"""What the hooks in a recompiled function do: send to edgewise what NumPy would not dispatch.

Nothing in NumPy or in the user's modules is patched, and outside a trace every hook does nothing.
"""

import functools
import math
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from edgewise.frontend.capture import draws, python_numbers
from edgewise.frontend.capture.recompile import with_hooks
from edgewise.frontend.core import trees
from edgewise.frontend.core.operands import operand, value
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import buffers, conversions, writes
from edgewise.frontend.mutation.masked import Positions
from edgewise.frontend.mutation.selection import Selection
from edgewise.frontend.mutation.tracer import MutableTracer, made, on_host
from edgewise.frontend.numpy.applying import vectorize
from edgewise.ir import dtypes
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.location import in_standard_library
from edgewise.ir.types import TensorType

_LEFT_ALONE = {"edgewise", "numpy", "ml_dtypes", "scipy", "jax", "jaxlib", "pytest", "_pytest"}
_TAKING_FUNCTIONS = (map, filter, functools.reduce)
_ANY_TRACER = MutableTracer(Value(TensorType((), dtypes.bool_), None))
"""NumPy's protocol needs a receiver, and makes no use of it."""


def _is_traced(*parts: Any) -> bool:
    return any(
        isinstance(leaf, Tracer | Symbolic | Selection | Positions) for leaf in trees.leaves(parts)
    )


def _is_shape(x: Any) -> bool:
    return isinstance(x, list | tuple) and all(isinstance(size, int | Symbolic) for size in x)


def _package(thing: Any) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def _is_users(fn: Any) -> bool:
    if type(fn) is not FunctionType or _home(fn) in _LEFT_ALONE:
        return False
    return not in_standard_library(str(fn.__globals__.get("__file__")))


def _home(fn: FunctionType) -> str:
    return str(fn.__globals__.get("__name__")).partition(".")[0]


def adapted(fn: Any) -> Any:
    """What to call in place of `fn` in a trace. It does the same, and takes traced values too."""
    kind = type(fn)
    if context.builder is None:
        return fn
    if _is_users(fn):
        return with_hooks(fn, Hooks)
    if kind is MethodType and _is_users(fn.__func__):
        return MethodType(adapted(fn.__func__), fn.__self__)
    if kind is functools.partial:
        return functools.partial(adapted(fn.func), *fn.args, **fn.keywords)
    if kind in (BuiltinFunctionType, type) and fn in python_numbers.TRACED_FORMS:
        return functools.partial(_call_python, fn)
    if kind in (BuiltinFunctionType, type) and fn in _TAKING_FUNCTIONS:
        return lambda inner, *args, **kwargs: fn(adapted(inner), *args, **kwargs)
    if isinstance(fn, type):
        return _adapted_class(fn)
    if _is_users(call := getattr(kind, "__call__", None)):  # noqa: B004
        return MethodType(adapted(call), fn) if _is_method(kind, "__call__") else fn
    if _package(kind) == "edgewise" or (kind is FunctionType and _home(fn) == "edgewise"):
        return fn  # `grad(np.sum)` has taken np.sum's name and module, but is not that function.
    is_bound = kind in (BuiltinFunctionType, MethodType)
    own = "" if hasattr(fn, "__wrapped__") else _package(fn)  # grad(np.prod) copies `__module__`.
    if "numpy" in (_package(kind), own, is_bound and _package(type(fn.__self__))):
        return functools.partial(_call_numpy, fn)
    return fn


def _is_method(kind: type, name: str) -> bool:
    return (
        type(next(vars(base)[name] for base in kind.__mro__ if name in vars(base))) is FunctionType
    )


def _adapted_class(kind: Any) -> Any:
    if issubclass(kind, np.generic) or str(kind.__module__).startswith("numpy.random"):
        return functools.partial(_call_numpy, kind)
    is_plain = type(kind).__call__ is type.__call__ and kind.__new__ is object.__new__
    if not (is_plain and _is_users(kind.__init__)):
        return kind

    def construct(*args: Any, **kwargs: Any) -> Any:
        instance = object.__new__(kind)
        adapted(kind.__init__)(instance, *args, **kwargs)
        return instance

    return construct


def _call_python(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    answer = NotImplemented if kwargs else python_numbers.TRACED_FORMS[fn](*args)
    return fn(*args, **kwargs) if answer is NotImplemented else answer


def _call_numpy(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    owner = getattr(fn, "__self__", None)
    given: list[Any] = [owner, *args, *kwargs.values()]
    if not _is_traced(given):
        return _noted(draws.watched(fn, args, kwargs), given, fn)
    if draws.is_shuffle(fn):
        return draws.shuffle(fn, *args, **kwargs)
    if isinstance(fn, np.vectorize):
        return vectorize(fn, *args, **kwargs)
    if (fn is np.prod or fn is np.sum) and len(given) == 2 and _is_shape(given[1]):
        return (math.prod if fn is np.prod else sum)(given[1])  # A size, fit for another shape.
    if isinstance(owner, np.ndarray | np.generic):
        x = on_host(owner) if isinstance(owner, np.ndarray) else MutableTracer(value(owner))
        return getattr(x, fn.__name__)(*args, **kwargs)
    if type(fn).__hash__ is None:  # Such as a np.poly1d.
        return fn(*args, **kwargs)
    if isinstance(fn, np.ufunc) or isinstance(owner, np.ufunc):
        subscript = 1 if fn.__name__ == "at" else None  # A tuple there is no array.
        return fn(*(x if i == subscript else _stacked(x) for i, x in enumerate(args)), **kwargs)
    if conversion := conversions.for_numpy(fn):
        return conversion(*args, **kwargs)
    if any(isinstance(x, Selection) for x in args) or not _has_traced_form(fn):
        return fn(*args, **kwargs)
    return _ANY_TRACER.__array_function__(fn, (), args, kwargs)


def _stacked(x: Any) -> Any:
    return operand(x) if isinstance(x, list | tuple) and _is_traced(x) else x


def _has_traced_form(fn: Any) -> bool:
    return fn in table.functions or fn in writes.WRITERS


def _noted(result: Any, given: list[Any], fn: Any = None) -> Any:
    """Tells `buffers` of the arrays in a NumPy result that share nothing with its operands."""
    if type(result) in (tuple, list) and any(type(x) is np.ndarray for x in result):
        return type(result)(_noted(x, given) for x in result)
    if type(result) is not np.ndarray:
        return result
    owner = buffers.owner_of(result)
    for x in trees.leaves(given) if fn is not np.array else given[1:2]:
        if isinstance(x, np.ndarray):
            if buffers.owner_of(x) is owner:
                return result
        elif hasattr(x, "__array__") and not isinstance(x, np.generic | type):
            return result
    return made(result, blank=fn is np.empty or fn is np.empty_like)


class _Subscripts:
    """Stands in for a container that cannot take traced indices or values."""

    __slots__ = ("_container",)

    def __init__(self, container: Any) -> None:
        self._container = container

    def __getitem__(self, index: Any) -> Any:
        container = self._container
        if type(container) is np.flatiter and _is_traced(index):
            return on_host(container.base).flat[index]
        if isinstance(container, np.ndarray):
            if _is_traced(index):
                return on_host(container)[index]
            return _noted(container[index], [container])
        if container is np.r_ or container is np.c_:
            if _is_traced(index):
                return conversions.joined(index, columns=container is np.c_)
            return made(container[index])
        return (
            conversions.item_of(container, index) if isinstance(index, Tracer) else container[index]
        )

    def __setitem__(self, index: Any, values: Any) -> None:
        array = self._container.base if type(self._container) is np.flatiter else self._container
        if isinstance(array, np.ndarray) and _is_traced(index, values):
            buffers.demand_traced(array)
        self._container[index] = values

    def __delitem__(self, index: Any) -> None:
        del self._container[index]


class Hooks:
    callee: Callable[[Any], Any] = staticmethod(adapted)

    @staticmethod
    def container(x: Any) -> Any:
        kind = type(x)
        is_table = kind in (list, tuple, np.flatiter) or (
            kind is np.ndarray and x.dtype in dtypes.ALL
        )
        return _Subscripts(x) if context.builder and (is_table or x is np.r_ or x is np.c_) else x

    @staticmethod
    def computed(x: Any) -> Any:
        return made(x) if type(x) is np.ndarray and x.base is None else x
