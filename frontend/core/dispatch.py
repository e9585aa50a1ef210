"""What makes a Python function an array function: one that traces, runs and answers for NumPy."""

import dataclasses
import functools
import inspect
import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import numpy as np

from edgewise.frontend.core.declarations import F, declared
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.table import table
from edgewise.ir.calls import Call
from edgewise.ir.context import context
from edgewise.ir.errors import Misuse
from edgewise.ir.location import located, user_location


class _State(threading.local):
    in_library = False


_state = _State()


def in_library() -> bool:
    """Whether a function of ours is running, and not the user's code that called it."""
    return _state.in_library


@contextmanager
def on_behalf_of(name: str | None) -> Iterator[None]:
    """Runs a block as the function that the user called, or with None as the user's own code."""
    was_listening = watching.observer.listen(False)
    outer, _state.in_library = _state.in_library, name is not None
    try:
        with located(None if name is None else user_location(name)):
            yield
    finally:
        _state.in_library = outer
        watching.observer.listen(was_listening)


def traceable(fn: F) -> F:
    """Makes the ops that `fn` builds one call at the user's line. Outside a trace, it is jitted."""
    name, is_call = fn.__name__.lstrip("_"), not declared(fn).calls_user

    @functools.wraps(fn)
    def function(*args: Any, **kwargs: Any) -> Any:
        builder = context.builder
        if builder is None:
            return table.evaluate(function, (args, kwargs))
        if _state.in_library:
            return fn(*args, **kwargs)
        with on_behalf_of(name), builder.calling(Call(name) if is_call else None):
            first_op = len(builder.ops)
            try:
                result = fn(*args, **kwargs)
            except TypeError:
                bind(fn, args, kwargs)
                raise
            watching.observer.called((*args, *kwargs.values()), first_op)
            return table.hand_out(fn, (args, kwargs), result)

    return cast(F, function)


def numpy_function(*paths: str) -> Callable[[F], F]:
    """Makes a `traceable` function that stands in for NumPy's at these paths below `numpy`."""

    def register(fn: F) -> F:
        if isinstance(vars(np).get(paths[0]), np.ufunc):
            dataclasses.replace(declared(fn), keeps_order=True)(fn)
        stand_in(function := traceable(fn), *paths)
        return function

    return register


def array_function(fn: F) -> F:
    """`numpy_function`, for the one of the same name."""
    return numpy_function(fn.__name__)(fn)


def named(fn: F, name: str, doc: str | None = None) -> F:
    """For a function that is made by another, once for each of several names."""
    fn.__name__ = fn.__qualname__ = name
    fn.__doc__ = doc
    return fn


def stand_in(function: Callable[..., Any], *paths: str) -> None:
    for path in paths:
        with suppress(AttributeError):  # An older NumPy has fewer functions.
            table.functions[operator.attrgetter(path)(np)] = function


def bind(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], name: str = ""
) -> dict[str, Any]:
    """A call's arguments by name. One that does not fit is a TraceError, which says `name`."""
    signature = inspect.signature(fn)
    try:
        return signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        name = name or getattr(fn, "__name__", "the function").lstrip("_")
        plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        raise Misuse(f"{name}: {error}", f"call it as {name}{inspect.Signature(plain)}") from None
