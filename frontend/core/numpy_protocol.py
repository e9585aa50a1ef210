"""Turns calls of NumPy's functions and ufuncs into calls of array functions."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core.table import table
from edgewise.ir.context import context
from edgewise.ir.errors import DTypeError, TraceError

Call = Callable[[], Any]

_RENAMED = {"a_min": "min", "a_max": "max", "newshape": "shape", "M": "n_cols"}
_HARMLESS: dict[str, list[Any]] = {
    "out": [None],
    "where": [True],
    "subok": [True, False],
    "casting": ["same_kind", "unsafe"],
    "copy": [True],
    "kind": [None, "sort", "table", "introselect"],
    "assume_unique": [True, False],
    "overwrite_input": [True, False],
    "order": ["C", "K", "A", None],
}
"""Values that change no result: they describe memory, or allow a shortcut."""

_INSTEAD = {
    "linalg.lstsq": "for a well-conditioned a, write solve(a.T @ a, a.T @ b)",
    "linalg.pinv": "for a tall, well-conditioned a, write solve(a.T @ a, a.T)",
    "linalg.qr": "for a tall, well-conditioned a, an r is cholesky(a.T @ a).T",
    **{
        f"linalg.{name}": "there are no eigenvalues or singular values: iterate in a while_loop"
        for name in ("eig", "eigh", "eigvals", "eigvalsh", "svd", "svdvals", "cond", "matrix_rank")
    },
}


def _size(a: Any, axis: int | None = None) -> Any:
    return a.size if axis is None else a.shape[axis]


def _by_shape(function: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    return function(np.broadcast_to(0, arr.shape), *args, **kwargs)


METADATA: dict[Any, Callable[..., Any]] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: _size,
    np.iscomplexobj: lambda x: x.dtype.kind == "c",
    np.isrealobj: lambda x: x.dtype.kind != "c",
    **{
        function: functools.partial(_by_shape, function)
        for function in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)
    },
}


class Unsupported(Exception):
    """Holds the message and the hint for a call that no array function can answer."""


def _name_of(function: Any) -> str:
    """Its path below `numpy`, for messages."""
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return f"{ufunc.__name__}.{function.__name__}"
    path = str(getattr(function, "__module__", "")).split(".")[1:]
    return ".".join([*path, getattr(function, "__name__", "")])


def _lookup(function: Any) -> Callable[..., Any]:
    if function in table.functions:
        return table.functions[function]
    name = _name_of(function)
    instead = _INSTEAD.get(name, "write it with supported functions")
    ufunc = function if isinstance(function, np.ufunc) else getattr(function, "__self__", None)
    is_foreign = ufunc is not None and vars(np).get(ufunc.__name__) is not ufunc
    # Outside a trace, SciPy itself can answer.
    if is_foreign and context.builder is not None and (form := table.from_scipy(function)):
        return form
    raise Unsupported(
        f"{'the ufunc ' if is_foreign else 'numpy.'}{name} cannot be traced",
        f"{instead}, or call it outside the compiled function",
    )


def _refuse(name: str, keyword: str) -> Unsupported:
    hint = (
        "pass out= too, for the other places" if keyword == "where" else "leave that argument out"
    )
    return Unsupported(f"numpy.{name} cannot be traced with {keyword}=", hint)


def _is_harmless(keyword: str, value: Any) -> bool:
    plain = value is None or isinstance(value, bool | str)
    return plain and value in _HARMLESS.get(keyword, ())


def check_harmless(name: str, options: Mapping[str, Any]) -> None:
    """For a method that honours none of these keywords, and so takes just their idle values."""
    for keyword, value in options.items():
        if not _is_harmless(keyword, value) or (keyword == "casting" and value != "unsafe"):
            raise TraceError(*_refuse(name, keyword).args)


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (type(value) in (int, str) and value == default)


def translate_ufunc(
    ufunc: Any, method: str, inputs: Sequence[Any], options: Mapping[str, Any]
) -> Call:
    called = ufunc if method == "__call__" else getattr(ufunc, method)
    function = _lookup(called)
    passed = {key: x for key, x in options.items() if key in parameters_of(function)}
    dtype = None if "dtype" in passed else options.get("dtype")
    for keyword, value in options.items():
        if keyword not in (*passed, "dtype") and not _is_harmless(keyword, value):
            raise _refuse(_name_of(called), keyword)
    call = functools.partial(function, **passed)
    if dtype is None:
        return functools.partial(call, *inputs)
    return functools.partial(
        _in_dtype, ufunc, call, inputs, np.dtype(dtype), options.get("casting")
    )


def _in_dtype(ufunc: Any, call: Any, inputs: Sequence[Any], dtype: Any, casting: str | None) -> Any:
    """`dtype=` names a ufunc's result, and NumPy says what its operands must then be."""

    def kind(x: Any) -> Any:
        if type(x) in (int, float, complex):
            return type(x)
        return x.dtype if hasattr(x, "dtype") else np.asarray(x).dtype

    try:
        wanted = ufunc.resolve_dtypes(
            (*map(kind, inputs), *[None] * ufunc.nout),
            signature=(*[None] * ufunc.nin, *[dtype] * ufunc.nout),
            casting=casting or "same_kind",
        )
    except TypeError:
        raise DTypeError(
            f"numpy.{ufunc.__name__} cannot give {dtype} from these operands",
            "convert them, or the result, with astype",
        ) from None
    return call(*map(table.functions[np.astype], inputs, wanted))


@functools.cache
def parameters_of(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Before NumPy 2.4, functions written in C have no signature.
        return {}


def translate_function(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    """Arguments go to the parameter of the same name, or else of the same position."""
    if function in METADATA:
        return functools.partial(METADATA[function], *args, **kwargs)
    target = _lookup(function)
    theirs, ours = parameters_of(function), parameters_of(target)
    if not theirs or any(p.kind is p.VAR_POSITIONAL for p in theirs.values()):
        positional, given = list(args), dict(kwargs)
    else:
        positional, given = [], {**dict(zip(theirs, args, strict=False)), **kwargs}
    by_position = {a: b for a, b in zip(theirs, ours, strict=False) if b not in theirs}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in ours.values())
    passed: dict[Any, Any] = {}
    for keyword, value in given.items():
        default = theirs[keyword].default if keyword in theirs else inspect.Parameter.empty
        mine = keyword if keyword in ours else _RENAMED.get(keyword)
        by_place = keyword in theirs and theirs[keyword].kind is inspect.Parameter.POSITIONAL_ONLY
        if mine not in ours and (by_place or default is inspect.Parameter.empty):
            mine = by_position.get(keyword)
        if value is np._NoValue:  # type: ignore[attr-defined]
            continue
        if mine in ours or takes_any:
            passed[mine if mine in ours else keyword] = value
        elif not (_is_default(value, default) or _is_harmless(keyword, value)):
            raise _refuse(_name_of(function), keyword)
    for parameter in list(ours.values())[len(positional) :]:
        if parameter.kind is parameter.POSITIONAL_ONLY and parameter.name in passed:
            positional.append(passed.pop(parameter.name))
    return functools.partial(target, *positional, **passed)
