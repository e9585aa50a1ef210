"""Running totals. The common ones are ops; others are built with `prefixes`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.ops.control import build_while
from edgewise.ir.ops.creation import iota
from edgewise.ir.ops.elementwise import cast, maximum, minimum, mul, select
from edgewise.ir.ops.indexing import neutral, take_along
from edgewise.ir.ops.layout import pad, reshaped, reverse, size_like, slice_axis, spread, unreduce
from edgewise.ir.ops.reduction import accumulator
from edgewise.ir.ops.rules import check_choice, check_dtype, check_plain_axes, replaced, without
from edgewise.ir.record import define, splat
from edgewise.ir.types import TensorType

Combine = Callable[[Value, Value], Value]

_BLOCK = 16
_MAX_DOUBLINGS = 48


@define("cumsum", Trait.ALONG_AXES | Trait.LINEAR)
def cumsum(x: TensorType, *, axis: int) -> TensorType:
    """Each element plus all before it along `axis`. Half precision accumulates in float32."""
    check_dtype("cumsum", x, dtypes.NUMBER)
    check_plain_axes("cumsum", x, (axis,))
    return x


@cumsum.reference
def _(x: np.ndarray, *, axis: int) -> Any:
    return np.cumsum(x, axis, accumulator(x.dtype)).astype(x.dtype)


@cumsum.derivative
def _(op: Op, i: int, g: Value) -> Value:
    axes = (op.attrs["axis"],)
    return reverse(cumsum(reverse(g, axes=axes), **op.attrs), axes=axes)


@cumsum.expansion
def _(x: Value, *, axis: int) -> Value:
    nothing = -0.0 if x.dtype in dtypes.FLOAT else 0
    wide = cast(x, dtypes.widened(x.dtype))
    return cast(prefixes(wide, axis, lambda a, b: a + b, nothing), x.dtype)


_RUNNING = {"mul": mul, "max": maximum, "min": minimum}


@define("running", Trait.ALONG_AXES)
def running(x: TensorType, *, axis: int, combine: str) -> TensorType:
    """Each element joined with all before it along `axis`, by "mul", "max" or "min"."""
    check_choice("running", "combine", combine, list(_RUNNING))
    check_dtype(f"running {combine}", x, dtypes.NUMBER if combine == "mul" else dtypes.ORDERED)
    check_plain_axes("running", x, (axis,))
    return x


@running.reference
def _(x: np.ndarray, *, axis: int, combine: str) -> Any:
    if combine == "mul":
        return np.cumprod(x, axis, dtypes.widened(x.dtype)).astype(x.dtype)
    rows, step = np.moveaxis(x, axis, 0).copy(), 1
    while step < len(rows):  # NumPy's own may give either zero.
        rows[step:], step = _RUNNING[combine].reference_rule(rows[:-step], rows[step:]), 2 * step
    return np.moveaxis(rows, 0, axis)


@running.expansion
def _(x: Value, *, axis: int, combine: str) -> Value:
    wide = cast(x, dtypes.widened(x.dtype))
    return cast(prefixes(wide, axis, _RUNNING[combine], neutral(combine, wide.dtype)), x.dtype)


def prefixes(x: Value, axis: int, combine: Combine, identity: Any) -> Value:
    """Each element combined with all before it, for an associative and elementwise `combine`.

    A long axis is split into blocks, whose totals are the same problem, but shorter: O(n) work.
    """
    length = x.shape[axis]
    if not isinstance(length, int):
        return _by_doubling_loop(x, axis, combine)

    def padded(part: Value, start: int, size: int) -> Value:
        filler = splat(identity, part.type.with_shape(()))
        origin = replaced((0,) * part.rank, axis, start)
        return pad(part, filler, start=origin, shape=replaced(part.shape, axis, size))

    if length <= _BLOCK:
        for step in (1 << bit for bit in range(max(length - 1, 0).bit_length())):
            x = combine(padded(slice_axis(x, axis, 0, length - step), step, length), x)
        return x
    count = -(-length // _BLOCK)
    whole = padded(x, 0, count * _BLOCK)
    blocks = reshaped(whole, replaced(x.shape, axis, count, _BLOCK))
    blocks = prefixes(blocks, axis + 1, combine, identity)
    totals = reshaped(
        slice_axis(blocks, axis + 1, _BLOCK - 1, 1), without(blocks.shape, [axis + 1])
    )
    before = padded(
        prefixes(slice_axis(totals, axis, 0, count - 1), axis, combine, identity), 1, count
    )
    joined = combine(unreduce(before, blocks.shape, [axis + 1]), blocks)
    return slice_axis(reshaped(joined, whole.shape), axis, 0, length)


def _by_doubling_loop(x: Value, axis: int, combine: Combine) -> Value:
    """For a length that is known only at the call: log2(n) passes over the whole array."""
    counter = TensorType((), dtypes.i64)

    def double(step: Value, x: Value) -> list[Value]:
        source = iota(axis=axis, shape=x.shape, dtype=dtypes.i64) - spread(step, x.shape)
        return [step * 2, select(source >= 0, combine(take_along(x, source, axis), x), x)]

    def unfinished(step: Value, x: Value) -> Value:
        return step < size_like(x.shape[axis], counter)

    return build_while(unfinished, double, [splat(1, counter), x], _MAX_DOUBLINGS)[1]
