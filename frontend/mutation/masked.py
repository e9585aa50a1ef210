"""The subscripts that keep a number of elements that depends on the data, and give a Selection."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.selection import Selection
from edgewise.frontend.numpy.indexing import moving_slices, reading
from edgewise.ir import dtypes
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.errors import BoundsError, TraceError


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

    __array__ = __iter__ = __len__ = __bool__ = __str__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse  # type: ignore[assignment]
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_"):
            self._refuse()
        raise AttributeError(name)


def select(x: Tracer, index: Any, *, slices: bool = True) -> MaskedRows | IndexedRows | None:
    """`x[index]`, if that has one traced mask, and otherwise just slices and integers beside it.

    A slice such as `x[:n]` counts as a mask, and so does an index that is itself a selection.
    """
    if isinstance(index, Selection):
        return IndexedRows(x, index)
    given = (
        index if isinstance(index, tuple) else [index.mask if type(index) is Positions else index]
    )
    items = [x.mask if isinstance(x, Positions) and not x._is_tuple else x for x in given]
    masks = [
        i
        for i, item in enumerate(items)
        if _is_mask(item) or (slices and moving_slices.varies_in_length(item))
    ]
    picking = [
        i for i, item in enumerate(items) if i in masks or not isinstance(item, slice | type(...))
    ]
    if (
        len(masks) != 1
        or picking[-1] - picking[0] >= len(picking)
        or any(items[i] is None or np.ndim(items[i]) for i in picking if i not in masks)
    ):
        return None
    with on_behalf_of("index"):
        mask, before = items[masks[0]], items[: picking[0]]
        whole_axes = [slice(None)] * (1 if isinstance(mask, slice) else mask.ndim)
        whole_index = (*items[: masks[0]], *whole_axes, *items[masks[0] + 1 :])
        whole = reading.index(x, whole_index)
        axis = len(before) + (
            x.ndim - len(whole_index) if any(item is ... for item in before) else 0
        )
        if isinstance(mask, slice):
            return SlicedRows(x, whole_index, whole, mask, axis)
        require_same_shape(
            whole.shape[axis : axis + mask.ndim],
            mask.shape,
            lambda: BoundsError(f"the mask {mask._type} does not fit {x._type}", "match its shape"),
        )
        rows = whole.reshape(*whole.shape[:axis], mask.size, *whole.shape[axis + mask.ndim :])
        return MaskedRows(whole_index, whole.shape, rows, mask._value, rows.ndim - axis - 1)


class MaskedRows(Selection):
    """A selection that is still what the subscript gave, and so can be assigned to."""

    def __init__(self, whole_index: Any, whole_shape: Any, *selection: Any) -> None:
        super().__init__(*selection)
        self._whole_index, self._whole_shape = whole_index, whole_shape

    def assignment(self, values: Any) -> tuple[Any, Any]:
        """An index of fixed shape, and values for it, that do what `x[index] = values` does."""
        new = Tracer(value(self._aligned(values), self.dtype, self._rows.shape))
        return self._whole_index, np.where(self._kept(), new, self._rows).reshape(self._whole_shape)


class SlicedRows(MaskedRows):
    """Unlike a mask, a slice gives a view: it reads from x, and writes to it."""

    def __init__(self, x: Any, whole_index: Any, whole: Array, part: slice, axis: int) -> None:
        mask = moving_slices.mask(part, whole.shape[axis])
        explain = functools.partial(moving_slices.refuse_length, part)
        super().__init__(whole_index, whole.shape, whole, mask, whole.ndim - axis - 1, explain)
        self._x = x

    @property
    def _rows(self) -> Any:
        return self._x[self._whole_index]

    def _store(self, rows: Any) -> None:
        self._x[self._whole_index] = np.where(self._kept(), rows, self._rows)


class IndexedRows(Selection):
    """`x[indices[mask]]`. The dropped indices read row 0, and write nowhere."""

    def __init__(self, x: Tracer, index: Selection) -> None:
        if index.ndim != 1 or index.dtype not in dtypes.INTEGER:
            index._refuse()
        self._x, self._index = x, np.where(index._kept(), index._rows, 0)
        super().__init__(x[self._index], index._mask, x.ndim - 1, index._explain)

    def assignment(self, values: Any) -> tuple[Any, Any]:
        places = np.where(
            self._kept().ravel(), self._index.astype(np.int64), np.iinfo(np.int64).max
        )
        return ..., self._x.at[places].set(self._aligned(values), mode="drop")
