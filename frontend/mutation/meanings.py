"""Arrays of other classes, such as pandas'. A use keeps their meaning, or is refused."""

from __future__ import annotations

import dataclasses
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.frontend.core.dispatch import in_library
from edgewise.frontend.core.numpy_protocol import METADATA, parameters_of
from edgewise.frontend.core.operands import PYTHON_DTYPES, value
from edgewise.frontend.core.origins import library_at, library_of
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.tracer import BINARY, MutableTracer
from edgewise.ir.errors import TraceError
from edgewise.ir.imports import if_imported

_PLAIN = {np.ndarray, np.memmap, list, tuple, *PYTHON_DTYPES}
_LAYOUT = {"shape", "ndim", "dtype", "size", "nbytes", "itemsize"}
_REDUCTIONS = {"sum", "prod", "mean", "max", "min", "std", "var", "argmax", "argmin", "any", "all"}
_ELEMENTWISE = {"clip", "round", "around", "astype", "copy", "abs", "real", "imag"}


@dataclass(frozen=True, eq=False)
class Meaning:
    """What a class makes of each operation. This one refuses all that the class defines itself."""

    kind: type

    def __hash__(self) -> int:
        return hash(self.kind)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.kind is other.kind and self._same(other)  # type: ignore[attr-defined]

    def _same(self, other: Any) -> bool:
        return True

    def put_on(self, x: Any) -> Any:
        if self.kind is np.ndarray:  # One without axes, or else one that is not in C order.
            x._is_scalar, x._contiguous = False, x.ndim == 0
        if self.kind is np.ndarray or not isinstance(x, MutableTracer) or x.ndim == 0:
            return x
        return _recast(x, ForeignTracer, self)

    def maker(self) -> Callable[[np.ndarray], Any] | None:
        """What gives a result this class again, if that can be done."""
        return None

    def refuse(self, what: str) -> NoReturn:
        raise TraceError(
            f"{what} means something else for a {self.kind.__name__} than for an array",
            "convert it with np.asarray first, or do this outside the compiled function",
        )

    def _allow(self, name: str, *, in_any_array: bool = False) -> None:
        own = getattr(self.kind, name, None)
        is_array = hasattr(self.kind, "__dlpack__") and not issubclass(self.kind, np.ndarray)
        if own not in (None, getattr(np.ndarray, name, None)) and not (in_any_array and is_array):
            self.refuse(name)

    def operator(self, name: str, operands: Sequence[Any]) -> Any:
        self._allow(f"__{name}__", in_any_array=True)
        self._allow("__array_ufunc__")
        return self.put_on(getattr(operator, f"__{name}__")(*map(plain, operands)))

    def ufunc(self, name: str, call: Callable[[], Any], operands: Sequence[Any]) -> Any:
        self._allow("__array_ufunc__")
        return self.put_on(call())

    def function(self, fn: Any, x: Any, options: dict[str, Any], call: Callable[..., Any]) -> Any:
        self._allow("__array_function__")
        if issubclass(self.kind, np.ndarray):
            self._allow(fn.__name__)  # NumPy would call that method.
            return self.put_on(call())
        return call()

    def attribute(self, x: Any, name: str) -> Any:
        self._allow(name, in_any_array=name in ("T", "reshape"))
        found = getattr(plain(x), name)
        if callable(found):
            return lambda *args, **kwargs: self.put_on(found(*args, **kwargs))
        return self.put_on(found)

    def item(self, x: Any, index: Any) -> Any:
        self._allow("__getitem__", in_any_array=True)
        return self.put_on(plain(x)[index])

    def items(self, x: Any) -> Any:
        return (x[i] for i in range(len(x)))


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
        if fn.__name__ in _REDUCTIONS and options.get("axis") is not None:
            return self.put_on(call(keepdims=True))
        if fn.__name__ not in {*_REDUCTIONS, *_ELEMENTWISE, "dot", "transpose", "inv", "det"}:
            self.refuse(f"numpy.{fn.__name__}")
        return self.put_on(call())

    def attribute(self, x: Any, name: str) -> Any:
        if name in _REDUCTIONS:
            return functools.partial(getattr(np, name), x)
        if name in ("A", "A1", "T"):
            return np.transpose(x) if name == "T" else plain(x) if name == "A" else plain(x).ravel()
        return super().attribute(x, name)

    def item(self, x: Any, index: Any) -> Any:
        return self.put_on(plain(x)[index])


@dataclass(frozen=True, eq=False)
class _Labelled(Meaning):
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
        return _Labelled(kind, None if axes is None else tuple(axes), (), name).put_on(x)

    def operator(self, name: str, operands: Sequence[Any]) -> Any:
        call = functools.partial(getattr(operator, f"__{name}__"), *map(plain, operands))
        return self.ufunc(name, call, operands)

    def ufunc(self, name: str, call: Callable[[], Any], operands: Sequence[Any]) -> Any:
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
                isinstance(meaning, _Labelled)
                and _same_labels(meaning.axes, axes and axes[-x.ndim :])
            ):
                self.refuse(f"{name} of operands whose labels differ")
        is_integer = all(x.dtype.kind in "iu" for x in tables)
        divides = is_integer and name in ("floordiv", "mod", "floor_divide", "remainder")
        if divides and (type(operands[1]) not in (int, float) or operands[1] == 0):
            self.refuse("an integer division, which may be by zero,")
        if len(meanings) > 1 and any(x.name != widest.name for x in meanings):
            widest = dataclasses.replace(widest, name=None)
        return widest.put_on(call())

    def function(self, fn: Any, x: Any, options: dict[str, Any], call: Callable[..., Any]) -> Any:
        name = {"amax": "max", "amin": "min"}.get(fn.__name__, fn.__name__)
        if not isinstance(x, ForeignTracer) or not hasattr(self.kind, name) or name == "copy":
            return call()  # NumPy converts it first.
        if name in _REDUCTIONS | {"cumsum", "cumprod"}:
            if x.ndim == 2 and options.get("axis") is None and name not in ("mean", "max", "min"):
                self.refuse(f"numpy.{name} without an axis")
            return self._reduced(name, x, **options)
        if name in _ELEMENTWISE:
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
        if name in _REDUCTIONS | {"median", "cumsum", "cumprod"}:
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


def meaning_of(data: Any) -> Meaning | None:
    """None for what means the same as NumPy's array or scalar."""
    kind = type(data)
    if kind is np.ndarray and (data.ndim == 0 or not data.flags.c_contiguous):
        return Meaning(kind)
    if kind is ForeignTracer:
        return data._meaning
    is_plain = kind in _PLAIN or issubclass(kind, Array | np.generic)
    if is_plain or library_of(kind) in ("edgewise", "jax", "jaxlib"):
        return None
    if (pandas := if_imported("pandas")) and isinstance(data, pandas.Series | pandas.DataFrame):
        types = tuple(data.dtypes) if data.ndim == 2 and len(set(data.dtypes)) > 1 else ()
        return _Labelled(kind, tuple(data.axes), types, data.name if data.ndim == 1 else None)
    return (
        None if library_of(kind) == "pandas" else (_Matrix if kind is np.matrix else Meaning)(kind)
    )


def with_meaning(x: Any) -> Any:
    """A tracer for a real array of another class, which is about to meet a traced one."""
    if isinstance(x, Tracer) or not hasattr(type(x), "__array__") or type(x) is np.ndarray:
        return x
    return meaning.put_on(MutableTracer(value(x))) if (meaning := meaning_of(x)) else x


def _recast(x: MutableTracer, kind: type[MutableTracer], meaning: Meaning | None) -> Any:
    """The same elements under another class. Neither may change, as the other would not follow."""
    result = kind(
        x._value, lent=x._lent or "an array that shares its memory with a table or a matrix"
    )
    result._contiguous = x._contiguous
    if meaning:
        object.__setattr__(result, "_meaning", meaning)
    return result


def plain(x: Any) -> Any:
    return _recast(x, MutableTracer, None) if type(x) is ForeignTracer else x


def _operator(name: str, reflected: bool = False) -> Any:
    def method(self: ForeignTracer, *other: Any) -> Any:
        operands = [self, *map(with_meaning, other)][:: -1 if reflected else 1]
        if in_library():
            return getattr(operator, f"__{name}__")(*map(plain, operands))
        return self._meaning.operator(name, operands)

    return method


class ForeignTracer(MutableTracer):
    """To edgewise's own functions it is a plain array, as the real one would be."""

    __slots__ = ("_meaning",)
    _meaning: Meaning

    @property
    def _stands_for(self) -> type:
        return self._meaning.kind

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_") or name in _LAYOUT:
            return object.__getattribute__(self, name)
        if library_at(sys._getframe(1)) == "edgewise":
            return getattr(plain(self), name)
        return self._meaning.attribute(self, name)

    def __getitem__(self, index: Any) -> Any:
        return plain(self)[index] if in_library() else self._meaning.item(self, index)

    def __iter__(self) -> Any:
        return iter(plain(self)) if in_library() else self._meaning.items(self)

    def __contains__(self, item: Any) -> bool:
        self._meaning.refuse("in")

    def __setitem__(self, index: Any, values: Any) -> None:
        self._meaning.refuse("an assignment")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        operands = list(map(with_meaning, inputs))
        if any(isinstance(x, ForeignTracer) for x in options.get("out", ())):
            self._meaning.refuse("out=")
        call = functools.partial(getattr(ufunc, method), *map(plain, operands), **options)
        if in_library() or not any(isinstance(x, ForeignTracer) for x in operands):
            return call()
        if method != "__call__":
            if method == "at" and not isinstance(inputs[0], ForeignTracer):
                return call()
            self._meaning.refuse(f"{ufunc.__name__}.{method}")
        if ufunc is np.multiply and type(inputs[0]) is np.ndarray and self._stands_for is np.matrix:
            self._meaning.refuse("a product with a NumPy array on the left")
        return self._meaning.ufunc(ufunc.__name__, call, operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        def call(**more: Any) -> Any:
            return plain(self).__array_function__(
                function, types, [*map(plain, args)], kwargs | more
            )

        if in_library() or function in METADATA:
            return call()
        options = dict(zip(list(parameters_of(function))[1:], args[1:], strict=False)) | kwargs
        return self._meaning.function(function, args[0] if args else None, options, call)


for _name in (*BINARY, "lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
    setattr(ForeignTracer, f"__{_name}__", _operator(_name))
for _name in BINARY:
    setattr(ForeignTracer, f"__r{_name}__", _operator(_name, reflected=True))
