"""Sorts Python's objects by how their state can be told."""

import contextvars
import enum
import functools
import logging
import random
import threading
import types
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from edgewise.frontend.capture.facts import ATOMS, CONTAINERS
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.origins import library_of
from edgewise.frontend.core.tracer import Tracer


class Kind(enum.Enum):
    ATOM = enum.auto()
    CONSTANT = enum.auto()  # Its identity says all.
    ARRAY = enum.auto()
    DEVICE_ARRAY = enum.auto()
    CONTAINER = enum.auto()
    VIEW = enum.auto()  # Of a dict.
    FUNCTION = enum.auto()
    WRAPPER = enum.auto()  # It holds a function, which `wrapped_in` gives.
    MODULE = enum.auto()
    CLASS = enum.auto()
    INSTANCE = enum.auto()  # Its attributes are all that it has.
    GENERATOR = enum.auto()  # Of random numbers.
    ITERATOR = enum.auto()
    OPAQUE = enum.auto()  # Compiled code keeps its state.


_WRAPPED: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}

CACHED = type(functools.cache(abs))

LOCKS = type(threading.Lock()), type(threading.RLock())

_VIEWS = tuple(map(type, ({}.keys(), {}.values(), {}.items(), types.MappingProxyType({}))))
_CONSTANTS = (
    *(Tracer, np.ufunc, logging.Logger, type(np.sum)),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.CodeType),
    *LOCKS,
)
_NO_INSTANCES_FROM_PYTHON, _HEAP_TYPE = 1 << 7, 1 << 9


def _is_compiled(kind: type) -> bool:
    return kind is not types.SimpleNamespace and (
        isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
        or kind.__flags__ & (_HEAP_TYPE | _NO_INSTANCES_FROM_PYTHON) != _HEAP_TYPE
    )


@functools.lru_cache(maxsize=1024)
def _kind(kind: Any) -> Kind:
    library = library_of(kind)
    by_base: list[tuple[Any, Kind]] = [
        ((*_CONSTANTS, random.SystemRandom), Kind.CONSTANT),
        (enum.Enum, Kind.INSTANCE),
        (_VIEWS, Kind.VIEW),
        (Array, Kind.DEVICE_ARRAY),
        (CONTAINERS, Kind.CONTAINER),
        (types.FunctionType, Kind.FUNCTION),
        (tuple(_WRAPPED), Kind.WRAPPER),
        (types.ModuleType, Kind.MODULE),
        (type, Kind.CLASS),
        ((np.random.Generator, np.random.RandomState, np.random.BitGenerator), Kind.GENERATOR),
        (random.Random, Kind.GENERATOR),
        ((np.void, weakref.ref, *weakref.ProxyTypes, contextvars.ContextVar), Kind.OPAQUE),
    ]
    if kind in ATOMS:
        return Kind.ATOM
    if kind in (np.ndarray, np.memmap):
        return Kind.ARRAY
    for bases, found in by_base:
        if issubclass(kind, bases):
            return found
    if (library, kind.__name__) == ("jax", "OpaqueTraceState"):  # Flax's modules hold one.
        return Kind.CONSTANT
    if library != "pandas" and not any(map(_is_compiled, kind.__mro__[:-1])):
        return Kind.INSTANCE
    if issubclass(kind, Iterator):
        return Kind.ITERATOR
    if library and "__call__" in vars(kind):
        return Kind.INSTANCE  # Such as what `functools.cache` makes, which has `__wrapped__`.
    is_frozen = kind.__hash__ not in (None, object.__hash__) or library in ("jax", "jaxlib")
    is_descriptor = hasattr(kind, "__get__")
    return Kind.CONSTANT if library and (is_frozen or is_descriptor) else Kind.OPAQUE


def kind_of(x: Any) -> Kind:
    found = _kind(type(x))  # type: ignore[arg-type]
    return Kind.OPAQUE if found is Kind.ARRAY and x.dtype.hasobject else found


def wrapped_in(x: Any) -> list[Any]:
    names = next(names for kind, names in _WRAPPED.items() if isinstance(x, kind))
    return [getattr(x, name) for name in names]


def has_state(x: Any) -> bool:
    """Whether it can change, going by its hash. A function or a class is taken not to."""
    is_code = kind_of(x) in (Kind.CONSTANT, Kind.FUNCTION, Kind.WRAPPER, Kind.MODULE, Kind.CLASS)
    return not is_code and type(x) not in ATOMS and type(x).__hash__ in (None, object.__hash__)
