"""Ops that make arrays, or move their elements."""

from __future__ import annotations

from collections.abc import Sequence

from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.integers import view
from edgewise.frontend.stablehlo.translation import Foreign, imports
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim
from edgewise.ir.keys import index_dtype_for
from edgewise.ir.ops.layout import span
from edgewise.ir.ops.rules import inverse, pick


@imports("constant", "arith.constant", "chlo.constant")
def _constant(op: Foreign) -> Value:
    elements = op.attrs["value"]
    elements = elements.reshape(()) if elements.size == 1 else elements
    return ops.constant(value=elements, shape=op.type.shape, dtype=op.type.dtype)


@imports("iota", "dynamic_iota")
def _iota(op: Foreign, *_: Value) -> Value:
    axis, (shape, dtype) = op.attrs["iota_dimension"], op.type
    counter = dtype if dtype in dtypes.INTEGER else index_dtype_for(shape[axis])
    return ops.cast(ops.iota(axis=axis, shape=shape, dtype=counter), dtype)


@imports("get_dimension_size")
def _size(op: Foreign, x: Value) -> Value:
    return ops.splat(int(x.shape[op.attrs["dimension"]]) % 2**31, op.type)


def reshaped(x: Value, shape: Sequence[Dim]) -> Value:
    """A number stays known, and reshapes that cancel leave nothing."""
    if (known := ops.splat_value(x)) is not None and x.shape != tuple(shape):
        return ops.splat(known, x.type.with_shape(shape))
    return ops.reshaped(inner.operands[0] if (inner := x.made_by(ops.reshape)) else x, shape)


imports("reshape", "dynamic_reshape")(lambda op, x, *_: reshaped(x, op.type.shape))
imports("transpose")(lambda op, x: ops.transposed(x, op.attrs["permutation"]))
imports("reverse")(lambda op, x: ops.reverse(x, axes=op.attrs["dimensions"]))
imports("concatenate")(lambda op, *xs: ops.concat(*xs, axis=op.attrs["dimension"]))
imports("optimization_barrier")(lambda op, *xs: ops.barrier.many(*xs) if xs else ())


@imports("broadcast_in_dim", "dynamic_broadcast_in_dim", "broadcast")
def _broadcast(op: Foreign, x: Value, *_: Value) -> Value:
    shape = op.type.shape
    targets = op.attrs.get("broadcast_dimensions", range(len(shape) - x.rank, len(shape)))
    kept = [axis for axis, target in enumerate(targets) if x.shape[axis] == shape[target]]
    targets = pick(targets, kept)
    x = ops.transposed(reshaped(x, pick(x.shape, kept)), inverse(targets))
    if x.type.size == op.type.size:  # Only axes of size 1 are new.
        return reshaped(x, shape)
    return ops.spread(x, shape, sorted(targets))


@imports("slice")
def _slice(op: Foreign, x: Value) -> Value:
    step = op.attrs["strides"] if max(op.attrs["strides"], default=1) > 1 else ()
    return ops.slice_(x, start=op.attrs["start_indices"], step=step, shape=op.type.shape)


def padded(
    x: Value, filler: Value, low: Sequence[int], high: Sequence[int], spacing: Sequence[int]
) -> Value:
    """Negative padding crops. That comes first, since the whole may be far larger."""
    first, kept, start, shape = [], [], [], []
    for size, before, after, step in zip(x.type.static_shape, low, high, spacing, strict=True):
        head, tail = (max(-(side // step), 0) for side in (before, after))
        first.append(head)
        kept.append(size - head - tail)
        start.append(before + head * step)
        shape.append(before + span(size, step) + after)
    if min(kept, default=1) <= 0:
        return ops.spread(filler, shape)
    if tuple(kept) != x.shape:
        x = ops.slice_(x, start=tuple(first), shape=tuple(kept))
    if tuple(shape) == x.shape:
        return x
    steps = tuple(spacing) if max(spacing) > 1 else ()
    return ops.pad(x, filler, start=tuple(start), step=steps, shape=tuple(shape))


@imports("pad")
def _pad(op: Foreign, x: Value, filler: Value) -> Value:
    spacing = [between + 1 for between in op.attrs["interior_padding"]]
    return padded(x, filler, op.attrs["edge_padding_low"], op.attrs["edge_padding_high"], spacing)


@imports("bitcast_convert")
def _bitcast(op: Foreign, x: Value) -> Value:
    """The narrower type has one more axis, where `view` has a longer one."""
    source, target = x.dtype, op.type.dtype
    if source != target and not {source, target} <= dtypes.INTEGER | dtypes.FLOAT:
        raise op.refusal(f"it reads {x.type} as {op.type}", "use integers and real floats")
    if source.itemsize == target.itemsize:
        return ops.reinterpret(x, target)
    rows = ops.reshaped(x, [*x.shape, 1]) if source.itemsize > target.itemsize else x
    return ops.reshaped(value(view(Tracer(rows), target)), op.type.shape)


@imports(
    *("sdy.sharding_constraint", "sdy.reshard", "@Sharding", "@xla.sdy.FuncResultSharding"),
    *("@LayoutConstraint", "@annotate_device_placement"),
)
def _placement(op: Foreign, *xs: Value) -> Sequence[Value]:
    """Where an array lies is for edgewise to choose."""
    return xs
