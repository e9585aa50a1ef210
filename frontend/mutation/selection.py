"""`x[mask]` for a traced mask. Its length depends on the data, so it never becomes an array.

It is kept as all of x beside the mask. That is enough for elementwise arithmetic, for reductions,
and for assigning it back under the same mask.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from edgewise.frontend.core.array import ArrayLike
from edgewise.frontend.core.dispatch import bind, named, on_behalf_of, traceable
from edgewise.frontend.core.operands import as_axes, as_axis, common_shape, floating, operand, value
from edgewise.frontend.core.origins import library_at
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.indexing.analysis import computed_alike
from edgewise.frontend.numpy.quantiles import median_of, quantile_of
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.errors import TraceError

_ELEMENTWISE = {np.clip, np.where, np.round, np.nan_to_num, np.real, np.imag, np.copy, np.sinc}
_REDUCTIONS = {"sum", "prod", "any", "all", "max", "min", "mean", "var", "std"}
_IN_DOMAIN = {np.arcsin: 0, np.arccos: 0, np.arctanh: 0, np.arccosh: 2}
"""These have no finite slope at 1."""
_QUANTILES = {nan + name for nan in ("", "nan") for name in ("median", "quantile", "percentile")}


def gated(x: ArrayLike, mask: ArrayLike, fn: Any) -> Any:
    """An operand of fn, with a harmless number where the mask is off: its own may give NaN."""
    if not isinstance(x, Tracer) or x._weak or x.dtype == dtypes.bool_:
        return x
    shape = common_shape([x, operand(mask)])
    harmless = value(_IN_DOMAIN.get(fn, 1), x.dtype, shape)
    return Tracer(ops.select(value(mask, dtypes.bool_, shape), value(x, shape=shape), harmless))


def refuse_mask() -> NoReturn:
    raise TraceError(
        "indexing with a traced mask gives a shape that depends on the data",
        "keep the shape: where(mask, x, fill). x[mask] can only be computed with elementwise, "
        "reduced by sum, mean, max and the like, or assigned under the same mask",
    )


def _method(name: str) -> Any:
    return lambda self, *args, **kwargs: getattr(np, name)(self, *args, **kwargs)


class Selection(NDArrayOperatorsMixin):
    """The `rows` that a mask keeps, along the axis that has `trailing` axes after it."""

    def __init__(
        self, rows: Any, mask: Value, trailing: int, explain: Callable[[], NoReturn] = refuse_mask
    ) -> None:
        self._held, self._mask, self._trailing = rows, mask, trailing
        self._explain = explain
        """Raises the error for what a selection cannot do."""

    @property
    def _rows(self) -> Any:
        return self._held

    def _store(self, rows: Any) -> None:
        self._held = rows

    def _with(self, rows: Any) -> Selection:
        return Selection(rows, self._mask, self._trailing, self._explain)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self._explain()

    def __repr__(self) -> str:
        is_users = context.builder is not None and not library_at(sys._getframe(1))
        return self._refuse() if is_users else f"<a selection of {self._rows._type}>"

    def __str__(self) -> str:
        return repr(self) if context.builder is None else self._refuse()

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
        with on_behalf_of("len"):  # A count needs no check for overflow.
            return table.mutable(value(np.sum(self._kept())) * ops.dim(size=others), True)

    def _aligned(self, x: Any) -> Any:
        """An operand as it lines up with all the rows."""
        if isinstance(x, Selection):
            if x._trailing != self._trailing or not computed_alike(x._mask, self._mask):
                self._refuse()
            x = x._rows
        elif x is not None and np.ndim(x) > self._trailing and np.shape(x)[~self._trailing] != 1:
            self._refuse()
        return x

    def _mapped(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Selection:
        def ready(x: Any) -> Any:
            return gated(self._aligned(x), self._kept(), fn)

        return self._with(fn(*map(ready, args), **{k: ready(x) for k, x in kwargs.items()}))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None]) if ufunc.nout == 1 else self._refuse()
        if method != "__call__" or ufunc.signature or options:
            self._refuse()
        result = self._mapped(ufunc, inputs, {})
        if out is None:
            return result
        if not isinstance(out, Selection):
            self._refuse()
        rows = out._rows.copy()
        np.copyto(rows, out._aligned(result))
        out._store(rows)
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = {"amax": "max", "amin": "min"}.get(function.__name__, function.__name__)
        if function in _ELEMENTWISE and "out" not in kwargs and (args[1:] or name != "where"):
            return self._mapped(function, args, kwargs)
        if function is np.count_nonzero:
            return self.astype(bool).sum(*args[1:], **kwargs)
        if (
            name not in _REDUCTIONS | _QUANTILES | {"argmax", "argmin"}
            or not args
            or args[0] is not self
        ):
            self._refuse()
        if name in _QUANTILES:
            return self._quantile(name, args[1:], kwargs)
        if name.startswith("arg"):
            return self._position(name, **bind(_position_options, args[1:], kwargs, name))
        options = bind(_reduction_options, args[1:], kwargs, name)
        return self._reduced(name, **options)

    def _quantile(self, name: str, args: Any, kwargs: Any) -> Any:
        is_median = name.endswith("median")
        options = bind(_median_options if is_median else _quantile_options, args, kwargs, name)
        self._reduced_axes(options.get("axis"))
        can_be_nan = is_median or (name.startswith("nan") and self.dtype in dtypes.FLOAT)
        if not can_be_nan:
            self._require_some(name)
        compute = functools.partial(median_of if is_median else quantile_of, name)
        return traceable(named(compute, name))(self._rows, **options, kept=self._kept())

    def _position(self, name: str, axis: int | None = None, keepdims: bool = False) -> Any:
        """The kept rows move to the front. Copies of the first fill the rest, and lose the tie."""
        mine, kept = self.ndim - self._trailing - 1, Tracer(self._mask).ravel()
        if mine != (0 if axis is None else as_axis(self._rows._value, axis)):
            self._refuse()
        self._require_some(name)
        order = np.argsort(~kept)
        packed = np.take(self._rows, np.where(kept[order], order, order[0]), mine)
        return getattr(np, name)(packed, axis, keepdims=keepdims)

    def _require_some(self, name: str) -> None:
        with on_behalf_of(name):
            message = f"{name} cannot reduce x[mask]: the mask keeps nothing"
            ops.check.many(value(self._kept().any()), error="ShapeError", message=message)

    def _reduced_axes(self, axis: Any) -> tuple[int, ...]:
        axes = tuple(a % self.ndim for a in as_axes(self._rows._value, axis))
        if self.ndim - self._trailing - 1 not in axes:
            self._refuse()
        return axes

    def _reduced(self, name: str, axis: Any = None, keepdims: bool = False, ddof: int = 0) -> Any:
        rows, kept, axes = self._rows, self._kept(), self._reduced_axes(axis)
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
            self._require_some(name)
            filler = np.array(dtypes.limits(rows.dtype)[name == "min"], rows.dtype)
        return getattr(np, name)(np.where(kept, rows, filler), axes, keepdims=keepdims)

    def astype(self, dtype: Any) -> Selection:
        return self._with(self._rows.astype(dtype))

    sum, prod, any, all, max, min = map(_method, ["sum", "prod", "any", "all", "max", "min"])
    mean, var, std, clip, round, copy = map(
        _method, ["mean", "var", "std", "clip", "round", "copy"]
    )
    argmax, argmin = map(_method, ["argmax", "argmin"])
    shape = property(_refuse)
    __array__ = __len__ = __iter__ = __getitem__ = __setitem__ = __bool__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            self._refuse()
        raise AttributeError(name)


def _reduction_options(axis: Any = None, *, keepdims: bool = False, ddof: int = 0) -> None:
    """What a reduction of `x[mask]` takes."""


def _position_options(axis: int | None = None, *, keepdims: bool = False) -> None:
    """What `argmax` of `x[mask]` takes."""


def _median_options(axis: Any = None, *, keepdims: bool = False) -> None:
    """What the median of `x[mask]` takes."""


def _quantile_options(
    q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> None:
    """What a quantile of `x[mask]` takes."""
