"""Runs array functions and transformed functions outside a trace."""

from __future__ import annotations

import functools
import os
import typing
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.driver.arguments import all_from_numpy, is_static_leaf, key_of
from edgewise.driver.array_writes import link_views
from edgewise.driver.backends import find_backend
from edgewise.driver.compiled import runner_for
from edgewise.driver.containers import handed_back
from edgewise.driver.hidden import Executables
from edgewise.driver.jit import Jitted, signature_of
from edgewise.driver.live import LiveCall
from edgewise.driver.signature import Call, Signature
from edgewise.driver.stepping import STEPPED
from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array, Role
from edgewise.frontend.core.declarations import declared
from edgewise.frontend.core.dispatch import bind
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.operands import holds_arrays
from edgewise.frontend.core.table import Arguments
from edgewise.frontend.core.trees import Static, Structure
from edgewise.ir.context import context
from edgewise.ir.errors import EdgewiseError, TraceError
from edgewise.ir.location import user_location
from edgewise.runtime import forks

_SETTINGS = ("EDGEWISE_BACKEND", "EDGEWISE_DEVICE", "EDGEWISE_TARGET")
_executables = Executables(256)


def call_traced(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    like: Callable[..., Any] | None = None,
) -> Any:
    """Calls `fn` in the current trace, or else traces it anew and runs that.

    For functions that hold the user's own, and are often made anew for each call. It compiles only
    when the IR is new. `like` is the user's function, if `fn` takes the same arguments. NumPy's
    arrays then give NumPy's.
    """
    kwargs = kwargs or {}
    if context.builder is not None:
        return fn(*args, **kwargs)
    signature = signature_of(like or fn)
    signature.fn, signature.keeps_configs = fn, True
    return _trace_and_run(signature, args, kwargs, keeps_numpy=like is not None)


def _trace_and_run(
    signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any], keeps_numpy: bool = False
) -> Any:
    if forks.lost_locks:
        raise forks.refusal()
    call, backend = Call.of(signature, args, kwargs), find_backend(None)
    live = LiveCall(call, passes_arrays=True)
    found = live.compile(
        lambda trace: trace.find(
            trace.function,
            _executables,
            (*map(key_of, call.arguments), *map(os.environ.get, _SETTINGS)),
            lambda function, hidden: runner_for(function, [*call.arguments, *hidden], backend),
            backend,
            keeps_numpy and all_from_numpy(call.arguments),
        )
    )
    return handed_back(live.run(found), call.structure, args, kwargs)


def _is_data(leaf: Any) -> bool:
    return isinstance(leaf, Array | np.ndarray) or (
        hasattr(leaf, "__array__") and not isinstance(leaf, np.generic | type)
    )


def _is_function(callee: Callable[..., Any], x: Any) -> bool:
    """A model with `__call__` is only a tree of arrays to a callee that calls nothing."""
    is_tree = callable(x) and trees.is_container(x) and not declared(callee).calls_user
    return callable(x) and not (is_tree or isinstance(x, type))


def _as_numbers(name: str, leaf: Any) -> Any:
    return host_array(leaf, f"argument {name}").tolist() if _is_data(leaf) else leaf


@functools.cache
def _roles(function: Callable[..., Any]) -> dict[str, tuple[Role, bool]]:
    """Each parameter's role, and whether it takes a sequence of such arguments."""
    return {
        name: (role, typing.get_origin(hint) is Sequence)
        for name, hint in typing.get_type_hints(function, include_extras=True).items()
        for part in (hint, *typing.get_args(hint))
        for role in getattr(part, "__metadata__", ())
    }


class _ArraySignature(Signature):
    """Traces what is annotated `ArrayLike`, and arrays elsewhere. All else is static."""

    is_ours = True

    def _leaf(self, given: Any) -> Any:
        return given if _is_data(given) else Static(given)

    def flatten(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], Structure]:
        args = [self._sorted(self.name_at(i), x) for i, x in enumerate(args)]
        kwargs = {name: self._sorted(name, x) for name, x in kwargs.items()}
        return trees.flatten((tuple(args), kwargs), is_static=is_static_leaf)

    def _sorted(self, name: str, given: Any) -> Any:
        role, takes_many = _roles(self.fn).get(name.partition(".")[0], (None, False))
        if role is Role.DATA:
            if takes_many and isinstance(given, list | tuple):
                return [self._as_data(name, item) for item in given]
            return self._as_data(name, given)
        if trees.is_object(given) and _is_function(self.fn, given):
            return Static(given, by_identity=True)
        if role is Role.KNOWN:
            given = trees.map_leaves(functools.partial(_as_numbers, name), given)
        leaves, structure = trees.flatten(given)
        return trees.unflatten(structure, map(self._leaf, leaves))

    def _as_data(self, name: str, given: Any) -> Any:
        if isinstance(given, list | tuple | range) and not holds_arrays(given):
            return host_array(given, f"argument {name}")
        return given


class _ValueSignature(_ArraySignature):
    """For a call that needs the values of an array: a shape, an axis or a slice's step."""

    def _leaf(self, given: Any) -> Any:
        is_index = _is_data(given) and host_array(given).dtype.kind in "biu"
        return Static(host_array(given)) if is_index else super()._leaf(given)


@functools.cache
def _jitted(function: Callable[..., Any], device: Any, *environment: str | None) -> Jitted:
    return Jitted(_ArraySignature(function), device=device)


def evaluate(function: Callable[..., Any], arguments: Arguments) -> Any:
    """An array function's call, outside a trace."""
    if context.is_jit_disabled and function in STEPPED:
        bind(function, *arguments)
        if (results := STEPPED[function](*arguments[0], **arguments[1])) is not NotImplemented:
            return results
    results = _evaluate(function, *arguments)
    link_views(function, arguments, results)
    return results


def _evaluate(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    device = kwargs.get("device")
    if device is not None:
        device = device if isinstance(device, Hashable) else str(device)  # Refused by name.
        kwargs = {**kwargs, "device": None}
    jitted = _jitted(function, device, *map(os.environ.get, _SETTINGS))
    if any(_is_function(function, x) for x in (*args, *kwargs.values())):
        return _trace_and_run(jitted._signature, args, kwargs)
    try:
        return jitted(*args, **kwargs)
    except TraceError:
        signature = _ValueSignature(function)
    except EdgewiseError as error:
        error.location = user_location()  # The executable remembers the line of its first call.
        raise
    return _trace_and_run(signature, args, kwargs)
