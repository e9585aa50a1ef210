"""The array that user code sees in a trace: a tracer with the ways of `ndarray` to change."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import in_library
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.scalars import python_number
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import conversions, masked, writes
from edgewise.frontend.mutation.buffers import will_be_written
from edgewise.frontend.mutation.memory import InMemory
from edgewise.frontend.mutation.selection import Selection
from edgewise.frontend.mutation.views import OnHost
from edgewise.ir import ops
from edgewise.ir.errors import TraceError
from edgewise.ir.types import TensorType


def _in_place(name: str) -> Any:
    def method(self: MutableTracer, other: Any) -> Any:
        result = getattr(self, f"__{name}__")(other)
        if result is NotImplemented or self._is_scalar:
            return result
        return writes.write_result(self, result)

    return method


def _complex_part(read: Callable[[Any], Any]) -> Any:
    return property(read, lambda self, values: read(self).fill(values))


class MutableTracer(InMemory):
    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        # Within an array function, such a slice is a size that should have been static.
        selection = masked.select(self, index, slices=not in_library())
        return super().__getitem__(index) if selection is None else selection

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        writes.assign(self, index, values)

    __iadd__, __isub__, __imul__ = map(_in_place, ["add", "sub", "mul"])
    __itruediv__, __ifloordiv__, __imod__ = map(_in_place, ["truediv", "floordiv", "mod"])
    __ipow__, __imatmul__ = map(_in_place, ["pow", "matmul"])
    __iand__, __ior__, __ixor__ = map(_in_place, ["and", "or", "xor"])
    __ilshift__, __irshift__ = map(_in_place, ["lshift", "rshift"])

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(x, Selection) for x in inputs):
            return NotImplemented
        compute = functools.partial(super().__array_ufunc__, ufunc, method)
        return writes.call_ufunc(compute, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(isinstance(x, Selection) for x in args):
            return NotImplemented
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
        return conversions.asarray(self, order=options.get("order")) if self.ndim else self

    def item(self, *index: Any) -> Tracer:
        """One element, which from here on promotes as a Python number does."""
        element = self.flat[index[0]] if len(index) == 1 else self[index] if index else self
        return python_number(element)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return python_number(np.round(self), int)
        return MutableTracer(value(np.round(self, digits)), self._weak)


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
