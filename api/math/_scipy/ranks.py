"""SciPy's rankdata."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise.frontend.core.array import ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import along_or_flat, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import positions, require
from edgewise.frontend.numpy.elementwise.floats import bits_of
from edgewise.frontend.numpy.ordering import steps_from_zero
from edgewise.ir import dtypes, ops
from edgewise.ir.imports import if_imported


def _sorted_ranks(ordered: Any, method: str) -> Any:
    """Those of sorted rows."""
    count = ordered.shape[-1]
    places: Any = np.broadcast_to(positions(count) + 1, ordered.shape)
    if method == "ordinal":
        return places
    if ordered.dtype in dtypes.FLOAT:  # As integers, subnormal numbers differ too.
        ordered = Tracer(steps_from_zero(bits_of(value(ordered))))
    starts = (places == 1) | (ordered != np.roll(ordered, 1, -1))
    if method == "dense":
        return np.cumsum(starts, -1)
    lowest = np.maximum.accumulate(np.where(starts, places, 1), -1)
    ends = np.where(np.roll(starts, -1, -1), places, count)
    highest = np.minimum.accumulate(ends[..., ::-1], -1)[..., ::-1]
    return {"min": lowest, "max": highest, "average": (lowest + highest) / 2}[method]


@traceable
def rankdata(
    a: ArrayLike, method: str = "average", *, axis: int | None = None, nan_policy: str = "propagate"
) -> Any:
    v, axis = along_or_flat(a, axis)
    # SciPy checks the options, and tells the result's type, which differs among its versions.
    sample = np.zeros(1, v.dtype)
    dtype = if_imported("scipy.stats").rankdata(sample, method, nan_policy=nan_policy).dtype
    x: Any = Tracer(ops.moved(ops.stop_gradient(v), axis, v.rank - 1))
    order = np.argsort(x, -1)
    ranks = _sorted_ranks(np.take_along_axis(x, order, -1), method)
    ranks = np.take_along_axis(ranks, np.argsort(order, -1), -1).astype(dtype)
    if x.dtype in dtypes.FLOAT:
        is_nan = np.isnan(x)
        if nan_policy == "raise":
            require(~is_nan, "ValueError", "rankdata's input has NaN", 'try nan_policy="omit"')
        elif dtype in dtypes.INTEGER:
            message = f'rankdata gives integers for method="{method}", and so cannot rank NaN'
            require(~is_nan, "NumericsError", message, 'replace NaN first, or use "average"')
        else:
            is_lost = is_nan if nan_policy == "omit" else is_nan.any(-1, keepdims=True)
            ranks = np.where(is_lost, np.nan, ranks)
    return np.moveaxis(ranks, -1, axis)
