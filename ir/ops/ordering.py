"""Ops that find, rank and sort elements. In them, -0 and +0 tie, and ties keep their order."""

from typing import Any

import numpy as np

from edgewise.ir import dims, dtypes
from edgewise.ir.constraints import require_at_least, require_same_shape
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.dims import Dim, Shape
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import DTypeError, ShapeError
from edgewise.ir.ops.creation import iota, zeros_like
from edgewise.ir.ops.elementwise import cast, eq, select
from edgewise.ir.ops.indexing import add_along, put_along
from edgewise.ir.ops.layout import reshaped, spread, unreduce
from edgewise.ir.ops.reduction import extreme, flatten_to_last, share_among_ties
from edgewise.ir.ops.rules import (
    Axes,
    check_axes,
    check_choice,
    check_dtype,
    check_not_empty,
    check_same_dtype,
    check_same_shape,
    normalized,
    pick,
    replaced,
    without,
)
from edgewise.ir.record import OpDef, define
from edgewise.ir.types import TensorType


def flat_positions(shape: Shape, axes: Axes, dtype: DType) -> Value:
    """Each element's position among those along `axes`, counted in C order."""
    axes = normalized(axes, len(shape))
    if len(axes) == 1:
        return iota(axis=axes[0], shape=shape, dtype=dtype)
    sizes = pick(shape, axes)
    return spread(
        reshaped(iota(axis=0, shape=(dims.product(sizes),), dtype=dtype), sizes), shape, axes
    )


def _index_type(name: str, x: TensorType, axes: Axes, dtype: DType, largest: bool) -> TensorType:
    check_dtype(name, x, dtypes.ORDERED)
    check_axes(name, x, axes)
    if dtype not in dtypes.INTEGER:
        raise DTypeError(f"{name} cannot give indices of type {dtype}", "use an integer type")
    check_not_empty(name, x, axes, "largest" if largest else "smallest")
    last = dims.product(pick(x.shape, axes)) - 1
    if dtype.itemsize < 8:
        require_at_least(
            dtypes.limits(dtype)[1],
            last,
            lambda: DTypeError(
                f"{name} of {x} may give index {last}, which {dtype} cannot hold",
                "use a wider index_dtype",
            ),
        )
    return TensorType(without(x.shape, axes), dtype)


def _first_extreme(x: np.ndarray, axes: Axes, largest: bool) -> Any:
    rows = flatten_to_last(x, axes).astype(dtypes.widened(x.dtype), copy=False)
    return (np.argmax if largest else np.argmin)(rows, -1)


def _index_op(name: str, largest: bool) -> OpDef:
    def type_rule(x: TensorType, *, axes: Axes, dtype: DType = dtypes.i64) -> TensorType:
        return _index_type(name, x, axes, dtype, largest)

    kind = OpDef(type_rule, name, Trait.ALONG_AXES | Trait.SELECTS)
    kind.doc = (
        f"The flat position along `axes` of the first NaN, or else of the first "
        f"{'largest' if largest else 'smallest'} element."
    )
    kind.reference(lambda x, *, axes, dtype: _first_extreme(x, axes, largest).astype(dtype))
    return kind


def _pair_op(extreme_name: str, largest: bool) -> OpDef:
    name = f"{extreme_name}_with_index"

    def type_rule(
        x: TensorType, *, axes: Axes, merged: bool = False, dtype: DType = dtypes.i64
    ) -> list[TensorType]:
        index = _index_type(name, x, axes, dtype, largest)
        return [index.with_dtype(x.dtype), index]

    kind = OpDef(type_rule, name, Trait.ALONG_AXES | Trait.SELECTS)
    kind.doc = (
        f"The element that arg{extreme_name} finds, and its position. With `merged`, the value is "
        f"that of {extreme_name} instead, which can differ in a zero's sign."
    )

    @kind.reference
    def _(x: np.ndarray, *, axes: Axes, merged: bool, dtype: DType) -> Any:
        index = _first_extreme(x, axes, largest)
        element = np.take_along_axis(flatten_to_last(x, axes), index[..., None], -1)[..., 0]
        return [extreme(x, axes, largest) if merged else element, index.astype(dtype)]

    @kind.derivative
    def _(op: Op, i: int, g: Value, _: None) -> Value:
        (x,), (value, index), axes = op.operands, op.results, op.attrs["axes"]
        if op.attrs["merged"]:
            return share_among_ties(x, value, g, axes)
        chosen = unreduce(cast(index, dtypes.i64), x.shape, axes)
        here = eq(flat_positions(x.shape, axes, dtypes.i64), chosen)
        return select(here, unreduce(g, x.shape, axes), 0)

    return kind


argmax = _index_op("argmax", largest=True)
argmin = _index_op("argmin", largest=False)
max_with_index = _pair_op("max", largest=True)
min_with_index = _pair_op("min", largest=False)


def _stable_order(x: np.ndarray, axis: int, descending: bool) -> np.ndarray:
    x = x.astype(dtypes.widened(x.dtype), copy=False)
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return np.flip(x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@define("sort", Trait.ALONG_AXES)
def sort(
    keys: TensorType, *others: TensorType, axis: int, descending: bool = False
) -> list[TensorType]:
    """Sorts `keys` along `axis`, with every NaN above +inf, and moves the others with them."""
    check_dtype("sort", keys, dtypes.ORDERED)
    check_axes("sort", keys, (axis,))
    for other in others:
        check_same_shape("sort", keys, other)
    return [keys, *others]


@sort.reference
def _(*arrays: np.ndarray, axis: int, descending: bool) -> Any:
    order = _stable_order(arrays[0], axis, descending)
    return [np.take_along_axis(x, order, axis) for x in arrays]


@sort.derivative
def _(op: Op, i: int, *cotangents: Value | None) -> Value | None:
    if (g := cotangents[i]) is None:
        return None
    return put_along(zeros_like(g), argsort(op.operands[0], **op.attrs), g, op.attrs["axis"])


def argsort(x: Value, axis: int, descending: bool = False) -> Value:
    positions = iota(axis=axis % x.rank, shape=x.shape, dtype=dtypes.i64)
    return sort.many(x, positions, axis=axis, descending=descending)[1]


@define("top_k", Trait.ALONG_AXES | Trait.SELECTS)
def top_k(x: TensorType, *, k: Dim, axis: int, largest: bool = True) -> list[TensorType]:
    """The first k elements of the descending (or ascending) `sort`, and their positions."""

    def complaint() -> ShapeError:
        return ShapeError(
            f"top_k cannot take {k} elements from axis {axis} of {x}",
            f"use a k from 0 to {x.shape[axis]}",
        )

    check_dtype("top_k", x, dtypes.ORDERED)
    check_axes("top_k", x, (axis,))
    require_at_least(k, 0, complaint)
    require_at_least(x.shape[axis], k, complaint)
    values = x.with_shape(replaced(x.shape, axis, k))
    return [values, values.with_dtype(dtypes.i64)]


@top_k.reference
def _(x: np.ndarray, *, k: int, axis: int, largest: bool) -> Any:
    order = _stable_order(x, axis, largest).take(np.arange(k), axis).astype(np.int64)
    return [np.take_along_axis(x, order, axis), order]


@top_k.derivative
def _(op: Op, i: int, g: Value, _: None) -> Value:
    return put_along(zeros_like(op.operands[0]), op.results[1], g, op.attrs["axis"])


@define("kth", Trait.ALONG_AXES)
def kth(x: TensorType, places: TensorType, *, axis: int) -> list[TensorType]:
    """The elements that the ascending `sort` puts at `places` along `axis`, and their positions.

    A place out of range is moved to the nearest end. An empty axis gives zeros.
    """

    def complaint() -> ShapeError:
        return ShapeError(
            f"kth cannot look up {places} along axis {axis} of {x}",
            "all other axes must have the same sizes",
        )

    check_dtype("kth", x, dtypes.ORDERED)
    check_dtype("kth's places", places, {dtypes.i64})
    check_axes("kth", x, (axis,))
    if places.rank != x.rank:
        raise complaint()
    require_same_shape(without(x.shape, [axis]), without(places.shape, [axis]), complaint)
    return [places.with_dtype(x.dtype), places]


@kth.reference
def _(x: np.ndarray, places: np.ndarray, *, axis: int) -> Any:
    if not x.size:
        return [np.zeros(places.shape, x.dtype), np.zeros_like(places)]
    places = places.clip(0, x.shape[axis] - 1)
    order = np.take_along_axis(_stable_order(x, axis, False), places, axis).astype(np.int64)
    return [np.take_along_axis(x, order, axis), order]


@kth.derivative
def _(op: Op, i: int, g: Value, _: None) -> Value:
    return add_along(zeros_like(op.operands[0]), op.results[1], g, op.attrs["axis"])


@define("search")
def search(table: TensorType, keys: TensorType, *, side: str = "left") -> TensorType:
    """How many entries `sort` would put before each key; from the "right", its equals too.

    The table is a vector in ascending order. In any other, the result is some place within it.
    """
    check_dtype("search", table, dtypes.ORDERED)
    check_same_dtype("search", table, keys)
    check_choice("search", "side", side, ["left", "right"])
    if table.rank != 1:
        raise ShapeError(f"search cannot look in {table}", "give a vector")
    return keys.with_dtype(dtypes.i64)


@search.reference
def _(table: np.ndarray, keys: np.ndarray, *, side: str) -> Any:
    """NumPy's own search depends on the key before, where the table is out of order."""
    table, keys = (x.astype(dtypes.widened(x.dtype)) for x in (table, keys))
    low, span = np.zeros(keys.shape, np.int64), len(table) + 1
    while half := span // 2:
        entries = table[low + half - 1]
        a, b = (entries, keys) if side == "left" else (keys, entries)
        is_below = (a < b) | ((b != b) & (a == a))
        low, span = low + half * (is_below == (side == "left")), span - half
    return low
