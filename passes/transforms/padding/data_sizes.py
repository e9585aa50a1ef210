"""Removes the sizes that depend on the data. The names of arguments' dimensions stay."""

from __future__ import annotations

import functools
from collections.abc import Collection

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.builder import Builder, copy_op, current
from edgewise.ir.calls import Call, is_call
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.dims import DataSize, Dim, Shape
from edgewise.ir.errors import TraceError
from edgewise.ir.ops.data_sizes import names_bound_by
from edgewise.ir.packing import packed, ranks
from edgewise.passes.flow import is_control, with_captures
from edgewise.passes.transforms.padding.bucket import (
    Bucket,
    Unmasked,
    Values,
    fit_axes,
    positions,
    rule,
    sizes_in,
)
from edgewise.passes.transforms.padding.in_place import sizes_in_place
from edgewise.passes.transforms.padding.layout import take


def pad_data_sizes(function: Function, *, gated: bool) -> tuple[Function, dict[int, Shape]]:
    """Pads the sizes that the function binds. Also gives the true shape of each padded result.

    The sizes in those shapes follow the results, as numbers. With `gated` all padding is 0, so
    that neither a later gradient nor `check_numerics` finds a NaN in it.
    """
    if not function.has_effect or not (names := set(names_bound_by(function.ops))):
        return function, {}
    with Builder() as builder:
        bucket = _DataBucket(function, names, gated)
        try:
            results = bucket.run(function, builder.params_like(function))
        except Unmasked as error:
            raise TraceError(
                f"this {error.op.kind.name} cannot take a size that depends on the data",
                "give it an array of a fixed shape",
                error.location,
            ) from None
        cut = {r: x.shape for r, x in enumerate(function.results) if bucket.varying(x.shape)}
        results += [bucket.size(size) for shape in cut.values() for size in shape]
        return builder.finish(results, function.name), cut


class _DataBucket(Bucket):
    def __init__(self, function: Function, names: Collection[DataSize], gated: bool) -> None:
        super().__init__()
        self._names, self.keeps_gradients = names, gated
        self._in_place = sizes_in_place(function, self.varies)
        self._upper = functools.cache(lambda size: dims.maximum(dims.upper_bound(size, names), 0))
        self.numbers: dict[str, Value] = {}
        self.masks: dict[Dim, Value] = {}
        """The padded mask whose count each name is. It is off in its own padding."""

    def varies(self, size: Dim) -> bool:
        return any(name in self._names for name in dims.data_sizes_in(size))

    def bound(self, size: Dim) -> Dim:
        if not self.varies(size):
            return size
        return (
            self.bound(self._in_place[size].whole) if self.is_in_place(size) else self._upper(size)
        )

    def is_in_place(self, size: Dim) -> bool:
        return size in self._in_place

    def offset(self, size: Dim) -> Dim:
        return self._in_place[size].start if self.is_in_place(size) else 0

    def number(self, name: str) -> Value:
        if name not in self._names:
            return ops.dim(size=dims.named(name))
        if name not in self.numbers or not current().sees(self.numbers[name]):
            raise TraceError(
                "a size that depends on the data is used outside the loop or branch that found it",
                "return an array of a fixed shape, and the size as a number",
            )
        return self.numbers[name]

    def counting(self, size: Dim, length: Dim) -> Value:
        if not self.is_in_place(size):
            return super().counting(size, length)
        if (start := self.offset(size)) == 0:
            return self.masks[size]
        at = positions(length)
        return (at >= self.size(start, at.type)) & (at < self.size(start + size, at.type))

    def build(self, op: Op, operands: Values) -> Values:
        """What one op or one call becomes stays one call."""
        inner = (x for region in op.regions.values() for x in region.walk())
        if not any(self.varies(size) for x in (op, *inner) for size in sizes_in(x)):
            return copy_op(op, operands)
        with current().calling(None if is_control(op) else Call.of(op)):
            if op.kind is ops.scan and not self.varies(op.attrs["length"]):
                return self.rebuilt(op, operands)
            if op.kind is ops.call and not is_call(op):
                return with_captures(op, operands, lambda name, xs: self.run(op.attrs[name], xs))
            results = super().build(op, operands)
            if not self.keeps_gradients or is_call(op) or is_control(op):
                return results
            return [
                self.filled(x, old.shape, None, 0) if x.dtype in dtypes.INEXACT else x
                for x, old in zip(results, op.results, strict=True)
            ]


@rule(ops.bind, ops.count)
def _bind(bucket: _DataBucket, op: Op, x: Value) -> Value:
    if op.kind is ops.count:
        mask = bucket.masks[op.attrs["size"]] = bucket.filled(x, op.operands[0].shape, None, False)
        x = ops.sum_(ops.cast(mask, dtypes.i64), axes=(0,))
    (name,) = dims.data_sizes_in(op.attrs["size"])
    bucket.numbers[name] = x
    return x


@rule(ops.compress)
def _compress(bucket: _DataBucket, op: Op, x: Value, given: Value) -> Value:
    axis, size = op.attrs["axis"], op.attrs["size"]
    if not bucket.varying([size]):
        return ops.compress(x, given, **op.attrs)
    if bucket.is_in_place(size):
        return x
    mask = bucket.masks[size]
    x = fit_axes(x, {axis: mask.shape[0]})
    return packed(x, mask) if x.rank == 1 else take(x, axis, packed(positions(*mask.shape), mask))


@rule(ops.expand)
def _expand(bucket: _DataBucket, op: Op, x: Value, given: Value) -> Value:
    axis, size = op.attrs["axis"], op.attrs["size"]
    if not bucket.varying([size]):
        return ops.expand(x, given, **op.attrs)
    return x if bucket.is_in_place(size) else take(x, axis, ranks(bucket.masks[size]))
