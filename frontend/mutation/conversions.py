"""Traced forms of the calls that would turn a traced value into a NumPy array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core.array import ArrayLike
from edgewise.frontend.core.dispatch import bind, named, traceable
from edgewise.frontend.core.operands import (
    PYTHON_DTYPES,
    common_dtype,
    operand,
    swapped_types,
    value,
)
from edgewise.frontend.core.scalars import python_number
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.memory import InMemory
from edgewise.frontend.mutation.views import View, owner_of
from edgewise.frontend.numpy.creation import check_device
from edgewise.frontend.numpy.layout import stack
from edgewise.ir import dtypes
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import DTypeError, TraceError
from edgewise.ir.ops.rules import check_choice


def array(
    object: ArrayLike,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
) -> Any:
    check_choice("array", "order", order or "K", ["K", "A", "C", "F"])
    x = object
    is_array = isinstance(x, InMemory) and not x._is_scalar
    if copy or not is_array or (dtype is not None and dtypes.as_dtype(dtype) != x.dtype):
        if copy is False:
            raise TraceError("this conversion needs a copy", "leave out copy=False")
        x = _array(x, dtype)
        x._is_scalar = False
        x._contiguous |= order == "C" or not is_array or object._contiguous
        x._contiguous &= order != "F" or x.ndim < 2
    elif dtype is not None and x.dtype in swapped_types() and owner_of(x)._callers:
        # NumPy copies if the byte orders differ, and a tracer's type does not show its own.
        whole, x = x, x.copy("K")
        x._view = View(whole, whole._value, None, None)
    elif order == "F" or (order == "C" and not x._contiguous):
        # Whether this copies depends on the order in memory, just as it does for ravel.
        x = x.T.ravel().reshape(x.shape[::-1]).T if order == "F" else x.ravel().reshape(x.shape)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


@traceable
def _array(x: ArrayLike, dtype: Any) -> Any:
    if dtype is not None and isinstance(x, list | tuple) and x:
        return stack([_array(item, dtype) for item in x])
    return Tracer(value(x, None if dtype is None else dtypes.as_dtype(dtype)))


def asarray(
    a: ArrayLike,
    dtype: Any = None,
    order: Any = None,
    *,
    copy: bool | None = None,
    device: Any = None,
    like: Any = None,
) -> Any:
    check_device(device)
    return array(a, dtype, copy=copy, order=order)


def ascontiguousarray(a: ArrayLike, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: ArrayLike, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def isscalar(element: Any) -> bool:
    return isinstance(element, Symbolic) or (isinstance(element, InMemory) and element._is_scalar)


def _scalar_maker(kind: type) -> Callable[..., Any]:
    def convert(x: ArrayLike, /) -> Any:
        result = asarray(x, kind)
        return result if result.ndim else result[()]

    return named(convert, kind.__name__)


TRACED_FORMS: dict[Any, Callable[..., Any]] = {
    np.array: array,
    np.asarray: asarray,
    np.asanyarray: asarray,
    np.ascontiguousarray: ascontiguousarray,
    np.asfortranarray: asfortranarray,
    np.isscalar: isscalar,
}


def for_numpy(fn: Any) -> Callable[..., Any] | None:
    is_scalar_type = isinstance(fn, type) and issubclass(fn, np.generic)
    if (own := _scalar_maker(fn) if is_scalar_type else TRACED_FORMS.get(fn)) is None:
        return None

    def call(*args: Any, **kwargs: Any) -> Any:
        bind(own, args, kwargs)
        return own(*args, **kwargs)

    return call


def joined(index: Any, *, columns: bool) -> Any:
    """`np.r_[index]`, or `np.c_[index]`."""
    items = index if isinstance(index, tuple) else (index,)
    if any(isinstance(item, str) for item in items):
        raise TraceError("np.r_ and np.c_ cannot be traced with a string", "use np.concatenate")
    operands = [operand(np.r_[item] if isinstance(item, slice) else item) for item in items]
    parts = [array(x, common_dtype(operands), ndmin=1) for x in operands]
    if columns:
        return np.concatenate([x[:, None] if x.ndim == 1 else x for x in parts], -1)
    return np.concatenate(parts)


def item_of(items: list[Any] | tuple[Any, ...], index: Tracer) -> Any:
    """`items[index]`, for numbers, or for arrays of one shape."""
    if index.ndim or index.dtype not in dtypes.INTEGER:
        raise DTypeError(
            f"a {type(items).__name__} cannot be indexed with {index._type}",
            "make it an array first, with np.array",
        )
    found = array(items)[index]
    if found.ndim:
        found = found.copy()
        found._lent = f"the item of a {type(items).__name__} that a traced index picks"
        found._callers = found._lent
    return python_number(found) if all(type(x) in PYTHON_DTYPES for x in items) else found
