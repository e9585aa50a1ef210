"""`Spec`: the type of an argument, without its data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgewise.ir import dims, dtypes
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import check_shape
from edgewise.ir.types import TensorType


@dataclass(frozen=True, init=False)
class Spec:
    """A shape and an element type. A dimension is an int, a name, or None for a name of its own."""

    shape: tuple[int | str | None, ...]
    dtype: np.dtype[Any]

    def __init__(self, shape: Iterable[int | str | None] | int | str, dtype: Any) -> None:
        sizes = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else [shape]
        object.__setattr__(self, "shape", tuple(map(_dimension, sizes)))
        object.__setattr__(self, "dtype", dtypes.as_dtype(dtype))
        check_shape("Spec", tuple(size if isinstance(size, int) else 1 for size in self.shape))

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype.name!r})"


def _dimension(size: Any) -> int | str | None:
    if size is None or (isinstance(size, str) and re.fullmatch(r"[^\W\d]\w*", size)):
        return size
    if isinstance(size, int | np.integer) and not isinstance(size, bool) and size >= 0:
        return int(size)
    raise ShapeError(
        f"{size!r} is not a dimension", 'use an int from 0, a name like "batch", or None'
    )


def types_of(specs: Sequence[Spec], names: Sequence[str]) -> list[TensorType]:
    """The IR's types. A None is named after its argument and axis, as in x_0."""
    taken = {size for spec in specs for size in spec.shape}

    def dimension(size: int | str | None, argument: str, axis: int) -> dims.Dim:
        if size is None:
            size = re.sub(r"\W", "_", f"{argument}_{axis}")
            while size in taken:
                size += "_"
            taken.add(size)
        return dims.named(size) if isinstance(size, str) else size

    return [
        TensorType(tuple(dimension(size, name, a) for a, size in enumerate(spec.shape)), spec.dtype)
        for spec, name in zip(specs, names, strict=True)
    ]


Spec.__module__ = "edgewise"  # For pickles.
