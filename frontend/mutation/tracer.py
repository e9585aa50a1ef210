"""The array that user code sees in a trace: a tracer with the ways of `ndarray` to change."""

from __future__ import annotations

import dis
import functools
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from edgewise.frontend.core.array import BINARY, Array, ArrayLike, add_in_place_operators
from edgewise.frontend.core.dispatch import in_library, on_behalf_of
from edgewise.frontend.core.observer import listening
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.origins import library_at
from edgewise.frontend.core.scalars import python_number
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import conversions, python_arithmetic, writes
from edgewise.frontend.mutation.buffers import will_be_written
from edgewise.frontend.mutation.memory import InMemory
from edgewise.frontend.mutation.views import OnHost
from edgewise.ir import ops
from edgewise.ir.errors import Misuse, TraceError
from edgewise.ir.types import TensorType

_BOOLS = np.zeros(0, bool)
_TYPE_TESTS = ("", "abc", "functools", "numbers", "typing")


class MissingAttribute(TraceError, AttributeError):
    pass


def _operator(name: str, reflected: bool = False) -> Any:
    """Array's operator, and what differs if an operand is a Python number or of another class."""
    plain = getattr(Array, f"__{'r' * reflected}{name}__")

    def method(self: MutableTracer, other: Any) -> Any:
        if in_library():
            return plain(self, other)
        with listening(False):
            return for_user(self, other)

    def for_user(self: MutableTracer, other: Any) -> Any:
        if type(other) not in _PLAIN and (foreign := table.with_meaning(other)) is not other:
            return getattr(operator, f"__{name}__")(*(self, foreign)[:: -1 if reflected else 1])
        if (
            name == "mul"
            and isinstance(other, list | tuple)
            and self._is_scalar
            and self.dtype.kind in "biu"
        ):
            self._refuse("cannot repeat a list by", "use np.full or np.tile")
        result = plain(self, other)
        if result is not NotImplemented and (
            self._is_pythons or getattr(other, "_is_pythons", None)
        ):
            with on_behalf_of(name):
                python_arithmetic.check_unwrapped(
                    name, (self, other)[:: -1 if reflected else 1], result
                )
        if result is not NotImplemented and (
            self._is_integer or getattr(other, "_is_integer", None)
        ):
            with on_behalf_of(name):
                python_arithmetic.note_integer(name, (self, other), result)
        if name == "pow" and self.dtype == bool and type(other) is int and not self._is_scalar:
            return result.astype((other**_BOOLS if reflected else _BOOLS**other).dtype)
        if getattr(result, "_weak", False) and name in BINARY:
            left, right = (other, self) if reflected else (self, other)
            with on_behalf_of(name):
                python_arithmetic.check(name, left, right, result)
        return result

    return method


def _in_place(name: str) -> Any:
    def method(self: MutableTracer, other: Any) -> Any:
        result = getattr(self, f"__{name}__")(other)
        if self._is_scalar and self._sharers:
            message = "only the data can tell whether this is a scalar, or an array without axes"
            raise TraceError(message, "write x = x + y for x += y")
        if result is NotImplemented or self._is_scalar:
            return result
        return writes.write_result(self, result)

    return method


def _complex_part(read: Callable[[Any], Any]) -> Any:
    return property(read, lambda self, values: read(self).fill(values))


class MutableTracer(InMemory):
    __slots__ = ()

    @property
    def _stands_for(self) -> type:
        if self._weak:
            return type(np.zeros((), self.dtype).item())
        return self.dtype.type if self._is_scalar else np.ndarray

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So `isinstance`, `match` and `singledispatch` answer the user as they would untraced."""
        if in_library():
            return type(self)
        asking = sys._getframe(1)
        if library_at(asking) == "abc" and asking.f_back:
            asking = asking.f_back
        is_users = library_at(asking) in _TYPE_TESTS or asking.f_code.co_name == "isscalar"
        return self._stands_for if is_users else type(self)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(self._stands_for, name):
            raise AttributeError(f"{self._stands_for.__name__!r} object has no attribute {name!r}")
        raise MissingAttribute(
            f"{self._stands_for.__name__}.{name} cannot be traced",
            "write it with supported functions, or use it outside the compiled function",
        )

    def __hash__(self) -> NoReturn:  # type: ignore[override]
        if not self._is_scalar:
            raise Misuse("an array cannot be hashed", "use it as a value, and not as a key")
        self._refuse("cannot look up in a dict or a set", "index an array or a list with it")

    def __invert__(self) -> Any:
        is_python_bool = self._weak and self.dtype == bool and not in_library()
        return self._checked("invert", Array.__invert__(self + 0 if is_python_bool else self))

    def __neg__(self) -> Any:
        return self._checked("neg", Array.__neg__(self))

    def __abs__(self) -> Any:
        result = Array.__abs__(self)
        if self._is_integer:
            result._is_integer = self._is_integer
        return result

    def _checked(self, name: str, result: Any) -> Any:
        if self._is_integer:
            result._is_integer = self._is_integer
        if self._is_pythons and not in_library():
            with on_behalf_of(name):
                python_arithmetic.check_unwrapped(name, [self], result)
        return result

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        if getattr(values, "_view", None) and _is_in_compiled_code(sys._getframe(1)):
            raise TraceError(
                "compiled code, such as NumPy's shuffle, cannot swap the rows of a traced array",
                "write x = x[generator.permutation(len(x))]",
            )
        writes.assign(self, index, values)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not (_PLAIN.issuperset(map(type, inputs)) or in_library()):
            given = tuple(map(table.with_meaning, inputs))
            if foreign := [x for x in given if getattr(x, "_meaning", None)]:
                return foreign[0].__array_ufunc__(ufunc, method, *given, **options)
        compute = functools.partial(super().__array_ufunc__, ufunc, method)
        return writes.call_ufunc(compute, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        compute = functools.partial(super().__array_function__, function, types)
        return writes.call_function(compute, function, args, kwargs)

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
        return writes.Flat(self)

    @flat.setter
    def flat(self, values: ArrayLike) -> None:
        np.putmask(self, np.ones_like(self, bool), values)  # type: ignore[arg-type]

    real, imag = _complex_part(np.real), _complex_part(np.imag)

    def copy(self, order: str = "C") -> Any:
        """The same elements, in memory of their own."""
        result = MutableTracer(self._value)
        result._is_scalar = self._is_scalar
        result._contiguous = order == "C" or (order != "F" and (self._contiguous or self.ndim < 2))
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
        return conversions.asarray(self, dtype, options.get("order")) if self.ndim else self

    def item(self, *index: Any) -> Tracer:
        """One element, which from here on promotes as a Python number does."""
        element = self.flat[index[0]] if len(index) == 1 else self[index] if index else self
        return python_number(element)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return python_number(np.round(self), int)
        if self._weak and self.dtype == float:
            return python_number(python_arithmetic.round(self, operator.index(digits)))
        return MutableTracer(value(np.round(self, digits)), self._weak)


_PLAIN = frozenset({MutableTracer, np.ndarray, bool, int, float, complex})

add_in_place_operators(MutableTracer, _in_place)
for _name in (*BINARY, "lt", "le", "gt", "ge"):
    setattr(MutableTracer, f"__{_name}__", _operator(_name))
for _name in BINARY:
    setattr(MutableTracer, f"__r{_name}__", _operator(_name, reflected=True))


def _is_in_compiled_code(frame: FrameType) -> bool:
    """Whether the user's code is in the midst of a call, and not at an assignment of its own."""
    step = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    return (
        step != "STORE_SUBSCR" and not library_at(frame) and "setitem" not in frame.f_code.co_names
    )


def on_host(array: np.ndarray) -> MutableTracer:
    """Stands for a NumPy array, which NumPy itself may still change."""
    x = MutableTracer(value(array))
    x._view, x._is_scalar, x._contiguous = OnHost(array), False, array.flags.c_contiguous
    return x


def made(array: Any, *, blank: bool = False) -> Any:
    """A NumPy array that nothing refers to yet, or a tracer if traced values will go into it.

    A `blank` one has no elements worth keeping.
    """
    if not will_be_written(array):
        return array
    if blank or array.tobytes() == array.flat[:1].tobytes() * array.size:
        number = 0 if blank or array.size == 0 else array.flat[0]
        x = MutableTracer(ops.splat(number, TensorType(array.shape, array.dtype)))
    else:
        x = MutableTracer(value(array))
    x._is_scalar, x._contiguous = False, array.flags.c_contiguous
    return x
