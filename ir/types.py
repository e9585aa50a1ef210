"""The type of every value: a shape and an element type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.ir import dims, dtypes
from edgewise.ir.dims import Dim, Shape
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import DTypeError, ShapeError

MAX_RANK = 32


class TensorType(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return dims.product(self.shape)

    @property
    def is_static(self) -> bool:
        return all(isinstance(dim, int) for dim in self.shape)

    @property
    def static_shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.shape))

    @property
    def nbytes(self) -> int:
        return int(self.size) * self.dtype.itemsize

    def with_shape(self, shape: Sequence[Dim]) -> TensorType:
        return TensorType(tuple(shape), self.dtype)

    def with_dtype(self, dtype: DType) -> TensorType:
        return TensorType(self.shape, dtype)

    def __str__(self) -> str:
        return f"{dtypes.SHORT_NAMES[self.dtype]}[{','.join(map(str, self.shape))}]"


SIZE = TensorType((), dtypes.i64)
"""Of a size, as a number."""


def substitute(value: Any, sizes: Mapping[str, Dim]) -> Any:
    """Puts sizes in for the names in a type or an attribute."""
    if isinstance(value, TensorType):
        return value.with_shape(substitute(value.shape, sizes))
    if isinstance(value, tuple):
        return tuple(substitute(item, sizes) for item in value)
    return dims.substitute(value, sizes) if isinstance(value, dims.Symbolic) else value


def bind_sizes(
    names: Sequence[str], expected: Sequence[TensorType], given: Sequence[TensorType]
) -> dict[str, Any]:
    """The size that arguments give to each name. Refuses arguments that do not fit."""
    sizes: dict[str, Dim] = {}
    for want, got in zip(expected, given, strict=True):
        for dim, size in zip(want.shape, got.shape, strict=False):
            if name := dims.name_of(dim):
                sizes.setdefault(name, size)
    for name, want, got in zip(names, expected, given, strict=True):
        if want.dtype != got.dtype:
            raise DTypeError(
                f"argument {name} must be {want}, but is {got}",
                f"convert it with .astype('{want.dtype.name}')",
            )
        if substitute(want, sizes) != got:
            used = set().union(*map(dims.names_in, want.shape)) if want.rank == got.rank else set()
            known = ", ".join(f"{n} = {sizes[n]}" for n in sorted(used & sizes.keys()))
            raise ShapeError(
                f"argument {name} must be {want}{known and f' with {known}'}, but is {got}",
                "pass an array of that shape, or trace again with a Spec that names the dimension",
            )
    return sizes
