"""Local rewrites: folding constants, dropping idle ops and merging others.

No rule changes a result, NaN, infinities, signed zeros and integer overflow included; each says
why. Gradients are taken before any rule runs, so rules need not preserve them.
"""

import math
from typing import Any

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.interpreter import evaluate
from edgewise.ir.ops.layout import span, steps
from edgewise.ir.ops.rules import normalized, other_axes, pick
from edgewise.ir.record import with_trait
from edgewise.passes.canonicalize.found_values import reuse_found_values
from edgewise.passes.rewriter import Replacement, RuleSet

MAX_FOLDED_ELEMENTS = 4096

simplify = RuleSet()
simplify.rule(ops.gather)(reuse_found_values)


@simplify.rule(*with_trait(Trait.ALONG_AXES))
def normalize_axes(op: Op) -> Replacement:
    """A negative axis is another name for the same one, and these ops treat axes as a set."""
    axes = normalized(op.axes, op.operands[0].rank)
    if axes == op.axes:
        return None
    changed = {"axes": axes} if "axes" in op.attrs else {"axis": axes[0]}
    return op.kind.many(*op.operands, **{**op.attrs, **changed})


@simplify.rule()
def fold_empty(op: Op) -> Replacement:
    """An empty array has no element to get wrong."""
    if op.kind is ops.constant or not all(0 in x.shape for x in op.results) or op.has_effect:
        return None
    return [ops.zeros_like(x) for x in op.results]


@simplify.rule(ops.sum_, ops.dot)
def fold_empty_sum(op: Op) -> Replacement:
    """A sum of no terms is +0. (A convolution may still have terms: its padding, times a NaN.)"""
    return ops.zeros_like(op.result) if any(0 in x.shape for x in op.operands) else None


@simplify.rule(ops.pad)
def fold_empty_pad(op: Op) -> Replacement:
    """Only the filler is there."""
    x, filler = op.operands
    return ops.spread(filler, op.result.shape) if 0 in x.shape else None


@simplify.rule()
def fold_constants(op: Op) -> Replacement:
    """The interpreter is the meaning. Nothing large is ever allocated, and no loop is run."""
    if op.kind.traits & (Trait.OPAQUE | Trait.EFFECT) or op.kind.region_names:
        return None
    if op.kind is ops.dim:
        size = op.attrs["size"]
        return ops.splat(size, op.result.type) if isinstance(size, int) else None
    values: list[Any] = [ops.constant_value(x) for x in op.operands]
    if any(value is None for value in values):
        return None
    if all(value.ndim == 0 for value in values) and op.kind.traits & (
        Trait.ELEMENTWISE | Trait.MOVES
    ):
        number = evaluate(op, values, {})[0] if op.kind.elementwise else values[0]
        return ops.splat(number, op.result.type)
    if not all(map(_is_small, (*op.operands, *op.results))):
        return None
    if any(isinstance(x, Symbolic) for x in op.attrs.get("start", ())):
        return None
    arrays = [
        np.broadcast_to(v, x.type.static_shape) for v, x in zip(values, op.operands, strict=True)
    ]
    return [ops.literal(np.array(result, order="C")) for result in evaluate(op, arrays, {})]


def _is_small(x: Value) -> bool:
    """An empty array counts by its other axes, which a reference may still walk along."""
    if not x.type.is_static:
        return False
    return math.prod(max(size, 1) for size in x.type.static_shape) <= MAX_FOLDED_ELEMENTS


@simplify.rule(ops.constant)
def compress_constant(op: Op) -> Replacement:
    """Elements with the same bits are one number."""
    value = op.attrs["value"]
    if value.ndim == 0 or not 0 < value.size <= MAX_FOLDED_ELEMENTS:
        return None
    first = value.flat[:1].reshape(())
    return (
        ops.splat(first, op.result.type)
        if value.tobytes() == first.tobytes() * value.size
        else None
    )


@simplify.rule(ops.broadcast, ops.reshape, ops.slice_, ops.pad, ops.convert, ops.bitcast)
def drop_same_type(op: Op) -> Replacement:
    """When these ops keep the type, they keep every element where and what it is."""
    return op.operands[0] if op.operands[0].type == op.result.type else None


@simplify.rule(ops.transpose)
def drop_transpose(op: Op) -> Replacement:
    """No axis moves."""
    return op.operands[0] if op.attrs["axes"] == tuple(range(op.result.rank)) else None


@simplify.rule(ops.sum_, ops.max_, ops.min_, ops.reverse)
def drop_without_axes(op: Op) -> Replacement:
    """Each element is alone in its group. (A float sum adds it to +0, which changes -0.)"""
    adds_zero = op.kind is ops.sum_ and op.result.dtype in dtypes.INEXACT
    return None if op.attrs["axes"] or adds_zero else op.operands[0]


@simplify.rule(ops.concat)
def drop_empty_parts(op: Op) -> Replacement:
    """They add no element."""
    parts = [x for x in op.operands if x.shape[op.attrs["axis"]] != 0] or [op.operands[0]]
    if len(parts) == 1:
        return parts[0]
    return ops.concat(*parts, **op.attrs) if len(parts) < len(op.operands) else None


@simplify.rule(ops.concat)
def join_splats(op: Op) -> Replacement:
    """Every part holds the same bits."""
    numbers = [ops.splat_value(x) for x in op.operands]
    bits = {None if number is None else number.tobytes() for number in numbers}
    return ops.splat(numbers[0], op.result.type) if len(bits) == 1 and None not in bits else None


def _extent(op: Op, part: Value, axis: int) -> tuple[int, int] | None:
    """Where the part that is sliced or padded begins and ends along an axis, if that is known."""
    first = op.attrs["start"][axis]
    end = first + span(part.shape[axis], steps(op.attrs["step"], part.rank)[axis])
    return (first, end) if isinstance(first, int) and isinstance(end, int) else None


@simplify.rule(ops.slice_)
def slice_of_padding(op: Op) -> Replacement:
    """A window that misses the padded array along one axis holds only the filler."""
    if not (pad := op.operands[0].made_by(ops.pad)):
        return None
    x, filler = pad.operands
    for axis in range(x.rank):
        read, held = _extent(op, op.result, axis), _extent(pad, x, axis)
        if read and held and (read[1] <= held[0] or held[1] <= read[0]):
            return ops.spread(filler, op.result.shape)
    return None


@simplify.rule(ops.slice_)
def slice_of_part(op: Op) -> Replacement:
    """A window within one part of a concatenation reads that part alone."""
    if not (concat := op.operands[0].made_by(ops.concat)):
        return None
    axis, offset = concat.attrs["axis"], 0
    read = _extent(op, op.result, axis)
    for part in concat.operands:
        if not read or not isinstance(size := part.shape[axis], int):
            return None
        if offset <= read[0] and read[1] <= offset + size:
            start = list(op.attrs["start"])
            start[axis] -= offset
            return ops.slice_(part, **{**op.attrs, "start": tuple(start)})
        offset += size
    return None


@simplify.rule(ops.reshape, ops.bitcast)
def keep_last(op: Op) -> Replacement:
    """Both keep the bits and their order, so only the final type matters."""
    inner = op.operands[0].made_by(op.kind)
    return op.kind(*inner.operands, **op.attrs) if inner else None


@simplify.rule(ops.transpose, ops.broadcast)
def compose_axes(op: Op) -> Replacement:
    """Two maps of axes make one."""
    if not (inner := op.operands[0].made_by(op.kind)):
        return None
    first, second = inner.attrs["axes"], op.attrs["axes"]
    axes = pick(first, second) if op.kind is ops.transpose else pick(second, first)
    return op.kind(*inner.operands, **{**op.attrs, "axes": axes})


@simplify.rule(ops.scatter)
def write_through_row(op: Op) -> Replacement:
    """`x[i][j] = y` is `x[i, j] = y`. With i out of range, both write nothing."""
    x, row, *outer = op.operands
    inner = row.made_by(ops.scatter)
    read = inner.operands[0].made_by(ops.gather) if inner else None
    if not inner or not read or outer[0].rank or op.attrs["combine"] != "set":
        return None
    if read.operands != (x, *outer) or read.axes != op.axes:
        return None
    _, updates, *within = inner.operands
    axes = op.axes + pick(other_axes(op.axes, x.rank), inner.axes)
    indices = [ops.spread(ops.cast(i, dtypes.i64), within[0].shape) for i in (*outer, *within)]
    ordered = (indices[axes.index(axis)] for axis in sorted(axes))
    return ops.scatter(x, updates, *ordered, **{**inner.attrs, "axes": tuple(sorted(axes))})


@simplify.rule(ops.select)
def select_known(op: Op) -> Replacement:
    """The same side is taken everywhere, or both sides are the same."""
    pred, if_true, if_false = op.operands
    if (known := ops.splat_value(pred)) is not None:
        return if_true if known else if_false
    return if_true if if_true is if_false else None


@simplify.rule(ops.add, ops.mul, ops.and_, ops.or_)
def drop_neutral_integer(op: Op) -> Replacement:
    """Integers and bools have no NaN and no signed zero, and a neutral element cannot overflow."""
    dtype = op.result.dtype
    if dtype in dtypes.INEXACT:
        return None
    neutral = ~np.zeros((), dtype) if op.kind is ops.and_ else int(op.kind is ops.mul)
    for kept, other in (op.operands, op.operands[::-1]):
        if (number := ops.splat_value(other)) is not None and number == neutral:
            return kept
    return None


@simplify.rule(ops.mul, ops.and_)
def fold_integer_zero(op: Op) -> Replacement:
    """Integers and bools have no NaN or infinity that would survive a zero."""
    if op.result.dtype in dtypes.INEXACT:
        return None
    return next((x for x in op.operands if ops.splat_value(x) == 0), None)


@simplify.rule(ops.eq, ops.ne, ops.lt, ops.le, ops.gt, ops.ge, ops.sub)
def fold_same_integer(op: Op) -> Replacement:
    """Without NaN, a value equals itself. (IREE would fold this too, and fail at named sizes.)"""
    a, b = op.operands
    if a is not b or a.dtype in dtypes.INEXACT:
        return None
    return ops.splat(op.kind in (ops.eq, ops.le, ops.ge), op.result.type)


def _constant_bounds(op: Op) -> list[np.ndarray] | None:
    dtype = op.result.dtype
    if op.kind is ops.clip:
        low, high = map(ops.splat_value, op.operands[1:])
        return None if low is None or high is None else [low, high]
    top = 6 if op.kind is ops.relu6 else dtypes.limits(dtype)[1]
    return [np.array(0, dtype), np.array(top, dtype)]


@simplify.rule(ops.clip, ops.relu, ops.relu6)
def merge_clips(op: Op) -> Replacement:
    """clip(clip(x, a, b), c, d) is clip(x, clip(a, c, d), clip(b, c, d)).

    That holds in any total order, crossed bounds included, and maximum and minimum have one, with
    -0 below +0. A NaN anywhere gives NaN both ways. Nothing is rounded.
    """
    inner = op.operands[0].made_by(ops.clip, ops.relu, ops.relu6)
    if not inner or not (first := _constant_bounds(inner)) or not (second := _constant_bounds(op)):
        return None
    x = inner.operands[0]
    with np.errstate(all="ignore"):
        low, high = (ops.clip.reference_rule(bound, *second) for bound in first)
    if not any(low.tobytes()) and x.dtype != dtypes.bool_:
        if high == 6:
            return ops.relu6(x)
        if high == dtypes.limits(x.dtype)[1]:
            return ops.relu(x)
    return ops.clip(x, low, high)
