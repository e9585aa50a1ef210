"""Containers as people write them. Each of `MAKERS` holds two arrays, `w` and `b`."""

import collections
import dataclasses
import functools
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

import edgewise as ew

STATIC = {"static": True}
T = TypeVar("T")


@dataclass
class Plain:
    w: Any
    b: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Strict:
    w: Any
    b: Any


@dataclass(frozen=True)
class Validated:
    w: Any
    b: Any
    scale: dataclasses.InitVar[float] = 1.0

    def __post_init__(self, scale):
        assert type(self.w) is np.ndarray and np.isfinite(self.w).all()
        object.__setattr__(self, "size", len(self.w))


@dataclass
class Base(Generic[T]):
    w: T
    KIND: ClassVar[str] = "layer"

    @functools.cached_property
    def norm(self):
        return (self.w * self.w).sum()


@dataclass
class Layer(Base[Any]):
    b: Any
    name: str = "dense"
    activation: Callable = np.tanh
    dtype: Any = np.float32
    heads: int = field(default=2, metadata=STATIC)
    use_bias: bool = field(init=False, default=True)

    def __call__(self, x):
        y = self.w * x + self.b if self.use_bias else self.w * x
        return self.activation(y).astype(self.dtype).reshape(self.heads, -1)


class FrozenDict(Mapping):
    def __init__(self, *, label="frozen", **items):
        assert all(type(x) is np.ndarray for x in items.values())
        self._items, self.label = items, label

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)


class Pairs(Mapping):
    def __init__(self, items):
        self._pairs = tuple(items.items())

    def __getitem__(self, key):
        return dict(self._pairs)[key]

    def __iter__(self):
        return (key for key, _ in self._pairs)

    def __len__(self):
        return len(self._pairs)


@ew.tree.register
class Module:
    def __init__(self, w, b):
        self.w, self.b, self.size = np.array(w), np.array(b), len(w)


class Boxed:
    def __init__(self, w, b, sizes=None):
        self.w, self.b, self.sizes = w, b, sizes or [2]


ew.tree.register(
    Boxed,
    lambda x: ({"w": x.w, "b": x.b}, {"sizes": x.sizes}),
    lambda static, children: Boxed(**children, **static),
)

MAKERS = {
    **{x.__name__: x for x in (Plain, Strict, Validated, Layer, FrozenDict, Module, Boxed)},
    "Pairs": lambda **items: Pairs(items),
    "MappingProxyType": lambda **items: types.MappingProxyType(items),
    "UserDict": collections.UserDict,
    "ChainMap": lambda w, b: collections.ChainMap({"b": b}, {"w": w, "b": -b}),
}


def w_and_b(x):
    return (x["w"], x["b"]) if isinstance(x, Mapping) else (x.w, x.b)


def as_lists(x):
    return [np.asarray(part).tolist() for part in w_and_b(x)]
