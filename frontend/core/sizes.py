"""Sizes that depend on the data: naming them, and going between a size and its bound."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from edgewise.ir import builder, dims, ops
from edgewise.ir.builder import Binding
from edgewise.ir.constraints import Complaint, require_equal
from edgewise.ir.core import Value
from edgewise.ir.dims import DataSize, Dim, Shape, Symbolic
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.data_sizes import names_bound_by
from edgewise.ir.ops.rules import replaced
from edgewise.ir.record import OpDef
from edgewise.ir.types import substitute

_REMEMBERED = 64
"""An unrolled loop may bind thousands. One that is not found again costs only a check."""


def _bind(kind: OpDef, x: Value, bound: Dim, key: Any, shortfall: Complaint | None) -> Symbolic:
    bindings = builder.current().bindings
    size = dims.named(DataSize(len(bindings) + 1, bound, shortfall))
    bindings.append(Binding(size, kind(x, size=size), key))
    return size


def new_size(
    number: Value, bound: Dim, key: Any = None, shortfall: Complaint | None = None
) -> Symbolic:
    """A fresh name for an i64 scalar, which must be from 0 to `bound`. `key` is for `find_size`."""
    return _bind(ops.bind, number, bound, key, shortfall)


def new_count(mask: Value, key: Any) -> Symbolic:
    """A fresh name for the number of elements that a vector keeps."""
    return _bind(ops.count, mask, mask.shape[0], key, None)


def _in_reach() -> Iterator[Binding]:
    current = builder.current()
    latest = itertools.islice(reversed(current.bindings), _REMEMBERED)
    return (x for x in latest if x.key is not None and current.sees(x.number))


def find_size(fits: Callable[[Any], bool]) -> Symbolic | None:
    """A name that can be used here, and was made with a key that fits."""
    return next((x.size for x in _in_reach() if fits(x.key)), None)


def size_for(
    key: Any, number: Callable[[], Value], bound: Dim, shortfall: Complaint | None = None
) -> Symbolic:
    """The one name for all equal keys."""
    found = find_size(lambda other: other == key)
    return new_size(number(), bound, key, shortfall) if found is None else found


def to_bounds(x: Value, shape: Shape) -> Value:
    """x at the start of an array that is at least as large."""
    if x.shape == shape:
        return x
    return ops.pad(x, ops.splat(0, x.type.with_shape(())), start=(0,) * x.rank, shape=shape)


def filled_up(x: Value, axes: Iterable[int], filler: Any) -> Value:
    """x's elements in their order, among copies of `filler`, so that these axes need no data."""
    for axis in axes:
        while dims.depends_on_data(size := x.shape[axis]):
            counts = (y.number.made_by(ops.count) for y in _in_reach() if y.size == size)
            if count := next(counts, None):  # So they can stay where they lie.
                (mask,) = count.operands
                spread = ops.expand(x, mask, axis=axis % x.rank, size=size)
                x = ops.put_back(ops.splat(filler, spread.type), spread, mask, axis % x.rank)
            else:
                shape = replaced(x.shape, axis, dims.maximum(dims.upper_bound(size), 0))
                number = ops.splat(filler, x.type.with_shape(()))
                x = ops.pad(x, number, start=(0,) * x.rank, shape=shape)
    return x


def to_sizes(x: Value, shape: Shape) -> Value:
    """The leading part."""
    return x if x.shape == shape else ops.slice_(x, start=(0,) * x.rank, shape=shape)


def leaving(x: Value, what: str) -> Value:
    """x as it can leave the function being built, whose names mean nothing outside."""
    names = {name for size in x.shape for name in dims.data_sizes_in(size)}
    inner = names and names.intersection(names_bound_by(builder.current().ops))
    if any(name.shortfall is None for name in inner):
        raise ShapeError(
            f"{what} has a shape that depends on the data, {x.type}",
            "keep the shape, as with where(mask, x, fill), or pack it: out[: len(x)] = x",
        )
    for name in sorted(inner):
        dims.in_full(name)
    return to_bounds(x, substitute(x.shape, {name: name.bound for name in inner})) if inner else x


def may_stretch(size: Dim, to: Dim) -> bool:
    """Whether only the data can tell if a size broadcasts as 1 against another."""
    is_open = isinstance(size, Symbolic) and size != to and not dims.at_least(size, 2)
    return is_open and (dims.depends_on_data(size) or dims.depends_on_data(to))


def broadcast_size(a: Dim, b: Dim, complaint: Complaint) -> Dim:
    """What two sizes broadcast to, if one of them `may_stretch`."""
    if not may_stretch(a, b):
        a, b = b, a
    if not may_stretch(b, a):
        require_equal((a - b) * (a - 1), 0, complaint)
        return b
    require_equal((a - b) * (a - 1) * (b - 1), 0, complaint)

    def number() -> Value:
        first = ops.dim(size=a)
        return ops.select(ops.eq(first, 1), ops.dim(size=b), first)

    return size_for({a, b}, number, dims.maximum(*map(dims.upper_bound, (a, b))))
