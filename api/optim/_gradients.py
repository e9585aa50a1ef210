"""A step's gradients: checked against their parameters, tested for finiteness, and clipped."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.indexing.bounds import from_front
from edgewise.frontend.numpy.scaling import largest_part
from edgewise.frontend.numpy.training.norm_clipping import clip_by_norm, global_limiter
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices, as_rows, sum_repeated
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_dtype
from edgewise.ir.types import TensorType

CLIPS = ("clipvalue", "clipnorm", "global_clipnorm")


class Gradient(NamedTuple):
    values: Value
    rows: Value | None = None
    """For a sparse one, the row of each value."""
    targets: Value | None = None
    """The same, with -1 for a repeat, which a scatter drops."""
    mask: Value | None = None
    """For a mean of sparse ones, the elements that any of them named."""


def scalar_like(number: Value, x: Value) -> Value:
    return ops.spread(ops.cast(number, x.dtype), x.shape)


def check_shape(what: str, given: TensorType, name: str, var: Value, start: int = 0) -> None:
    require_same_shape(
        given.shape[start:],
        var.shape[start:],
        lambda: ShapeError(
            f"{what} is {given}, but {name} is {var.type}",
            "gradients, moments and constrained values have their parameter's shape",
        ),
    )


def as_gradient(given: Any, name: str, var: Value) -> Gradient:
    """Repeated rows are summed."""
    what = f"the gradient of {name}"
    is_sparse = isinstance(given, IndexedSlices)
    values, indices = as_rows(given, what) if is_sparse else (value(given), None)
    check_dtype(what, values.type, dtypes.FLOAT)
    if indices is None:
        check_shape(what, values.type, name, var)
        return Gradient(values)
    if var.rank == 0:
        raise ShapeError(f"{name} is {var.type}, which has no rows", "give it a dense gradient")
    check_shape(what, values.type, name, var, start=1)
    sums, rows, is_new = sum_repeated(values, from_front(indices, var.shape[0], 0, check=True))
    return Gradient(sums, rows, ops.select(is_new, rows, -1))


def unscaled(x: Value, scale: Value | None) -> Value:
    """In float32 or wider, and without the loss scale."""
    x = ops.cast(x, dtypes.widened(x.dtype))
    return x if scale is None else x * scalar_like(1 / scale, x)


def all_finite(gradients: Iterable[Gradient], scale: Value | None) -> Value:
    """Each is read as it is, so that no wider or unscaled copy has to be stored for the update."""
    sizes = (largest_part(g.values, tuple(range(g.values.rank))) for g in gradients)
    flags = (unscaled(ops.reshaped(size, ()), scale) < np.inf for size in sizes)
    return functools.reduce(ops.and_, flags)


def clipped(numbers: Mapping[str, Value], arrays: list[Value], scale: Value | None) -> list[Value]:
    """The true gradients within the limits. A norm's limit is scaled, rather than its arrays."""

    def scaled(name: str) -> Value:
        return numbers[name] if scale is None else numbers[name] * scale

    arrays = [ops.cast(x, dtypes.widened(x.dtype)) for x in arrays]
    if "clipnorm" in numbers:
        arrays = [value(clip_by_norm(Tracer(x), Tracer(scaled("clipnorm")))) for x in arrays]
    if "global_clipnorm" in numbers:
        arrays = list(map(global_limiter(arrays, scaled("global_clipnorm"))[0], arrays))
    arrays = [unscaled(x, scale) for x in arrays]
    if (limit := numbers.get("clipvalue")) is not None:
        arrays = [ops.clip(x, scalar_like(-limit, x), scalar_like(limit, x)) for x in arrays]
    return arrays
