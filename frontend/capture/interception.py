"""What a call in a recompiled function becomes. Here NumPy's go to edgewise if they need to.

Nothing in NumPy or in the user's modules is patched, and outside a trace a call stays as it is.
"""

import functools
import io
import logging
import math
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from edgewise.frontend.capture import facts, python_numbers, type_tests
from edgewise.frontend.capture.kinds import Kind, kind_of
from edgewise.frontend.capture.printing import has_marker
from edgewise.frontend.capture.recompile import with_hooks
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core import trees
from edgewise.frontend.core.observer import listening, watching
from edgewise.frontend.core.operands import operand, value
from edgewise.frontend.core.origins import library_of
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import buffers, conversions, writes
from edgewise.frontend.mutation.masked import Positions
from edgewise.frontend.mutation.meanings import ForeignTracer, plain
from edgewise.frontend.mutation.selection import Selection
from edgewise.frontend.mutation.tracer import MutableTracer, made, on_host
from edgewise.frontend.numpy.applying import vectorize
from edgewise.ir import dtypes
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.types import TensorType

TRACED = (Tracer, Symbolic, Selection, Positions)

_TAKING_FUNCTIONS = (map, filter, functools.reduce)
_PASSING_ON = (zip, enumerate, reversed, list, tuple, dict, iter, next, slice)
"""These look into containers, but not into the arrays that those hold."""
_LEVELS = {name.lower(): level for name, level in logging.getLevelNamesMapping().items()}
_BLIND = (id, callable, super, issubclass, locals, globals, vars, bool)
_BY_NAME = (getattr, setattr, delattr, hasattr)
_MOVING_ITEMS = {"items", "values", "keys", "copy", "extend", "insert", "pop", "update"}
_MOVING_ITEMS |= {"setdefault", "clear", "reverse", "append", "appendleft", "popleft", "get"}
_VIEWS = {"asarray", "asanyarray", "reshape", "ravel", "transpose", "swapaxes", "moveaxis"}
_VIEWS |= {"squeeze", "expand_dims", "atleast_1d", "atleast_2d", "astype", "ascontiguousarray"}
_ANY_TRACER = MutableTracer(Value(TensorType((), dtypes.bool_), None))
"""NumPy's protocol needs a receiver, and makes no use of it."""


def current_watch() -> Watch | None:
    return watch if isinstance(watch := watching.observer, Watch) else None


def is_traced(*parts: Any) -> bool:
    return any(issubclass(type(leaf), TRACED) for leaf in trees.leaves(parts))


def _is_shape(x: Any) -> bool:
    return isinstance(x, list | tuple) and all(isinstance(size, int | Symbolic) for size in x)


def _is_users(fn: Any) -> bool:
    return type(fn) is FunctionType and not library_of(fn)


def _is_among(fn: Any, builtins: Any) -> bool:
    return type(fn) in (BuiltinFunctionType, type) and fn in builtins


class Interceptor:
    def __init__(self, hooks: object) -> None:
        self._hooks = hooks

    def adapted(self, fn: Any, *, for_python: bool = False) -> Callable[..., Any]:
        """`fn`, called as a hook would call it: by our own code, or else by Python's `map`."""

        def call(*args: Any, **kwargs: Any) -> Any:
            result = self.prepared(fn, *args, **kwargs)()
            if watch := current_watch():
                with listening(False):
                    watch.uses.used(result) if for_python else watch.uses.opened(result)
            return result

        return call

    def prepared(self, fn: Any, /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
        """The call, yet to be made. It does what `fn` would, and takes traced values too."""
        while type(fn) is functools.partial:
            fn, args, kwargs = fn.func, (*fn.args, *args), fn.keywords | kwargs
        if not callable(fn):
            return fn
        if watch := current_watch():
            with listening(False):
                fn = self._users(watch, fn) or self._callee(watch, fn, args, kwargs)
        return functools.partial(fn, *args, **kwargs)

    def _users(self, watch: Watch, fn: Any) -> Any:
        """The twin with hooks of the user's function, method, class or callable object."""
        kind = type(fn)
        if _is_users(fn):
            twin = with_hooks(fn, self._hooks)
            watch.stands_for(twin.__code__, fn.__code__)
            return twin
        if kind is MethodType:
            return _is_users(fn.__func__) and MethodType(
                self._users(watch, fn.__func__), fn.__self__
            )
        if issubclass(kind, type):
            is_plain = kind.__call__ is type.__call__ and fn.__new__ is object.__new__
            return is_plain and _is_users(fn.__init__) and functools.partial(self._construct, fn)
        call = next(vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base))
        return _is_users(call) and MethodType(self._users(watch, call), fn)

    def _construct(self, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        instance = object.__new__(kind)
        self.prepared(kind.__init__, instance, *args, **kwargs)()
        return instance

    def _callee(self, watch: Watch, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = [*args, *kwargs.values()]
        owner = fn.__self__ if type(fn) in (BuiltinFunctionType, MethodType) else None
        home = library_of(
            fn.__func__ if type(fn) is MethodType else fn if _is_named(fn) else type(fn)
        )
        if home == "edgewise" or (issubclass(type(fn), type) and hasattr(fn, "_fields")):
            watch.uses.opened(given)
            return fn
        if fn is print or (watch.printer.takes(owner) and fn.__name__ == "write"):
            watch.uses.used(given)
            return functools.partial(_print if fn is print else _write, watch, owner)
        level = home == "logging" and not kwargs and _LEVELS.get(getattr(fn, "__name__", ""))
        if level and any(has_marker(x) or is_traced(x) for x in args):
            watch.uses.used(given)
            return functools.partial(_log, watch, owner or logging.root, level)
        if not (_is_among(fn, [str]) or _keeps_text(fn, owner)):
            for x in (owner, *given):
                watch.printer.refuse_markers(x)
        if kind_of(owner) is Kind.GENERATOR:
            watch.uses_generator(owner)
        if type(fn) is BuiltinFunctionType:
            watch.calls_builtin(fn)
        if "numpy" in (home, owner is not None and library_of(type(owner))):
            return functools.partial(_call_numpy, watch, fn)
        if _is_among(fn, _TAKING_FUNCTIONS) and args and args[0] is not None:
            for x in args[1:]:
                watch.uses.iterated(x)
            return lambda inner, *rest, **more: fn(
                self.adapted(inner, for_python=True), *rest, **more
            )
        _note_use(watch, fn, owner, args, given)
        if (
            _is_among(fn, _TRACED_FORMS)
            and not kwargs
            and is_traced(args[:3]) | _has_iterator(args)
        ):
            return functools.partial(_call_python, fn)
        return fn


_TRACED_FORMS = python_numbers.TRACED_FORMS | type_tests.TRACED_FORMS


def _has_iterator(args: tuple[Any, ...]) -> bool:
    return len(args) == 1 and hasattr(type(args[0]), "__next__")


def _is_named(fn: Any) -> bool:
    """Whether it tells its own module. An instance may repeat that of what it wraps."""
    return (
        type(fn) in (FunctionType, BuiltinFunctionType)
        or issubclass(type(fn), type)
        or ("cython" in type(fn).__name__)
    )


def _keeps_text(fn: Any, owner: Any) -> bool:
    return type(owner) in (str, list) and fn.__name__ in ("join", "format", "append")


def _note_use(watch: Watch, fn: Any, owner: Any, args: tuple[Any, ...], given: list[Any]) -> None:
    """For a function that has no hooks, and is not NumPy's."""
    name = fn.__name__ if type(owner) in facts.CONTAINERS or isinstance(owner, dict) else ""
    if _is_among(fn, _BY_NAME) and len(args) > 1 and type(args[1]) is str:
        for scope in watch.scopes:
            scope.learn({args[1]: None})
    elif fn is len or (name == "append" and type(owner) is list):
        for scope in watch.scopes:
            scope.count(args[0] if fn is len and args else owner)
    elif name == "get" and args:
        for scope in watch.scopes:
            scope.item(owner, args[0])
    elif name in _MOVING_ITEMS or _is_among(fn, _PASSING_ON):
        for x in (owner, *(given if name in ("", "extend", "update") else ())):
            watch.uses.iterated(x, 2 if fn is dict and type(x) is not dict else 1)
    elif not _is_among(fn, (*_BLIND, *type_tests.TRACED_FORMS)):
        watch.uses.used([fn, *given])


def _call_python(fn: Any, /, *args: Any) -> Any:
    answer = _TRACED_FORMS[fn](*args)
    return fn(*args) if answer is NotImplemented else answer


def _print(
    watch: Watch, _: Any, /, *args: Any, file: Any = None, flush: bool = False, **options: Any
) -> None:
    stream = sys.stdout if file is None else file
    text = watch.formatted(functools.partial(_as_printed, *args, **options))
    watch.did("prints", can_repeat=watch.printer.takes(stream))
    if watch.printer.takes(stream):
        with listening(False):
            watch.printer.write(stream, text, flush=flush)
    else:
        watch.printer.refuse_markers(text)
        print(text, end="", file=stream, flush=flush)


def _log(watch: Watch, logger: logging.Logger, level: int, /, message: Any, *args: Any) -> None:
    if not logger.isEnabledFor(level):
        watch.asks(logger.isEnabledFor, level)
        watch.printer.fields_in(" ".join(x for x in (message, *args) if type(x) is str))
        return
    watch.did("logs", can_repeat=True)
    text = watch.formatted(
        lambda: watch.printer.percent(str(message), args) if args else str(message)
    )
    watch.printer.log(logger, level, text, sys._getframe(1))


def _as_printed(*args: Any, **options: Any) -> str:
    print(*args, **options, file=(text := io.StringIO()))
    return text.getvalue()


def _write(watch: Watch, stream: Any, text: str, /) -> int:
    _print(watch, None, text, end="", file=stream)
    return len(text)


def _call_numpy(watch: Watch, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    owner = getattr(fn, "__self__", None)
    given: list[Any] = [owner, *args, *kwargs.values()]
    with listening(False):
        watch.uses.opened(given)
        if not is_traced(given):
            return _call_on_host(watch, fn, given, args, kwargs)
    if getattr(fn, "__name__", "") == "shuffle":
        return _shuffle(fn, *args, **kwargs)
    if isinstance(fn, np.vectorize):
        return vectorize(fn, *args, **kwargs)
    if (fn is np.prod or fn is np.sum) and len(given) == 2 and _is_shape(given[1]):
        return (math.prod if fn is np.prod else sum)(given[1])  # A size, fit for another shape.
    if isinstance(owner, np.ndarray | np.generic):
        x = on_host(owner) if type(owner) is np.ndarray else table.with_meaning(owner)
        return getattr(x if isinstance(x, Tracer) else MutableTracer(value(x)), fn.__name__)(
            *args, **kwargs
        )
    if isinstance(fn, np.ufunc) or isinstance(owner, np.ufunc):
        subscript = 1 if fn.__name__ == "at" else None  # A tuple there is no array.
        return fn(*(x if i == subscript else _stacked(x) for i, x in enumerate(args)), **kwargs)
    if fn is np.iterable:
        return type_tests.is_iterable(*args)
    is_hashable = type(fn).__hash__ is not None  # A np.poly1d is not.
    if is_hashable and (conversion := conversions.for_numpy(fn)):
        return conversion(*(args if fn is np.asanyarray else map(plain, args)), **kwargs)
    if any(isinstance(x, Selection) for x in args) or not (is_hashable and _has_traced_form(fn)):
        watch.read([fn, *given])
        return fn(*args, **kwargs)
    receiver = next((x for x in args if isinstance(x, ForeignTracer)), _ANY_TRACER)
    return receiver.__array_function__(fn, (), args, kwargs)


def _call_on_host(
    watch: Watch, fn: Any, given: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A view depends on none of an array's values, so that can stay a hidden argument."""
    first = next((x for x in given if type(x) is np.ndarray), None)
    may_be_view = first is not None and getattr(fn, "__name__", "") in _VIEWS
    watch.uses.used([x for x in given if x is not first] if may_be_view else [fn, *given])
    with listening(True):
        result = fn(*args, **kwargs)
    if may_be_view and not is_view_of(result, first):
        watch.uses.used(first)
    return noted(result, given, fn)


def is_view_of(x: Any, array: Any) -> bool:
    return isinstance(x, np.ndarray) and buffers.owner_of(x) is buffers.owner_of(array)


def _shuffle(fn: Any, /, x: Any, axis: int = 0) -> None:
    """NumPy's own would swap two views of x, and so lose a row. Positions take the same draws."""
    if not isinstance(x, MutableTracer):
        return fn(x)
    fn(order := np.arange(int(x.shape[axis])))
    x[...] = np.take(x, order, axis)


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
    for x in trees.leaves(given) if fn is not np.array else given[1:2]:
        if isinstance(x, np.ndarray):
            if is_view_of(result, x):
                return result
        elif hasattr(x, "__array__") and not isinstance(x, np.generic | type):
            return result
    return made(result, blank=fn is np.empty or fn is np.empty_like)
