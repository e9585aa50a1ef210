"""The operators and methods that traced and real arrays share. Each calls an array function."""

from __future__ import annotations

import enum
import numbers
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np

from edgewise.frontend.core import numpy_protocol
from edgewise.frontend.core.table import table
from edgewise.ir.context import context
from edgewise.ir.dims import Symbolic
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import BackendError, Misuse, TraceError
from edgewise.ir.types import TensorType


class Role(enum.Enum):
    """How an argument is taken outside a trace. With no role, only arrays are traced."""

    DATA = enum.auto()  # Python's numbers and lists are traced too.
    KNOWN = enum.auto()  # An array is read, and its numbers are static.


ArrayLike: TypeAlias = Annotated[Any, Role.DATA]
"""An Array, a NumPy array, a Python number, or nested lists of those."""


Known: TypeAlias = Annotated[Any, Role.KNOWN]
"""Numbers that decide a shape."""


API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class UnmetRequest(BackendError, ValueError):
    """What the array API standard wants to be a ValueError: a copy that is forbidden, say."""


def _is_weak(x: Any) -> bool:
    if isinstance(x, Symbolic):
        return not x.is_numpys
    return x._weak if isinstance(x, Array) else type(x) in (bool, int, float, complex)


def _is_bool(x: Any) -> bool:
    return x.dtype.kind == "b" if isinstance(x, Array) else type(x) is bool


_KEEPING_BOOLS = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)


_PROTOCOLS = ("__array__", "__array_interface__", "__dlpack__", "__buffer__")


def is_operand(x: Any) -> bool:
    """Otherwise its own reflected operator has the say, as that of `pytest.approx` needs."""
    kind = type(x)
    if kind in (float, int, np.ndarray) or issubclass(kind, Array):
        return True
    if getattr(kind, "__array_ufunc__", False) is None or issubclass(kind, str | bytes):
        return False
    is_data = issubclass(kind, numbers.Number | Sequence | Symbolic)
    return is_data or any(hasattr(kind, name) for name in _PROTOCOLS)


def _equality(ufunc: Any, name: str) -> Any:
    """As in NumPy, each element differs from None, and from whatever else is no number."""
    compare = _operator(ufunc)

    def method(self: Array, other: Any) -> Any:
        if is_operand(other):
            return compare(self, other)
        if (answer := getattr(type(other), name)(other, self)) is not NotImplemented:
            return answer
        differs = ufunc is np.not_equal
        return table.functions[np.full_like](self, differs, bool) if self.ndim else differs

    return method


def _operator(ufunc: Any, reflected: bool = False) -> Any:
    def method(*operands: Any) -> Any:
        if not is_operand(operands[-1]):
            return NotImplemented
        # Python's operators on Python's numbers give Python's numbers, and True + True is 2.
        in_python = all(map(_is_weak, operands))
        if in_python and ufunc not in _KEEPING_BOOLS and all(map(_is_bool, operands)):
            operands = (operands[0] + 0, *operands[1:])
        result = table.functions[ufunc](*(operands[::-1] if reflected else operands))
        if in_python:
            result._weak = True
        return result

    return method


def _operators(ufunc: Any) -> tuple[Any, Any]:
    return _operator(ufunc), _operator(ufunc, reflected=True)


BINARY: tuple[str, ...] = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
BINARY += ("and", "or", "xor", "lshift", "rshift")


def add_in_place_operators(kind: type, make: Callable[[str], Any]) -> None:
    """Gives a class `+=` and its kin. `make("add")` is the method for that one."""
    for name in BINARY:
        setattr(kind, f"__i{name}__", make(name))


def _method(name: str) -> Any:
    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        return self.__array_function__(getattr(np, name), (), (self, *args), kwargs)

    method.__name__, method.__doc__ = name, f"`numpy.{name}` of this array."
    return method


def _one_or_many(sizes: tuple[Any, ...]) -> Any:
    return sizes[0] if len(sizes) == 1 else sizes


class Array:
    """An array: on a device, or standing for one while a function is traced."""

    __slots__ = ()
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]

    _type: TensorType
    _weak: bool = False

    def __init__(self, *_: Any, **__: Any) -> None:
        raise TraceError("Array cannot be called", "make one with edgewise.asarray")

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._type.shape

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def ndim(self) -> int:
        return len(self._type.shape)

    @property
    def size(self) -> Any:
        return self._type.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    @property
    def device(self) -> str | None:
        """Where the data is. While tracing, that is not decided yet, and this is None."""
        return None

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def mT(self) -> Array:
        return table.functions[np.matrix_transpose](self)

    @property
    def real(self) -> Array:
        return table.functions[np.real](self)

    @property
    def imag(self) -> Array:
        return table.functions[np.imag](self)

    @property
    def at(self) -> Any:
        """`x.at[index].set(values)`, `.add`, `.min` and `.max` give an updated copy."""
        return table.at(self)

    def __len__(self) -> int:
        if not self.shape:
            raise Misuse(f"{self._type} has no length", "use it as a single number")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Array:
        return table.index(self, index)

    def __contains__(self, item: ArrayLike) -> bool:
        return bool(table.functions[np.any](self == item))

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        """The `edgewise` module, which follows the Python array API standard."""
        if api_version not in (None, *API_VERSIONS):
            raise UnmetRequest(
                f"there is no array API version {api_version!r}", f"use {API_VERSIONS[-1]!r}"
            )
        return sys.modules["edgewise"]

    def to_device(self, device: str | None, /, *, stream: None = None) -> Array:
        """The same elements on a device."""
        if stream is not None:
            raise UnmetRequest("to_device cannot use a stream", "leave that argument out")
        return self.__array_namespace__().asarray(self, device=device)

    def astype(self, dtype: Any, *, copy: bool = True, **options: Any) -> Array:
        numpy_protocol.check_harmless("ndarray.astype", options)
        return table.functions[np.astype](self, dtype, copy=copy)

    def view(self, dtype: Any = None) -> Array:
        """The same bytes, read as another type."""
        return table.view(self, dtype)

    def compress(self, condition: ArrayLike, axis: int | None = None) -> Array:
        return self.__array_function__(np.compress, (), (condition, self, axis), {})

    def reshape(self, *shape: Any, **options: Any) -> Array:
        return self.__array_function__(np.reshape, (), (self, _one_or_many(shape)), options)

    def transpose(self, *axes: Any) -> Array:
        return table.functions[np.transpose](self, _one_or_many(axes) if axes else None)

    def clip(
        self, min: ArrayLike = None, max: ArrayLike = None, out: Any = None, **options: Any
    ) -> Array:
        return self.__array_function__(np.clip, (), (self, min, max, out), options)

    def conj(self) -> Array:
        return table.functions[np.conj](self)

    all, any, argmax, argmin = map(_method, ["all", "any", "argmax", "argmin"])
    max, min, mean, sum = map(_method, ["max", "min", "mean", "sum"])
    argsort, copy, round, take = map(_method, ["argsort", "copy", "round", "take"])
    ravel, squeeze, swapaxes = map(_method, ["ravel", "squeeze", "swapaxes"])
    prod, std, var, cumsum, cumprod = map(_method, ["prod", "std", "var", "cumsum", "cumprod"])
    dot, trace, diagonal, repeat = map(_method, ["dot", "trace", "diagonal", "repeat"])
    argpartition, searchsorted = map(_method, ["argpartition", "searchsorted"])
    choose, nonzero = map(_method, ["choose", "nonzero"])
    flatten, conjugate = ravel, conj

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__ = _operators(np.remainder)
    __pow__, __rpow__ = _operators(np.pow)
    __matmul__, __rmatmul__ = _operators(np.matmul)
    __and__, __rand__ = _operators(np.bitwise_and)
    __or__, __ror__ = _operators(np.bitwise_or)
    __xor__, __rxor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__ = _operators(np.bitwise_left_shift)
    __rshift__, __rrshift__ = _operators(np.bitwise_right_shift)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _equality(np.equal, "__eq__"), _equality(np.not_equal, "__ne__")
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.abs), _operator(np.bitwise_invert)

    def __divmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return other // self, other % self

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        try:
            call = numpy_protocol.translate_ufunc(ufunc, method, inputs, options)
        except numpy_protocol.Unsupported as gap:
            return self._unsupported(gap, getattr(ufunc, method), inputs, options)
        return call()

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        try:
            call = numpy_protocol.translate_function(function, args, kwargs)
        except numpy_protocol.Unsupported as gap:
            return self._unsupported(gap, function, args, kwargs)
        try:
            return call()
        except TraceError as error:
            if context.builder is not None:
                raise
            refusal = numpy_protocol.Unsupported(error.message, error.hint)
            return self._unsupported(refusal, function, args, kwargs)

    def _unsupported(self, gap: Exception, function: Any, args: Any, kwargs: Any) -> Any:
        """Answers a NumPy call that has no array function."""
        raise TraceError(*gap.args) from None
