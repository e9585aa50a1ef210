"""Passes arrays to a function that the pass `plain-types` has changed, and reads its results."""

from collections.abc import Iterable, Sequence

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.dtypes import DType
from edgewise.runtime.executable import Buffer


def encode(buffers: Sequence[Buffer]) -> list[np.ndarray]:
    parts = []
    for x in map(np.asarray, buffers):
        if x.dtype in dtypes.COMPLEX:
            parts += [x.real, x.imag]
        else:
            is_plain = x.dtype in (dtypes.f32, dtypes.f64)
            parts.append(x if is_plain else x.view(dtypes.signed_like(x.dtype)))
    return [np.asarray(part, order="C") for part in parts]


def decode(arrays: Iterable[np.ndarray], wanted: Sequence[DType]) -> list[np.ndarray]:
    parts = iter(arrays)
    return [
        ops.complex_.reference_rule(next(parts), next(parts))
        if dtype in dtypes.COMPLEX
        else next(parts).view(dtype)
        for dtype in wanted
    ]
