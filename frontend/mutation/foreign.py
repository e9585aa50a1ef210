"""A tracer for an array of another class. A use keeps that class's meaning, or is refused."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from edgewise.frontend.core.array import BINARY
from edgewise.frontend.core.dispatch import in_library
from edgewise.frontend.core.numpy_protocol import METADATA, parameters_of
from edgewise.frontend.core.origins import library_at
from edgewise.frontend.core.table import table
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.errors import TraceError

_LAYOUT = {"shape", "ndim", "dtype", "size", "nbytes", "itemsize"}
REDUCTIONS = {"sum", "prod", "mean", "max", "min", "std", "var", "argmax", "argmin", "any", "all"}
ELEMENTWISE = {"clip", "round", "around", "astype", "copy", "abs", "real", "imag"}


@dataclass(frozen=True, eq=False)
class Meaning:
    """What a class makes of each operation. This one refuses all that the class defines itself."""

    kind: type
    way_out = "convert it with np.asarray first, or do this outside the compiled function"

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
            self.way_out,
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
        operands = [self, *map(table.with_meaning, other)][:: -1 if reflected else 1]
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
        operands = list(map(table.with_meaning, inputs))
        if any(isinstance(x, ForeignTracer) for x in options.get("out", ())):
            self._meaning.refuse("out=")
        call = functools.partial(getattr(ufunc, method), *map(plain, operands), **options)
        if in_library() or not any(isinstance(x, ForeignTracer) for x in operands):
            return call()
        if method != "__call__":
            if method == "at" and not isinstance(inputs[0], ForeignTracer):
                return call()
            self._meaning.refuse(f"{ufunc.__name__}.{method}")
        if options:
            self._meaning.refuse(f"{ufunc.__name__} with {min(options)}=")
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
