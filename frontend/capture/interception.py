"""What a call in a recompiled function becomes, and what it reads of the outside.

Nothing in NumPy or in the user's modules is patched, and outside a trace a call stays as it is.
"""

import functools
import math
import operator
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from edgewise.frontend.capture import facts, python_numbers, text_calls, type_tests
from edgewise.frontend.capture.flow.choosing import best_by_key
from edgewise.frontend.capture.flow.comprehensions import FOLDS
from edgewise.frontend.capture.kinds import CACHED, Kind, kind_of
from edgewise.frontend.capture.numpy_calls import TRACED, call_for_scipy, call_numpy, is_traced
from edgewise.frontend.capture.recompile import with_hooks
from edgewise.frontend.capture.watch import Watch, current_watch
from edgewise.frontend.core.observer import listening
from edgewise.frontend.core.origins import library_of
from edgewise.frontend.core.table import table
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.errors import TraceError

CALLS_FOR_USER = True
"""A named size answers the built-ins that are called here as it would answer the user."""

_TAKING_FUNCTIONS = (map, filter, functools.reduce)
_PASSING_ON = (zip, enumerate, reversed, list, tuple, dict, iter, next, slice)
"""These look into containers, but not into the arrays that those hold."""

_ARITHMETIC = set(map(id, (abs, min, max, int, float, round, range, *vars(math).values())))
_TRACED_FORMS = python_numbers.TRACED_FORMS | type_tests.TRACED_FORMS | FOLDS
_NUMPYS = (np.ufunc, type(np.sum))
_BLIND = (callable, super, issubclass, locals, globals, vars, bool)
_BY_NAME = (getattr, setattr, delattr, hasattr)
_MOVING_ITEMS = {"items", "values", "keys", "copy", "extend", "insert", "pop", "update"}
_MOVING_ITEMS |= {"setdefault", "clear", "reverse", "append", "appendleft", "popleft", "get"}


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
            prepared = self.prepared(fn, *args, **kwargs)
            with listening(True):
                result = prepared()
            if watch := current_watch():
                with listening(False):
                    watch.uses.used(result) if for_python else watch.uses.opened(result)
            return result

        return call

    def prepared(self, fn: Any, /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
        """The call, yet to be made. It does what `fn` would, and takes traced values too."""
        if id(fn) in _ARITHMETIC and not kwargs and facts.NUMBERS.issuperset(map(type, args)):
            return functools.partial(fn, *args)
        while type(fn) is functools.partial:
            fn, args, kwargs = fn.func, (*fn.args, *args), fn.keywords | kwargs
        if not callable(fn):
            return fn
        if (watch := current_watch()) and type(fn) in _NUMPYS:
            return functools.partial(call_numpy, watch, fn, *args, **kwargs)
        if watch:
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
        if writer := text_calls.stand_in(watch, fn, owner, args, kwargs):
            watch.uses.used(text_calls.untraced(given))
            return writer
        if home in ("numpy", "pandas") and _reads_clock(fn, args):
            watch.did("reads the clock", can_repeat=True)
        is_error = issubclass(type(fn), type) and issubclass(fn, BaseException)
        if not (is_error or _is_among(fn, [str]) or _keeps_text(fn, owner)):
            for x in (owner, *given):
                watch.printer.refuse_markers(x)
        if fn is id:
            return functools.partial(_id, watch)
        if fn is np.random.seed:  # The state may well end as it began.
            watch.did("seeds a global generator", can_repeat=True)
        if kind_of(owner) is Kind.GENERATOR:  # Its state would tell too, but not the line.
            watch.uses.changes(owner, facts.Draws.what, can_repeat=True)
        if type(fn) is BuiltinFunctionType:
            watch.calls_builtin(fn)
        if "numpy" in (home, owner is not None and library_of(type(owner))):
            return functools.partial(call_numpy, watch, fn)
        if home == "scipy" and is_traced(args, kwargs) and (form := table.from_scipy(fn)):
            return functools.partial(call_for_scipy, watch, form)
        if _is_among(fn, _TAKING_FUNCTIONS) and args and args[0] is not None:
            for x in args[1:]:
                watch.uses.iterated(x)
            return lambda inner, *rest, **more: fn(
                self.adapted(inner, for_python=True), *rest, **more
            )
        if _is_among(fn, (min, max)) and _has_key(args, kwargs):
            twin = with_hooks(best_by_key, self._hooks)  # type: ignore[arg-type]
            return lambda *items, **more: twin(fn, items if items[1:] else items[0], **more)
        _note_use(watch, fn, owner, args, given)
        if _is_among(fn, _TRACED_FORMS) and not kwargs:
            is_needed = fn in (min, max, *FOLDS) or any(issubclass(type(x), TRACED) for x in args)
            return functools.partial(_call_python, fn) if is_needed else fn
        return functools.partial(_call_cached, watch, fn) if type(fn) is CACHED else fn


def _has_key(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    options = {"key", "default"} if len(args) == 1 else {"key"}
    return bool(args) and callable(kwargs.get("key")) and kwargs.keys() <= options


def _id(watch: Watch, x: Any, /) -> int:
    x = watch.written.original(x)
    if isinstance(x, MutableTracer) and x._callers:
        raise TraceError(f"cannot take the id of {x._callers}", "pass a name or a number for it")
    if x in watch.outside:  # Guards would let another like it take its place.
        watch.cast_doubt("takes an id")
    return id(x)


def _reads_clock(fn: Any, args: tuple[Any, ...]) -> bool:
    words = (getattr(fn, "__name__", ""), *args)
    return any(type(x) is str and x in ("now", "today", "utcnow") for x in words)


def _call_cached(watch: Watch, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What a cache gives is outside the trace, where others can change it or drop it."""
    result = fn(*args, **kwargs)
    with listening(False):
        watch.asks(operator.call, functools.partial(fn, *args, **kwargs))
        for scope in watch.scopes:
            scope.reach(result)
    return result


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
    elif fn is len and args:
        for scope in watch.scopes:
            scope.count(args[0])
    elif name in ("append", "extend") and type(owner) is list:
        for x in given if name == "extend" else ():
            watch.uses.iterated(x)
        for scope in watch.scopes:
            scope.grows(owner)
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
