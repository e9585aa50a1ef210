"""Recognizes `x[window] = y`, which the IR spells as a select between a pad of y and x."""

import numpy as np

from edgewise.ir import ops
from edgewise.ir.core import Op


def overlaid(op: Op) -> Op | None:
    """The pad of y, if the op is such a select. Needs known sizes."""
    if op.kind is not ops.select or not (pad := op.operands[1].made_by(ops.pad)):
        return None
    covered, shape = op.operands[0], pad.operands[0].type.static_shape
    if mask := covered.made_by(ops.pad):
        inside, outside = map(ops.splat_value, mask.operands)
        is_alike = mask.attrs == pad.attrs and mask.operands[0].shape == shape
        return pad if is_alike and inside and outside is not None and not outside else None
    if (folded := ops.constant_value(covered)) is None or not folded.ndim:
        return None
    window = ops.pad.reference_rule(np.ones(shape, bool), np.False_, **pad.attrs)
    return pad if np.array_equal(folded, window) else None
