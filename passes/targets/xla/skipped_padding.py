"""XLA's CPU backend may skip a convolution's zeros, though 0 times infinity is NaN (0.10 to 0.12).

It multiplies them in the usual case, which so pays nothing: float32 pictures or signals without
gaps, no smaller than the kernel, and with more than two terms to each sum.
"""

import math
import operator

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.passes.rewriter import Replacement, RuleSet

skipped_padding = RuleSet(repeat=False)


@skipped_padding.rule(ops.conv)
def multiply_padding(op: Op) -> Replacement:
    """A tap reads a zero if it lies outside along any one axis, so each axis has its own mask."""
    (x, kernel), y = op.operands, op.result
    fits = all(map(operator.le, kernel.shape, x.shape[1:-1]))
    is_usual = fits and y.dtype == dtypes.f32 and y.rank <= 4 and max(op.attrs["spacing"]) == 1
    if is_usual and math.prod(kernel.type.static_shape[:-1]) > 2:
        return None
    padded = {a: inside for a in range(y.rank - 2) if not (inside := _inside(op, a)).all()}
    if not padded:
        return None
    is_finite = ops.all_(ops.abs_(kernel) < np.inf, [kernel.rank - 2])
    y = ops.conv(*op.operands, **op.attrs)
    for a, inside in padded.items():
        taps = ops.all_(is_finite, {*range(y.rank - 2)} - {a})
        y = ops.select(
            ops.spread(_unspoiled(inside, taps), y.shape, [a + 1, y.rank - 1]), y, np.nan
        )
    return y


def _inside(op: Op, a: int) -> np.ndarray:
    """Whether [position, tap] reads an element, along inner axis a."""
    (x, kernel), attrs = op.operands, op.attrs
    position, tap = np.ogrid[: op.result.shape[a + 1], : kernel.shape[a]]
    place = position * attrs["stride"][a] + tap * attrs["dilation"][a] - attrs["padding"][a]
    index, between = np.divmod(place, attrs["spacing"][a])
    return np.asarray((between == 0) & (index >= 0) & (index < x.shape[a + 1]))


def _unspoiled(inside: np.ndarray, is_finite: Value) -> Value:
    """[position, channel], from [position, tap] and [tap, channel]."""
    shape = (*inside.shape, is_finite.shape[1])
    reads = ops.constant(value=inside, shape=inside.shape, dtype=dtypes.bool_)
    return ops.all_(ops.spread(reads, shape, [0, 1]) | ops.spread(is_finite, shape, [1, 2]), [1])
