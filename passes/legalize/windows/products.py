"""Windows times a vector of taps, which is a correlation, as products of small matrices."""

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.reduction import accumulator
from edgewise.passes import tiles
from edgewise.passes.rewriter import Replacement, RuleSet

FEWEST_TAPS = 16
FEWEST_TERMS = 2**18
"""Below either, a branch and a loop cost more than they save."""
_BLOCK = 64
_BLOCKS_IN_TURN = 32
"""More partial results than this are added in float64."""

window_products = RuleSet(repeat=False)


def _by_toeplitz_blocks(x: Value, taps: Value) -> Value:
    """Correlates along the last axis, which is cut into blocks.

    A block of results is the sum of the blocks of x from there on, each times a band of the taps.
    """
    *others, length = x.type.static_shape
    (width,), axis = taps.type.static_shape, x.rank - 1
    count = length - width + 1
    blocks, bands = -(-count // _BLOCK), -(-(width - 1) // _BLOCK) + 1
    zero = ops.splat(0, x.type.with_shape(()))
    x = ops.pad(x, zero, start=(0,) * x.rank, shape=(*others, (blocks + bands - 1) * _BLOCK))
    x = ops.reshape(x, shape=(*others, blocks + bands - 1, _BLOCK))
    taps = ops.pad(taps, zero, start=(_BLOCK,), shape=((bands + 1) * _BLOCK,))

    def add_band(total: Value, band: Value) -> list[Value]:
        row, column = (ops.iota(axis=a, shape=(_BLOCK, _BLOCK), dtype=dtypes.i64) for a in (0, 1))
        lags = row - column + ops.spread((band + 1) * _BLOCK, row.shape)
        samples = ops.moved(ops.gather(x, tiles.rows(band, blocks), axes=(axis,)), 0, axis)
        terms = ops.dot(samples, ops.gather(taps, lags, axes=(0,)), left=(axis + 1,), right=(0,))
        return [total + ops.cast(terms, total.dtype)]

    wide = x.dtype if bands <= _BLOCKS_IN_TURN else accumulator(x.dtype)
    start = ops.splat(0, x.type.with_shape((*others, blocks, _BLOCK)).with_dtype(wide))
    (total,) = ops.build_scan(add_band, [start], [tiles.starts(bands, 1)], bands)
    total = ops.reshape(ops.cast(total, x.dtype), shape=(*others, blocks * _BLOCK))
    return ops.slice_axis(total, axis, 0, count)


@window_products.rule(ops.dot)
def correlate_in_blocks(op: Op) -> Replacement:
    """The blocks hold zeros, which would spread an infinity or a NaN: those take the plain way."""
    side = int(op.operands[0].rank == 1)
    windows, taps = op.operands[side], op.operands[1 - side]
    view, summed = windows.made_by(ops.windows), op.attrs["right" if side else "left"]
    if not view or taps.rank != 1 or not windows.type.is_static:
        return None
    (x,), axis, last = view.operands, view.attrs["axis"], windows.rank - 1
    if summed not in ((axis,), (last,)) or windows.type.size < FEWEST_TERMS:
        return None
    if min(windows.shape[axis], windows.shape[last]) < FEWEST_TAPS:
        return None
    x, taps = (ops.cast(y, dtypes.widened(y.dtype)) for y in (x, taps))

    def in_blocks() -> list[Value]:
        """Element j of window i is element i of window j, so either axis may be the one summed."""
        found = _by_toeplitz_blocks(ops.moved(x, axis, last - 1), taps)
        found = ops.moved(found, last - 1, axis) if summed == (last,) else found
        return [ops.cast(found, op.result.dtype)]

    if x.dtype not in dtypes.INEXACT:
        return in_blocks()
    is_finite = ops.all_(ops.abs_(x) < np.inf) & ops.all_(ops.abs_(taps) < np.inf)
    return ops.build_cond(is_finite, in_blocks, lambda: ops.dot.many(*op.operands, **op.attrs))
