"""The array that a function sees while it is traced."""

from __future__ import annotations

import functools
import importlib
import operator
import sys
from typing import Any, NoReturn, Protocol

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import FUNCTIONS
from edgewise.ir import builder, ops
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import TraceError
from edgewise.ir.location import is_user_frame
from edgewise.ir.types import TensorType

_BY_HAND = (
    "where NumPy gets it, write edgewise.asarray(x) for np.asarray(x), edgewise.asarray(table)[i] "
    "for table[i], or edgewise.zeros for np.zeros. That is done for you in Python functions whose "
    "source can be read"
)


class Source(Protocol):
    """Where a tracer that does not own its elements gets them."""

    def read(self, x: Tracer) -> Value: ...

    def write(self, x: Tracer, new: Value) -> None: ...


@functools.cache
def _part(name: str) -> Any:
    """A module that builds on this one."""
    return importlib.import_module(f"edgewise.frontend.{name}")


def _in_place(name: str) -> Any:
    def method(self: Tracer, other: Any) -> Any:
        result = getattr(self, f"__{name}__")(other)
        # Scalars cannot change, and edgewise's own code treats every array as a value.
        if result is NotImplemented or self._is_scalar or not is_user_frame(sys._getframe(1)):
            return result
        return _part("mutation.writes").write_result(self, result)

    return method


def _complex_part(name: str) -> Any:
    def read(self: Tracer) -> Tracer:
        return FUNCTIONS[name](self)

    return property(read, lambda self, values: read(self).fill(values))


class Tracer(Array):
    """Stands for an IR value. A *weak* one stands for a Python number, and promotes like it.

    Like a NumPy array it can be changed in place, after which it stands for another value.
    """

    __slots__ = ("_contiguous", "_held", "_home", "_is_scalar", "_lent", "_view", "_weak")
    __pandas_priority__ = 5000  # Above a DataFrame's, so `column + x` is left to x.

    def __init__(self, value: Value, weak: bool = False, *, lent: str = "") -> None:
        self._held = value
        self._weak = weak
        self._lent = lent
        """What to call it, if its memory is the caller's."""
        self._home = context.builder
        self._view: Source | None = None
        self._is_scalar = value.rank == 0
        self._contiguous = value.rank <= 1 or bool(lent)
        """Whether NumPy's array is sure to be in C order, which decides what a reshape shares."""

    @property
    def _value(self) -> Value:
        return self._held if self._view is None else self._view.read(self)

    @property
    def _type(self) -> TensorType:  # type: ignore[override]
        return self._held.type

    def __repr__(self) -> str:
        return f"<traced {self._type}>"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __getitem__(self, index: Any) -> Any:
        # Within an array function, such a slice is a size that should have been static.
        selection = _part("mutation.masked").select(self, index, slices=context.location is None)
        return super().__getitem__(index) if selection is None else selection

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        _part("mutation.writes").assign(self, index, values)

    __iadd__, __isub__, __imul__ = map(_in_place, ["add", "sub", "mul"])
    __itruediv__, __ifloordiv__, __imod__ = map(_in_place, ["truediv", "floordiv", "mod"])
    __ipow__, __imatmul__ = map(_in_place, ["pow", "matmul"])
    __iand__, __ior__, __ixor__ = map(_in_place, ["and", "or", "xor"])
    __ilshift__, __irshift__ = map(_in_place, ["lshift", "rshift"])

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(x, _part("mutation.selection").Selection) for x in inputs):
            return NotImplemented
        compute = functools.partial(super().__array_ufunc__, ufunc, method)
        return _part("mutation.writes").call_ufunc(compute, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(isinstance(x, _part("mutation.selection").Selection) for x in args):
            return NotImplemented
        compute = functools.partial(super().__array_function__, function, types)
        return _part("mutation.writes").call_function(compute, function, args, kwargs)

    def fill(self, value: ArrayLike) -> None:
        self[...] = value

    def put(self, indices: ArrayLike, values: ArrayLike, mode: Any = "raise") -> None:
        np.put(self, indices, values, mode)  # type: ignore[arg-type]

    def sort(self, axis: int = -1, **options: Any) -> None:
        self[...] = np.sort(self, operator.index(axis), **options)

    def partition(self, kth: Any, axis: int = -1, **options: Any) -> None:
        self[...] = np.partition(self, kth, operator.index(axis), **options)

    def resize(self, *shape: Any, **options: Any) -> NoReturn:
        raise TraceError("a traced array cannot change its shape", "write x = x.reshape(shape)")

    shape = Array.shape.setter(resize)  # type: ignore[attr-defined]

    @property
    def flat(self) -> Any:
        return _part("mutation.writes").Flat(self)

    @flat.setter
    def flat(self, values: ArrayLike) -> None:
        np.putmask(self, np.ones_like(self, bool), values)  # type: ignore[arg-type]

    real, imag = _complex_part("real"), _complex_part("imag")

    def copy(self, order: str = "C") -> Any:
        """The same elements, in memory of their own."""
        result = FUNCTIONS["copy"](self)
        result._is_scalar = self._is_scalar
        result._contiguous = order == "C" or (order != "F" and result._contiguous)
        return result

    def __copy__(self) -> Tracer:
        return self if self._is_scalar else self.copy("K")

    def __deepcopy__(self, memo: Any) -> Tracer:
        return self.__copy__()

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self, order).copy()

    def astype(self, dtype: Any, *, copy: bool = True, **options: Any) -> Array:
        result = super().astype(dtype, **options)
        if copy or self._weak or result.dtype != self.dtype:
            return result
        return (
            _part("mutation.conversions").asarray(self, order=options.get("order"))
            if self.ndim
            else self
        )

    def conj(self) -> Array:
        return super().conj() if self.dtype.kind == "c" else self

    conjugate = conj

    def item(self, *index: Any) -> Tracer:
        """One element, which from here on promotes as a Python number does."""
        element = self.flat[index[0]] if len(index) == 1 else self[index] if index else self
        return _part("capture.python_numbers").python_number(element)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return _part("capture.python_numbers").python_number(np.round(self), int)
        return Tracer(FUNCTIONS["round"](self, digits)._value, self._weak)

    def __bool__(self) -> NoReturn:
        self._refuse("cannot branch on", "use where, cond or while_loop")

    def __index__(self) -> NoReturn:
        self._refuse(
            "cannot take a size, an axis or a Python index from",
            "keep it an array; x[i : i + 3] has a fixed length, and x[:n] can be reduced or set",
        )

    def __int__(self) -> NoReturn:
        self._refuse("cannot make a Python number of", f"keep it an array; {_BY_HAND}")

    __float__ = __complex__ = tolist = __int__

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self._refuse("cannot make a NumPy array of", _BY_HAND)

    def _refuse(self, action: str, way_out: str) -> NoReturn:
        if context.builder is None or not context.builder.sees(self._value):
            raise builder.escaped(self._value)
        sources = _arguments_behind(self._value)
        what = self._value.name or f"a traced {self._type}"
        if sources and not self._value.name:
            what += f", which depends on {', '.join(list(sources)[:3])}"
        if sources and all(value.rank == 0 for value in sources.values()):
            names = tuple(dict.fromkeys(name.partition(".")[0] for name in sources))
            way_out = f"pass static_argnames={names!r} to compile for each value, or {way_out}"
        raise TraceError(f"{action} {what}: its value is known only at the call", way_out)


def _arguments_behind(value: Value) -> dict[str, Value]:
    found, seen, pending = {}, {value}, [value]
    while pending:
        value = pending.pop()
        if value.name:
            found[value.name] = value
        fresh = [x for x in (value.op.operands if value.op else ()) if x not in seen]
        seen.update(fresh)
        pending.extend(fresh)
    return dict(sorted(found.items()))


def _size_as_value(size: Symbolic) -> Tracer:
    if context.builder is None:
        raise TraceError(
            f"the size {size} has a value only in a trace", "use it inside the function"
        )
    return Tracer(ops.dim(size=size), weak=True)


Symbolic.as_value = _size_as_value
