"""`x[mask]` for a traced mask. Its length depends on the data, so it never becomes an array.

It is kept as all of x beside the mask. That is enough for elementwise arithmetic, for reductions,
and for assigning it back under the same mask.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from edgewise.frontend.analysis import computed_alike
from edgewise.frontend.array import ArrayLike
from edgewise.frontend.dispatch import FUNCTIONS, bind
from edgewise.frontend.operands import as_axes, common_shape, floating, operand, value
from edgewise.frontend.tracer import Tracer
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.errors import BoundsError, TraceError
from edgewise.ir.location import located, user_location

_ELEMENTWISE = {np.clip, np.where, np.round, np.nan_to_num, np.real, np.imag, np.copy, np.sinc}
_REDUCTIONS = {"sum", "prod", "any", "all", "max", "min", "mean", "var", "std"}
_QUANTILES = {"median", "quantile", "percentile"}


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tracer) and item.dtype == dtypes.bool_ and item.ndim > 0


class Positions:
    """`np.where(mask)` or `np.nonzero(mask)`, which is good for one thing: to index as the mask."""

    def __init__(self, mask: Any, error: TraceError, *, is_tuple: bool = True) -> None:
        self.mask, self._error, self._is_tuple = mask != 0, error, is_tuple

    def __getitem__(self, axis: Any) -> Positions:
        if not (self._is_tuple and self.mask.ndim == 1 and type(axis) is int and axis == 0):
            self._refuse()
        return Positions(self.mask, self._error, is_tuple=False)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise self._error

    __array__ = __iter__ = __len__ = __bool__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse  # type: ignore[assignment]
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_"):
            self._refuse()
        raise AttributeError(name)


def select(x: Tracer, index: Any) -> _Taken | None:
    """`x[index]`, if that has one traced mask, and otherwise just slices and integers beside it."""
    given = (
        index if isinstance(index, tuple) else [index.mask if type(index) is Positions else index]
    )
    items = [x.mask if isinstance(x, Positions) and not x._is_tuple else x for x in given]
    picking = [i for i, item in enumerate(items) if not isinstance(item, slice | type(...))]
    masks = [i for i in picking if _is_mask(items[i])]
    if (
        len(masks) != 1
        or picking[-1] - picking[0] >= len(picking)
        or any(items[i] is None or np.ndim(items[i]) for i in picking if i not in masks)
    ):
        return None
    with located(user_location("index")):
        mask, before = items[masks[0]], items[: picking[0]]
        whole_index = (*items[: masks[0]], *[slice(None)] * mask.ndim, *items[masks[0] + 1 :])
        whole = FUNCTIONS["_index"](x, whole_index)
        axis = len(before) + (
            x.ndim - len(whole_index) if any(item is ... for item in before) else 0
        )
        require_same_shape(
            whole.shape[axis : axis + mask.ndim],
            mask.shape,
            lambda: BoundsError(f"the mask {mask._type} does not fit {x._type}", "match its shape"),
        )
        rows = whole.reshape(*whole.shape[:axis], mask.size, *whole.shape[axis + mask.ndim :])
        return _Taken(rows, mask._value, rows.ndim - axis - 1, whole_index, whole.shape)


def gated(x: ArrayLike, mask: ArrayLike) -> Any:
    """x, with no gradient where the mask is off: what is computed there may well be NaN."""
    if not isinstance(x, Tracer) or x._weak or x.dtype not in dtypes.INEXACT:
        return x
    shape = common_shape([x, operand(mask)])
    v = value(x, shape=shape)
    return Tracer(ops.select(value(mask, dtypes.bool_, shape), v, ops.stop_gradient(v)))


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise TraceError(
        "indexing with a traced mask gives a shape that depends on the data",
        "keep the shape: where(mask, x, fill). x[mask] can only be computed with elementwise, "
        "reduced by sum, mean, max and the like, or assigned under the same mask",
    )


def _method(name: str) -> Any:
    return lambda self, *args, **kwargs: getattr(np, name)(self, *args, **kwargs)


class Selection(NDArrayOperatorsMixin):
    """The `rows` that a mask keeps, along the axis that has `trailing` axes after it."""

    def __init__(self, rows: Any, mask: Value, trailing: int) -> None:
        self._rows, self._mask, self._trailing = rows, mask, trailing

    @property
    def dtype(self) -> dtypes.DType:
        return self._rows.dtype

    @property
    def ndim(self) -> int:
        return self._rows.ndim

    @property
    def size(self) -> Any:
        return self._count(range(self.ndim))

    @property
    def length(self) -> Any:
        """What `len` gives."""
        return self._count([]) if self.ndim == self._trailing + 1 else self._rows.shape[0]

    def _kept(self) -> Any:
        return Tracer(ops.reshaped(self._mask, [self._mask.type.size] + [1] * self._trailing))

    def _count(self, axes: Sequence[int]) -> Any:
        mine = self.ndim - self._trailing - 1
        others = dims.product([self._rows.shape[axis] for axis in axes if axis != mine])
        return self._kept().sum().item() * others

    def _aligned(self, x: Any) -> Any:
        """An operand as it lines up with all the rows."""
        if isinstance(x, Selection):
            if x._trailing != self._trailing or not computed_alike(x._mask, self._mask):
                _refuse()
            x = x._rows
        elif x is not None and np.ndim(x) > self._trailing and np.shape(x)[~self._trailing] != 1:
            _refuse()
        return gated(x, self._kept())

    def _mapped(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Selection:
        rows = fn(*map(self._aligned, args), **{k: self._aligned(x) for k, x in kwargs.items()})
        return Selection(rows, self._mask, self._trailing)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None]) if ufunc.nout == 1 else _refuse()
        if method != "__call__" or ufunc.signature or options:
            _refuse()
        result = self._mapped(ufunc, inputs, {})
        if out is None:
            return result
        if not isinstance(out, Selection):
            _refuse()
        out._rows = out._rows.copy()
        np.copyto(out._rows, out._aligned(result))
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = {"amax": "max", "amin": "min"}.get(function.__name__, function.__name__)
        if function in _ELEMENTWISE and "out" not in kwargs and (args[1:] or name != "where"):
            return self._mapped(function, args, kwargs)
        if function is np.count_nonzero:
            return self.astype(bool).sum(*args[1:], **kwargs)
        if name not in _REDUCTIONS | _QUANTILES or not args or args[0] is not self:
            _refuse()
        if name in _QUANTILES:
            return self._quantile(name, args[1:], kwargs)
        options = bind(_reduction_options, args[1:], kwargs)
        return self._reduced(name, **options)

    def _quantile(self, name: str, args: Any, kwargs: Any) -> Any:
        """The dropped elements become NaN, which the `nan` form of the function skips."""
        bound = bind(_quantile_options, (None, *args) if name == "median" else args, kwargs)
        q = bound.pop("q")
        has_nan = self._mapped(np.isnan, [self], {})._reduced("any", **bound)
        sparse = np.where(self._kept(), self._aligned(self), np.nan)
        found = getattr(np, f"nan{name}")(sparse, *[q] * (name != "median"), **bound)
        return np.where(has_nan, np.nan, found)[()]

    def _reduced(self, name: str, axis: Any = None, keepdims: bool = False, ddof: int = 0) -> Any:
        rows, kept = self._rows, self._kept()
        axes = tuple(a % self.ndim for a in as_axes(rows._value, axis))
        if self.ndim - self._trailing - 1 not in axes:
            _refuse()
        if name in ("mean", "var", "std"):
            dtype = floating(rows.dtype)
            wide = self.astype(dtypes.widened(dtype))
            if name != "mean":
                wide = abs(wide - wide._reduced("mean", axes, True)) ** 2
                dtype = dtypes.real_part(dtype)
            count = np.maximum(self._count(axes) - ddof, 0).item()
            mean = wide._reduced("sum", axes, keepdims) / count
            return (np.sqrt(mean) if name == "std" else mean).astype(dtype)
        filler: Any = np.array(name in ("prod", "all"), rows.dtype)
        if name in ("max", "min"):
            with located(user_location(name)):
                message = f"{name} cannot reduce x[mask]: the mask keeps nothing"
                ops.check.many(value(kept.any()), error="ShapeError", message=message)
            filler = np.array(dtypes.limits(rows.dtype)[name == "min"], rows.dtype)
        return getattr(np, name)(np.where(kept, rows, filler), axes, keepdims=keepdims)

    def astype(self, dtype: Any) -> Selection:
        return Selection(self._rows.astype(dtype), self._mask, self._trailing)

    sum, prod, any, all, max, min = map(_method, ["sum", "prod", "any", "all", "max", "min"])
    mean, var, std, clip, round, copy = map(
        _method, ["mean", "var", "std", "clip", "round", "copy"]
    )
    shape = property(_refuse)
    __array__ = __len__ = __iter__ = __getitem__ = __setitem__ = __bool__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            _refuse()
        raise AttributeError(name)


def _reduction_options(axis: Any = None, *, keepdims: bool = False, ddof: int = 0) -> None:
    """What a reduction of `x[mask]` takes."""


def _quantile_options(q: Any, axis: Any = None, *, keepdims: bool = False) -> None:
    """What a quantile of `x[mask]` takes."""


class _Taken(Selection):
    """A selection that is still what the subscript gave, and so can be assigned to."""

    def __init__(self, rows: Any, mask: Value, trailing: int, index: Any, shape: Any) -> None:
        super().__init__(rows, mask, trailing)
        self.whole_index, self._whole_shape = index, shape

    def replaced_by(self, values: Any) -> Any:
        """What `x[whole_index]` holds after `x[index] = values`."""
        new = Tracer(value(self._aligned(values), self.dtype, self._rows.shape))
        return np.where(self._kept(), new, self._rows).reshape(self._whole_shape)
