"""Turns calls of NumPy's functions and ufuncs into calls of array functions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.dispatch import FUNCTIONS

Call = Callable[[], Any]

_RENAMED = {"a_min": "min", "a_max": "max", "newshape": "shape"}
_HARMLESS: dict[str, list[Any]] = {
    "out": [None],
    "where": [True],
    "order": ["C", "K", None],
    "subok": [True, False],
}


def _size(a: Any, axis: int | None = None) -> Any:
    return a.size if axis is None else a.shape[axis]


_METADATA: dict[Any, Callable[..., Any]] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: _size,
    np.iscomplexobj: lambda x: x.dtype.kind == "c",
    np.isrealobj: lambda x: x.dtype.kind != "c",
}


class Unsupported(Exception):
    """Holds the message and the hint for a call that no array function can answer."""


def _lookup(name: str) -> Callable[..., Any]:
    if name not in FUNCTIONS:
        raise Unsupported(
            f"numpy.{name} cannot be traced",
            "write it with supported functions, or call it outside the compiled function",
        )
    return FUNCTIONS[name]


def _refuse(name: str, keyword: str) -> Unsupported:
    return Unsupported(f"numpy.{name} cannot be traced with {keyword}=", "leave that argument out")


def _is_harmless(keyword: str, value: Any) -> bool:
    plain = value is None or isinstance(value, bool | str)
    return plain and value in _HARMLESS.get(keyword, ())


def translate_ufunc(
    ufunc: Any, method: str, inputs: Sequence[Any], options: Mapping[str, Any]
) -> Call:
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    function = _lookup(name)
    for keyword, value in options.items():
        if not _is_harmless(keyword, value):
            raise _refuse(name, keyword)
    return functools.partial(function, *inputs)


@functools.cache
def _parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Before NumPy 2.4, functions written in C have no signature.
        return {}


def translate_function(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    """Arguments go to the parameter of the same name, or else of the same position."""
    if function in _METADATA:
        return functools.partial(_METADATA[function], *args, **kwargs)
    name = ".".join([*function.__module__.split(".")[1:], function.__name__])
    target = _lookup(name)
    theirs, ours = _parameters(function), _parameters(target)
    if not theirs or any(p.kind is p.VAR_POSITIONAL for p in theirs.values()):
        positional, given = list(args), dict(kwargs)
    else:
        positional, given = [], {**dict(zip(theirs, args, strict=False)), **kwargs}
    by_position = {a: b for a, b in zip(theirs, ours, strict=False) if b not in theirs}
    passed: dict[Any, Any] = {}
    for keyword, value in given.items():
        default = theirs[keyword].default if keyword in theirs else inspect.Parameter.empty
        mine = keyword if keyword in ours else _RENAMED.get(keyword)
        by_place = keyword in theirs and theirs[keyword].kind is inspect.Parameter.POSITIONAL_ONLY
        if mine not in ours and (by_place or default is inspect.Parameter.empty):
            mine = by_position.get(keyword)
        if mine in ours and value is not np._NoValue:  # type: ignore[attr-defined]
            passed[mine] = value
        elif value is not default and not _is_harmless(keyword, value):
            raise _refuse(name, keyword)
    for parameter in list(ours.values())[len(positional) :]:
        if parameter.kind is parameter.POSITIONAL_ONLY and parameter.name in passed:
            positional.append(passed.pop(parameter.name))
    return functools.partial(target, *positional, **passed)
