"""Keeps the digits of the long float sums of a scatter or a convolution.

Backends add their terms one after another, and the error grows with their number: a million
float32 terms of 0.1 make 100958.
"""

from collections.abc import Callable, Sequence

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.indexing import IN_TURN, flat_position, neutral, ordinals, sorted_positions
from edgewise.ir.ops.reduction import accumulator
from edgewise.ir.ops.rules import pick
from edgewise.ir.types import TensorType
from edgewise.passes.rewriter import Replacement, RuleSet

Branch = Callable[[], list[Value]]

long_sums = RuleSet(repeat=False)

_WIDE_ROW = 8
"""From this many elements in each update, it pays to count the updates before widening them."""
_LONG_WINDOW = 2**18
_WINDOW_BLOCK = 2**14


@long_sums.rule(ops.scatter, on=dtypes.INEXACT)
def widen_scatter_add(op: Op) -> Replacement:
    """Half precision adds in float32, and a scatter that may make a long sum in float64."""
    x, updates, *indices = op.operands
    if op.attrs["combine"] != "add" or op.attrs["unique"] or 0 in x.shape:
        return None
    count, least, most = indices[0].type.size, dtypes.widened(x.dtype), accumulator(x.dtype)

    def added_in(dtype: dtypes.DType, terms: Value = updates, first: Value = indices[0]) -> Value:
        x_and_terms = ops.cast(x, dtype), ops.cast(terms, dtype)
        return ops.cast(ops.scatter(*x_and_terms, first, *indices[1:], **op.attrs), x.dtype)

    if dims.at_least(IN_TURN, count):
        return added_in(least)
    if least == most:
        return _into_copies(op)
    if not dims.at_least(_positions(op), 4 * count):
        return _if_crowded(op, lambda: [added_in(most)], lambda: [added_in(least)], _WIDE_ROW)
    # A vast table is neither widened nor given to a branch, which would copy it.
    as_given = [ops.cast(updates, least), ops.cast(indices[0], dtypes.i64)]
    indices = [ops.cast(index, dtypes.i64) for index in indices]
    return added_in(least, *_if_crowded(op, lambda: _merged(op), lambda: as_given))


def _if_crowded(op: Op, careful: Branch, plain: Branch, least_row: int = 1) -> Sequence[Value]:
    """`careful()` if a position may get many updates. In a vast table, positions share counters."""
    x, updates, index, *_ = op.operands
    is_static = x.type.is_static and updates.type.is_static
    if not is_static or not dims.at_least(updates.type.size, least_row * index.type.size):
        return careful()
    flat = flat_position(op.operands[2:], pick(x.shape, op.attrs["axes"]))
    size = min(int(_positions(op)), int(index.type.size))
    counts, ones = ops.splat(0, TensorType((size,), dtypes.i64)), ops.splat(1, flat.type)
    counts = ops.scatter(counts, ones, ops.rem(flat, size), axes=(0,), combine="add")
    return ops.build_cond(ops.all_(counts <= IN_TURN), plain, careful)


def _positions(op: Op) -> dims.Dim:
    return dims.product(pick(op.result.shape, op.attrs["axes"]))


def first_alike(scatter: Op) -> Value:
    """For each update, in one row, the ordinal of the first that goes to the same position."""
    x, _, *indices = scatter.operands
    keys, order = sorted_positions(indices, pick(x.shape, scatter.attrs["axes"]))
    places = ordinals(keys)
    is_new = ops.ne(keys, ops.gather(keys, places - 1, axes=(0,)))
    starts = ops.running(ops.select(is_new, places, 0), axis=0, combine="max")
    return ops.put_along(places, order, ops.gather(order, starts, axes=(0,)), 0)


def _merged(op: Op) -> list[Value]:
    """New updates and a new first index: the first update to a position stands for all of them."""
    x, updates, index, *_ = op.operands
    first = first_alike(op)
    rows = ops.reshaped(updates, (index.type.size, *updates.shape[index.rank :]))
    rows = ops.cast(rows, accumulator(x.dtype))
    totals = ops.scatter(
        ops.splat(neutral("add", x.dtype), rows.type), rows, first, axes=(0,), combine="add"
    )
    totals = ops.reshaped(ops.cast(totals, dtypes.widened(x.dtype)), updates.shape)
    is_first = ops.reshaped(ops.eq(first, ordinals(first)), index.shape)
    return [totals, ops.select(is_first, ops.cast(index, dtypes.i64), -1)]


def _into_copies(op: Op) -> Value | None:
    """No type is wider than float64, so each run of updates gets a table of its own."""
    x, updates, *indices = op.operands
    count, positions = indices[0].type.size, _positions(op)
    if not isinstance(positions, int):
        return None
    if dims.at_least(run := max(128, 1 << (8 * positions - 1).bit_length()), count):
        return None
    # The copies lie end to end along an indexed axis, since one more index would slow XLA down.
    axis, copies = op.attrs["axes"][0], count // run + 1
    first, *others = (ops.cast(index, dtypes.i64) for index in indices)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    first = ops.select(ops.in_range([first], (size,)), ordinals(first) / run * size + first, -1)
    tables = ops.splat(neutral("add", x.dtype), x.type.with_shape((*before, copies * size, *after)))
    tables = ops.scatter(tables, updates, first, *others, **op.attrs)
    tables = ops.reshaped(tables, (*before, copies, size, *after))
    return x + ops.fold([tables], [neutral("add", x.dtype)], lambda a, b: [a + b], [axis])[0]


@long_sums.rule(ops.conv)
def convolve_channels_in_blocks(op: Op) -> Replacement:
    """A kernel's gradient sums over every position of the batch, which stands as channels."""
    x, kernel = op.operands
    *taps, inputs, outputs = kernel.shape
    if not (x.type.is_static and kernel.type.is_static) or 0 in x.shape + kernel.shape:
        return None
    window, inputs, groups = int(dims.product(taps)), int(inputs), op.attrs["groups"]
    if window * inputs <= _LONG_WINDOW or inputs == 1:
        return None
    block = max(n for n in range(1, max(_WINDOW_BLOCK // window, 1) + 1) if inputs % n == 0)
    count, wide = inputs // block, dtypes.widened(x.dtype)
    xs = ops.moved(ops.reshaped(x, (*x.shape[:-1], groups, count, block)), x.rank, 0)
    kernels = ops.moved(ops.reshaped(kernel, (*taps, count, block, outputs)), len(taps), 0)

    def add_block(total: Value, part: Value, weights: Value) -> list[Value]:
        part = ops.reshaped(part, (*x.shape[:-1], groups * block))
        found = ops.conv(ops.cast(part, wide), ops.cast(weights, wide), **op.attrs)
        return [total + ops.cast(found, total.dtype)]

    start = ops.splat(0, op.result.type.with_dtype(dtypes.f64))
    (total,) = ops.build_scan(add_block, [start], [xs, kernels], count)
    return ops.cast(ops.cast(total, wide), x.dtype)
