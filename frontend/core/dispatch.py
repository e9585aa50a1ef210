"""What makes a Python function an array function: one that traces, runs and answers for NumPy."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from edgewise.ir.context import context
from edgewise.ir.errors import TraceError
from edgewise.ir.location import located, user_location

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""Array functions by name. NumPy's functions are looked up here, by their path below `numpy`."""


class Eager:
    """How an array function runs outside a trace. The API fills it in."""

    call: Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]


class Sharing:
    """Says which of a call's results share memory with its operands. `sharing` fills it in."""

    settle: Callable[[str, tuple[Any, ...], dict[str, Any], Any], Any]


def traceable(fn: F) -> F:
    """Gives the ops that `fn` builds the user's line, and makes it `jit` of itself outside a trace.

    There, Python numbers are traced where the parameter is annotated `ArrayLike`, and are static
    elsewhere. Arrays are always traced.
    """
    origin = fn.__name__.lstrip("_")
    # Elsewhere a name means something else: `random.split` makes no views.
    numpy_name = origin if fn.__module__.startswith("edgewise.frontend") else ""

    @functools.wraps(fn)
    def function(*args: Any, **kwargs: Any) -> Any:
        if context.builder is None:
            return Eager.call(function, args, kwargs)
        if context.location is not None:
            return fn(*args, **kwargs)
        with located(user_location(origin)):
            try:
                result = fn(*args, **kwargs)
            except TypeError:
                bind(fn, args, kwargs)
                raise
            return Sharing.settle(numpy_name, args, _as_declared(fn, kwargs), result)

    return cast(F, function)


def _as_declared(fn: Callable[..., Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The keywords in the order of the parameters, so that the first operand comes first."""
    return {name: kwargs[name] for name in fn.__code__.co_varnames if name in kwargs}


def array_function(fn: F) -> F:
    """A `traceable` function that also stands in for NumPy's function of the same name."""
    FUNCTIONS[fn.__name__] = function = traceable(fn)
    return function


def named(fn: F, name: str, doc: str | None = None) -> F:
    """For a function that is made by another, once for each of several names."""
    fn.__name__ = fn.__qualname__ = name
    fn.__doc__ = doc
    return fn


def alias(function: Callable[..., Any], *numpy_names: str) -> None:
    FUNCTIONS.update(dict.fromkeys(numpy_names, function))


def bind(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments by name. A call that does not fit the signature is a TraceError."""
    signature = inspect.signature(fn)
    try:
        return signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        name = getattr(fn, "__name__", "the function")
        plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        raise TraceError(
            f"{name}: {error}", f"call it as {name}{inspect.Signature(plain)}"
        ) from None
