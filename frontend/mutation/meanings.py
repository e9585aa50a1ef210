"""Finds the meaning of an array's class, and has that of `np.matrix`."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.frontend.core.operands import PYTHON_DTYPES, outermost, swapped_types, value
from edgewise.frontend.core.origins import library_of
from edgewise.frontend.core.tensors import is_tensor
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.foreign import (
    ELEMENTWISE,
    REDUCTIONS,
    ForeignTracer,
    Meaning,
    plain,
)
from edgewise.frontend.mutation.labelled import Labelled
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.builder import Builder
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.imports import if_imported

_PLAIN = {np.ndarray, np.memmap, list, tuple, type(None), *PYTHON_DTYPES}


class _Matrix(Meaning):
    def maker(self) -> Callable[[np.ndarray], Any]:
        return operator.methodcaller("view", np.matrix)

    def put_on(self, x: Any) -> Any:
        if getattr(x, "ndim", 0) not in (0, 2) or not isinstance(x, Tracer):
            self.refuse("this, which gives no matrix,")
        return super().put_on(x)

    def operator(self, name: str, operands: Sequence[Any]) -> Any:
        if name == "mul" and all(map(np.ndim, operands)):
            name = "matmul"
        elif name == "pow":
            return self.put_on(np.linalg.matrix_power(*map(plain, operands)))
        return self.put_on(getattr(operator, f"__{name}__")(*map(plain, operands)))

    def function(self, fn: Any, x: Any, options: dict[str, Any], call: Callable[..., Any]) -> Any:
        if fn.__name__ in REDUCTIONS and options.get("axis") is not None:
            return self.put_on(call(keepdims=True))
        if fn.__name__ not in {*REDUCTIONS, *ELEMENTWISE, "dot", "transpose", "inv", "det"}:
            self.refuse(f"numpy.{fn.__name__}")
        return self.put_on(call())

    def attribute(self, x: Any, name: str) -> Any:
        if name in REDUCTIONS:
            return functools.partial(getattr(np, name), x)
        if name in ("A", "A1", "T"):
            return np.transpose(x) if name == "T" else plain(x) if name == "A" else plain(x).ravel()
        return super().attribute(x, name)

    def item(self, x: Any, index: Any) -> Any:
        return self.put_on(plain(x)[index])


class _Tensor(Meaning):
    way_out = "pass it to a function that edgewise.to_torch wraps, where it is NumPy's array"


@dataclass(frozen=True, eq=False)
class _Swapped(Meaning):
    """An array in the other byte order. Its values are traced, and so its bytes are not."""

    is_contiguous: bool

    def _same(self, other: Any) -> bool:
        return bool(self.is_contiguous == other.is_contiguous)

    def put_on(self, x: Any) -> Any:
        swapped_types().add(x.dtype)
        x._is_scalar, x._contiguous = False, self.is_contiguous
        return x


class _WeakInJax(Meaning):
    """Such as `jnp.asarray(2.0)`. Only a function of JAX's takes it for a Python number."""

    def put_on(self, x: Any) -> Any:
        weak_in_jax().add(x._value)
        return x


_weak_in_jax: weakref.WeakKeyDictionary[Builder, set[Value]] = weakref.WeakKeyDictionary()


def weak_in_jax() -> set[Value]:
    """The values of this trace that have one of JAX's weak types."""
    return _weak_in_jax.setdefault(outermost(), set())


def _is_weak_in_jax(x: Any) -> bool:
    if issubclass(type(x), Tracer):
        return context.builder is not None and x._held in weak_in_jax()
    return library_of(type(x)) == "jaxlib" and getattr(x, "weak_type", False)


def meaning_of(data: Any) -> Meaning | None:
    """None for what means the same as NumPy's array or scalar."""
    kind = type(data)
    if kind in (np.ndarray, np.memmap) and not data.dtype.isnative:
        return _Swapped(np.ndarray, data.flags.c_contiguous)
    if kind in (np.ndarray, np.memmap) and (data.ndim == 0 or not data.flags.c_contiguous):
        return Meaning(np.ndarray)
    if kind is ForeignTracer:
        return data._meaning
    if _is_weak_in_jax(data):
        return _WeakInJax(Array)
    is_plain = kind in _PLAIN or issubclass(kind, Array | np.generic)
    if is_plain or library_of(kind) in ("edgewise", "jax", "jaxlib"):
        return None
    if is_tensor(data):
        return _Tensor(kind)
    if (pandas := if_imported("pandas")) and isinstance(data, pandas.Series | pandas.DataFrame):
        types = tuple(data.dtypes) if data.ndim == 2 and len(set(data.dtypes)) > 1 else ()
        return Labelled(kind, tuple(data.axes), types, data.name if data.ndim == 1 else None)
    return (
        None if library_of(kind) == "pandas" else (_Matrix if kind is np.matrix else Meaning)(kind)
    )


def with_meaning(x: Any) -> Any:
    """A tracer for a real array of another class, which is about to meet a traced one."""
    if isinstance(x, Tracer) or not hasattr(type(x), "__array__") or type(x) is np.ndarray:
        return x
    return meaning.put_on(MutableTracer(value(x))) if (meaning := meaning_of(x)) else x
