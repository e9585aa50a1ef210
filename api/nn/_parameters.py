"""What the layers share: checking their input, and reading and making their parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from edgewise import random
from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.operands import as_int, caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import dtypes
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.dims import Dim
from edgewise.ir.errors import DTypeError, ShapeError, TraceError
from edgewise.ir.ops.rules import check_dtype

Params: TypeAlias = Mapping[str, Any]


def floats(x: ArrayLike, layout: str = "...") -> Array:
    """x as a float array with the axes that `layout` lists. "..." stands for any number."""
    v, axes = value(x), layout.split(", ")
    check_dtype(caller(), v.type, dtypes.FLOAT)
    if v.rank < len(axes) - 1 if "..." in axes else v.rank != len(axes):
        raise ShapeError(f"{caller()} cannot take {v.type}", f"give it the axes [{layout}]")
    return Tracer(v)


def widened(x: Array) -> Array:
    return x.astype(dtypes.widened(x.dtype))


def shaped(x: ArrayLike, name: str, *shape: Dim | None) -> Array:
    """x, which must have this shape. None stands for any size."""
    v = value(x)

    def complaint() -> ShapeError:
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        return ShapeError(
            f"{caller()} needs {name} of shape [{wanted}] for this input, but has {v.type}",
            "channels come last in the input, and outputs come last in a weight",
        )

    if v.rank != len(shape):
        raise complaint()
    sizes = zip(v.shape, shape, strict=True)
    require_same_shape(v.shape, tuple(a if b is None else b for a, b in sizes), complaint)
    return Tracer(v)


def entries(params: Params, *names: str, optional: Sequence[str] = ()) -> list[Any]:
    """The named entries, then the optional ones or None. Others are refused, as typing errors."""
    known = (*names, *optional)
    given = [k for k in params if params[k] is not None] if isinstance(params, Mapping) else None
    if given is None or not set(names) <= set(given) <= set(known):
        wanted = ", ".join([*map(repr, names), *(f"optionally {name!r}" for name in optional)])
        found = "no dict" if given is None else f"the entries {given}"
        raise TraceError(
            f"{caller()} needs a dict of {wanted}, but has {found}",
            "pass first what the layer's init function returned",
        )
    return [params.get(name) for name in known]


def plus_bias(y: Array, bias: ArrayLike, name: str = "bias") -> Array:
    return y if bias is None else y + shaped(bias, name, y.shape[-1])


def count(number: Any, name: str, least: int = 1) -> int:
    if (checked := as_int(number, name)) < least:
        raise ShapeError(f"{caller()} is given {name} = {number}", f"use {least} or more")
    return checked


def flag(given: Any, name: str) -> bool:
    if not isinstance(given, bool):
        raise DTypeError(f"{caller()} needs True or False for {name}", "pass a Python bool")
    return given


def drawn(key: ArrayLike, fan_in: int, dtype: Any, **shapes: Sequence[int] | None) -> Params:
    """An array for each shape, uniform within 1 / sqrt(fan_in) of 0."""
    bound = fan_in**-0.5
    return {
        name: random.uniform(random.fold_in(key, i), shape, dtype, low=-bound, high=bound)
        for i, (name, shape) in enumerate(shapes.items())
        if shape is not None
    }
