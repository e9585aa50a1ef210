"""Traced forms of the calls that would turn a traced value into a NumPy array or a number."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edgewise.frontend.array import ArrayLike
from edgewise.frontend.dispatch import FUNCTIONS, bind, traceable
from edgewise.frontend.masked import Selection
from edgewise.frontend.operands import (
    PYTHON_DTYPES,
    common_dtype,
    holds_arrays,
    is_weak,
    kind_rank,
    operand,
    value,
)
from edgewise.frontend.tracer import Tracer
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_equal
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import DTypeError, ShapeError, TraceError
from edgewise.ir.ops.rules import check_choice

# NumPy's


def array(
    object: ArrayLike,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Any:
    check_choice("array", "order", order or "K", ["K", "A", "C", "F"])
    x = object
    if isinstance(x, Selection):
        return x.astype(x.dtype if dtype is None else dtype)
    is_array = isinstance(x, Tracer) and not x._is_scalar
    if copy or not is_array or (dtype is not None and dtypes.as_dtype(dtype) != x.dtype):
        if copy is False:
            raise TraceError("this conversion needs a copy", "leave out copy=False")
        x = _converted(x, dtype)
        x._is_scalar = False
        x._contiguous |= order == "C" or not is_array or object._contiguous
        x._contiguous &= order != "F" or x.ndim < 2
    elif order == "F" or (order == "C" and not x._contiguous):
        # Whether this copies depends on the order in memory, just as it does for ravel.
        x = x.T.ravel().reshape(x.shape[::-1]).T if order == "F" else x.ravel().reshape(x.shape)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


@traceable
def _converted(x: ArrayLike, dtype: Any) -> Any:
    if dtype is not None and isinstance(x, list | tuple) and x:
        return FUNCTIONS["stack"]([_converted(item, dtype) for item in x])
    return Tracer(value(x, None if dtype is None else dtypes.as_dtype(dtype)))


def asarray(a: ArrayLike, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


def ascontiguousarray(a: ArrayLike, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: ArrayLike, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def isscalar(element: Any) -> bool:
    return isinstance(element, Symbolic) or (isinstance(element, Tracer) and element._is_scalar)


def _as_scalar_type(kind: type, x: ArrayLike) -> Any:
    result = asarray(x, kind)
    return result if result.ndim else result[()]


_NUMPY: dict[Any, Callable[..., Any]] = {
    np.array: array,
    np.asarray: asarray,
    np.asanyarray: asarray,
    np.ascontiguousarray: ascontiguousarray,
    np.asfortranarray: asfortranarray,
    np.isscalar: isscalar,
}


def for_numpy(fn: Any) -> Callable[..., Any] | None:
    if isinstance(fn, type):
        return functools.partial(_as_scalar_type, fn)
    if (own := _NUMPY.get(fn)) is None:
        return None
    return lambda *args, **kwargs: own(**bind(own, args, kwargs))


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


# Python's. Each answers NotImplemented where Python's own function should.


def python_number(x: ArrayLike, kind: type | None = None) -> Tracer:
    """The only element of x, as a weak tracer."""
    result = _item(x, kind)
    result._weak = result.dtype != dtypes.bool_
    return result


@traceable
def _item(x: ArrayLike, kind: type | None) -> Tracer:
    v = value(x)
    require_equal(
        v.type.size,
        1,
        lambda: ShapeError(f"{v.type} is not a single number", "index it, or reduce it"),
    )
    if kind in (int, float) and v.dtype in dtypes.COMPLEX:
        raise DTypeError(f"{v.type} is not a real number", "take its real part or its abs")
    dtype = PYTHON_DTYPES[kind] if kind else list(PYTHON_DTYPES.values())[kind_rank(v.dtype)]
    if dtype == dtypes.i64 and v.dtype == dtypes.u64:
        message = "this u64 does not fit the 64 signed bits of a traced Python integer"
        ops.check.many(ops.all_(v < 2**63), error="DTypeError", message=message)
    return Tracer(value(Tracer(ops.reshaped(v, ())), dtype))


def _number(kind: type, x: Any = None, *rest: Any) -> Any:
    if isinstance(x, Symbolic) and kind is int:
        return x
    is_traced = isinstance(x, Tracer | Symbolic) and not rest
    return python_number(x, kind) if is_traced else NotImplemented


def _math(ufunc: Any, kind: type, *args: Any) -> Any:
    if not any(isinstance(x, Tracer | Symbolic) for x in args):
        return NotImplemented
    if ufunc is np.log and len(args) == 2:
        number, base = (python_number(np.log(python_number(x, float))) for x in args)
        return number / base
    if len(args) != ufunc.nin:
        return NotImplemented
    return python_number(ufunc(*(python_number(x, float) for x in args)), kind)


def _extreme(fn: Any, *args: Any) -> Any:
    """Python's rule: a later item wins only if it is strictly better, so never if it is NaN."""
    if len(args) == 1 and not isinstance(args[0], list | tuple | Tracer | Iterator):
        return NotImplemented
    items = list(args[0] if len(args) == 1 else args)
    if all(isinstance(x, int | Symbolic) for x in items) and holds_arrays(items):
        return functools.reduce(dims.maximum if fn is max else dims.minimum, items)
    if not any(isinstance(x, Tracer) for x in items):
        return fn(items)
    best = items[0]
    for x in items[1:]:
        better = python_number(x > best if fn is max else x < best)
        weak = is_weak(operand(x)) and is_weak(operand(best))
        best = FUNCTIONS["where"](better, x, best)
        best._weak, best._is_scalar = weak, best.ndim == 0
    return best


def _len(x: Any = None, *rest: Any) -> Any:
    if isinstance(x, Selection):
        return x.length
    return x.shape[0] if isinstance(x, Tracer) and x.ndim and not rest else NotImplemented


def _isinstance(x: Any = None, *kinds: Any) -> Any:
    """A tracer also passes for what NumPy would have in its place."""
    if not isinstance(x, Tracer):
        return NotImplemented
    like = np.zeros((), x.dtype)
    like = like.item() if x._weak else like[()] if x._is_scalar else like
    return isinstance(x, *kinds) or isinstance(like, *kinds)


_SAME_IN_NUMPY = "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan"
_SAME_IN_NUMPY += " atan2 hypot pow fabs copysign degrees radians"
_MATH = {float: _SAME_IN_NUMPY, int: "floor ceil trunc", bool: "isnan isinf isfinite"}

PYTHON: dict[Any, Callable[..., Any]] = {
    **{kind: functools.partial(_number, kind) for kind in (bool, int, float, complex)},
    **{fn: functools.partial(_extreme, fn) for fn in (min, max)},
    **{
        getattr(math, name): functools.partial(_math, getattr(np, name), kind)
        for kind, names in _MATH.items()
        for name in names.split()
    },
    len: _len,
    isinstance: _isinstance,
}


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
    return python_number(found) if all(type(x) in PYTHON_DTYPES for x in items) else found
