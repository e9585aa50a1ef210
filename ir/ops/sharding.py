"""Work that each device of a mesh does on its own part of an array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewise.ir.core import Function
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import (
    Axes,
    check_plain_axes,
    check_same_types,
    pick,
    replaced,
    within_limits,
)
from edgewise.ir.record import define
from edgewise.ir.types import TensorType


@define("per_shard")
def per_shard(
    first: TensorType, *others: TensorType, mesh: Axes, over: Axes, axes: Axes, body: Function
) -> list[TensorType]:
    """Splits the operands into shards, runs `body` on each, and joins the results likewise.

    `mesh` has the size of each mesh axis. Mesh axis `over[i]` shards axis `axes[i]`, in that order.
    """
    is_mesh = min(mesh, default=0) > 0 and len(set(over) & set(range(len(mesh)))) == len(over)
    if not is_mesh or len(over) != len(axes) or body.has_effect:
        raise ShapeError(
            f"per_shard cannot shard axes {list(axes)} over axes {list(over)} of mesh {list(mesh)}",
            "pair each axis with a mesh axis of its own, and keep checks out of the body",
        )

    def joined(part: TensorType) -> TensorType:
        for axis, count in zip(axes, pick(mesh, over), strict=True):
            check_plain_axes("per_shard", part, (axis,))
            part = part.with_shape(replaced(part.shape, axis, part.shape[axis] * count))
        return part.with_shape(within_limits("per_shard", part.shape))

    check_same_types("per_shard's body", list(map(joined, body.param_types)), (first, *others))
    return list(map(joined, body.result_types))


@per_shard.reference
def _(*arrays: np.ndarray, mesh: Axes, over: Axes, axes: Axes, body: Any) -> Any:
    def run(arrays: Sequence[np.ndarray], level: int) -> list[np.ndarray]:
        if level == len(axes):
            return body(*arrays)
        parts = zip(*(np.split(x, mesh[over[level]], axes[level]) for x in arrays), strict=True)
        results = zip(*(run(part, level + 1) for part in parts), strict=True)
        return [np.concatenate(pieces, axes[level]) for pieces in results]

    return run(arrays, 0)
