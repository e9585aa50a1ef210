"""Ops for sizes that depend on the data. Padding removes them when a trace ends."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from edgewise.ir import dims, dtypes
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.dims import DataSize, Dim
from edgewise.ir.ops.creation import zeros_like
from edgewise.ir.ops.elementwise import select
from edgewise.ir.ops.layout import spread
from edgewise.ir.ops.rules import check_same_types, replaced
from edgewise.ir.record import define
from edgewise.ir.types import SIZE, TensorType

_BINDS = Trait.INTERNAL | Trait.EFFECT | Trait.BINDS


@define("bind", _BINDS)
def bind(number: TensorType, *, size: Dim) -> TensorType:
    """Gives the name `size` to a number, from here to the end of the region."""
    check_same_types("a size", [SIZE], [number])
    return number


bind.reference(lambda number, *, size: number)


@define("count", _BINDS)
def count(mask: TensorType, *, size: Dim) -> TensorType:
    """Gives the name `size` to the number of elements that a vector keeps."""
    check_same_types("a mask", [TensorType((mask.size,), dtypes.bool_)], [mask])
    return SIZE


count.reference(lambda mask, *, size: np.int64(mask.sum()))


@define("compress", Trait.INTERNAL | Trait.LINEAR)
def compress(x: TensorType, mask: TensorType, *, axis: int, size: Dim) -> TensorType:
    """The slices along `axis` that the mask keeps. `size` is the name of its `count`."""
    check_same_types("a mask", [TensorType((x.shape[axis],), dtypes.bool_)], [mask])
    return x.with_shape(replaced(x.shape, axis, size))


compress.reference(lambda x, mask, *, axis, size: x.compress(mask, axis))


@compress.derivative
def _(op: Op, i: int, g: Value) -> Value:
    x, mask = op.operands
    return put_back(zeros_like(x), expand(g, mask, **op.attrs), mask, op.attrs["axis"])


@define("expand", Trait.INTERNAL | Trait.LINEAR)
def expand(x: TensorType, mask: TensorType, *, axis: int, size: Dim) -> TensorType:
    """The opposite of `compress`. What lies where the mask is off means nothing."""
    return x.with_shape(replaced(x.shape, axis, mask.size))


@expand.reference
def _(x: np.ndarray, mask: np.ndarray, *, axis: int, size: int) -> Any:
    result = np.zeros(replaced(x.shape, axis, mask.size), x.dtype)
    result[(slice(None),) * axis + (mask,)] = x
    return result


expand.derivative(lambda op, i, g: compress(g, op.operands[1], **op.attrs))


def put_back(old: Value, new: Value, mask: Value, axis: int) -> Value:
    """`new` in the slices along an axis that the mask keeps, and `old` in the others."""
    return select(spread(mask, old.shape, [axis]), new, old)


def names_bound_by(body: Iterable[Op]) -> Iterator[DataSize]:
    for op in body:
        if Trait.BINDS in op.kind.traits:
            yield from dims.data_sizes_in(op.attrs["size"])
        for region in op.regions.values():
            yield from names_bound_by(region.ops)
