"""What operations mean for pandas' Series and DataFrame."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgewise.frontend.mutation.foreign import (
    ELEMENTWISE,
    REDUCTIONS,
    ForeignTracer,
    Meaning,
    plain,
)
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.imports import if_imported

_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv"}
_ARITHMETIC |= {"floor_divide": "floordiv", "remainder": "mod", "power": "pow"}
"""The operator that pandas applies for each of these ufuncs."""


def _is_scalar(x: Any) -> bool:
    return isinstance(x, np.generic | np.ndarray | MutableTracer) and x.ndim == 0


@dataclass(frozen=True, eq=False)
class Labelled(Meaning):
    """pandas aligns operands by their labels, and its reductions skip NaN."""

    axes: tuple[Any, ...] | None
    """Its labels. None if they are not known."""
    column_types: tuple[Any, ...] = ()
    """Of a table that has several."""
    name: Any = None

    __hash__ = Meaning.__hash__

    def _same(self, other: Any) -> bool:
        mine, theirs = (
            (x.column_types, x.name, [(axis.names, axis.dtype) for axis in x.axes or ()])
            for x in (self, other)
        )
        return mine == theirs and _same_labels(self.axes, other.axes)

    def maker(self) -> Callable[[np.ndarray], Any]:
        if self.axes is None:
            self.refuse("to return or store this, whose labels are not known,")
        labels = dict(zip(("index", "columns"), self.axes, strict=False))
        name = {"name": self.name} if len(self.axes) == 1 else {}
        return functools.partial(self.kind, **labels, **name, copy=False)

    def _with(self, x: Any, axes: Sequence[Any] | None, name: Any = None) -> Any:
        if not isinstance(x, MutableTracer) or x.ndim == 0:
            return x
        kind = getattr(if_imported("pandas"), "Series" if x.ndim == 1 else "DataFrame")
        return Labelled(kind, None if axes is None else tuple(axes), (), name).put_on(x)

    def operator(self, name: str, operands: Sequence[Any]) -> Any:
        if name in _ARITHMETIC.values():  # pandas takes NumPy's scalars for Python's.
            operands = [x.item() if _is_scalar(x) else x for x in operands]
        call = functools.partial(getattr(operator, f"__{name}__"), *map(plain, operands))
        return self._aligned(name, call, operands)

    def ufunc(self, name: str, call: Callable[[], Any], operands: Sequence[Any]) -> Any:
        if name in _ARITHMETIC:
            return self.operator(_ARITHMETIC[name], operands)
        return self._aligned(name, call, operands)

    def _aligned(self, name: str, call: Callable[[], Any], operands: Sequence[Any]) -> Any:
        tables = sorted((x for x in operands if isinstance(x, ForeignTracer)), key=np.ndim)
        meanings: list[Any] = [x._meaning for x in tables]
        if name == "matmul":
            inner = [getattr(x, "_meaning", None) for x in operands]
            ends = [m.axes and [m.axes[i]] for m, i in zip(inner, (-1, 0), strict=True) if m]
            if len(ends) == 2 and not _same_labels(*ends):
                self.refuse("a product of operands whose labels differ")
            result = call()
            if len(tables) == 1 and tables[0] is operands[0] and self.axes and result.ndim:
                numbered = [if_imported("pandas").RangeIndex(size) for size in result.shape[1:]]
                return (
                    self._with(result, [self.axes[0], *numbered]) if tables[0].ndim == 2 else result
                )
            return result if tables[-1].ndim == 1 else self._with(result, None)
        widest = meanings[-1]
        for x, meaning in zip(tables, meanings, strict=True):
            axes = getattr(widest, "axes", None)
            if meaning is not widest and not (
                isinstance(meaning, Labelled)
                and _same_labels(meaning.axes, axes and axes[-x.ndim :])
            ):
                self.refuse(f"{name} of operands whose labels differ")
        types = [kind for meaning in meanings for kind in meaning.column_types]
        divides = name in ("floordiv", "mod")
        if types and (divides or not {np.dtype(int), np.dtype(float)}.issuperset(types)):
            self.refuse(f"{name} on columns of several types")
        if (
            divides
            and all(x.dtype.kind in "iu" for x in tables)
            and (type(operands[1]) not in (int, float) or operands[1] == 0)
        ):
            self.refuse("an integer division, which may be by zero,")
        if len(meanings) > 1 and any(x.name != widest.name for x in meanings):
            widest = dataclasses.replace(widest, name=None)
        return widest.put_on(call())

    def function(self, fn: Any, x: Any, options: dict[str, Any], call: Callable[..., Any]) -> Any:
        name = {"amax": "max", "amin": "min"}.get(fn.__name__, fn.__name__)
        if not isinstance(x, ForeignTracer) or not hasattr(self.kind, name) or name == "copy":
            return call()  # NumPy converts it first.
        if name in REDUCTIONS | {"cumsum", "cumprod"}:
            if x.ndim == 2 and options.get("axis") is None and name not in ("mean", "max", "min"):
                self.refuse(f"numpy.{name} without an axis")
            return self._reduced(name, x, **options)
        if name in ELEMENTWISE:
            return self.ufunc(name, call, [x, *options.values()])
        if name in ("take", "repeat", "squeeze", "transpose", "argsort"):
            return self._with(call(), None)
        return call()

    def _reduced(self, name: str, x: Any, axis: Any = None, **options: Any) -> Any:
        options.pop("numeric_only", None)
        if unknown := options.keys() - {"skipna", "ddof", "dtype"}:
            self.refuse(f"{name} with {min(unknown)}=")
        x, axis = plain(x), {"index": 0, "columns": 1}.get(axis, axis)
        skips = options.pop("skipna", True) and x.dtype.kind == "f" and name not in ("any", "all")
        result = getattr(np, f"nan{name}" if skips else name)(x, axis=axis, **options)
        if name.startswith("cum"):
            return self._with(
                np.where(np.isnan(x), x, result) if skips else result, self.axes, self.name
            )
        return self._with(result, (self.axes and result.ndim and [self.axes[1 - axis % 2]]) or None)

    def attribute(self, x: Any, name: str) -> Any:
        if name in REDUCTIONS | {"median", "cumsum", "cumprod"}:
            spread = {"ddof": 1} if name in ("std", "var") else {}
            return lambda axis=0, **options: self._reduced(name, x, axis, **spread | options)
        if name in ("values", "to_numpy"):
            return plain(x) if name == "values" else functools.partial(_as_array, plain(x))
        if name == "T":
            return self._with(plain(x).T, self.axes and self.axes[::-1])
        if name in ("index", "columns") and self.axes:
            return self.axes[name == "columns"]
        if name in ("astype", "clip", "round", "abs"):
            return functools.partial(getattr(np, name), x)
        if name == "copy":
            return lambda: self.put_on(plain(x).copy())
        if x.ndim == 2 and self.axes and name in self.axes[1] and not hasattr(self.kind, name):
            return self.item(x, name)
        self.refuse(f".{name}")

    def item(self, x: Any, index: Any) -> Any:
        if self.axes and type(index) is slice and not _holds_tracer(index):
            return self._with(plain(x)[index], [self.axes[0][index], *self.axes[1:]], self.name)
        if self.axes and type(index) in (int, str):
            place = self.axes[-1].get_loc(index)
            is_exact = not self.column_types or self.column_types[place] == x.dtype
            if isinstance(place, int | np.integer) and is_exact:
                return self._with(plain(x)[..., place][()], self.axes[:1], index)
        self.refuse("this subscript")

    def items(self, x: Any) -> Any:
        if x.ndim == 2 and self.axes is None:
            self.refuse("a loop")
        return iter(plain(x) if x.ndim == 1 else self.axes[1])  # type: ignore[index]


def _as_array(x: Any, dtype: Any = None, copy: bool = False) -> Any:
    return x.astype(x.dtype if dtype is None else dtype, copy=copy)


def _holds_tracer(part: slice) -> bool:
    return not {int, type(None)}.issuperset(map(type, (part.start, part.stop, part.step)))


def _same_labels(a: Any, b: Any) -> bool:
    return (
        a is not None
        and b is not None
        and len(a) == len(b)
        and all(x.equals(y) for x, y in zip(a, b, strict=True))
    )
