"""clip and the rectifiers. Their gradients are selections, so a closed gate stops NaN."""

from typing import Any

import numpy as np

from edgewise.ir.core import Op, Value
from edgewise.ir.dtypes import FLOAT, INTEGER, ORDERED
from edgewise.ir.ops.elementwise import elementwise, is_nan, maximum, minimum, select


def _clip(x: Any, low: Any, high: Any) -> Any:
    return minimum.reference_rule(maximum.reference_rule(x, low), high)


clip = elementwise("clip", "minimum(maximum(x, low), high).", 3, ORDERED, _clip)
clip.expansion(lambda x, low, high: minimum(maximum(x, low), high))


@clip.derivative
def _(op: Op, i: int, g: Value) -> Value:
    x, low, high = op.operands
    if i == 0:
        return select((low <= x) & (x <= high), g, 0)
    if i == 1:
        return select((x < low) & (low <= high), g, 0)
    return select(((x > high) | (low > high)) & ~is_nan(op.result), g, 0)


relu = elementwise(
    "relu",
    "maximum(x, +0).",
    1,
    INTEGER | FLOAT,
    lambda x: maximum.reference_rule(x, np.zeros((), x.dtype)),
    lambda g, y, x: select(x > 0, g, 0),
)
relu.expansion(lambda x: maximum(x, 0))

relu6 = elementwise(
    "relu6",
    "clip(x, +0, 6).",
    1,
    INTEGER | FLOAT,
    lambda x: _clip(x, *np.array([0, 6], x.dtype)),
    lambda g, y, x: select((x > 0) & (x < 6), g, 0),
)
relu6.expansion(lambda x: minimum(maximum(x, 0), 6))
