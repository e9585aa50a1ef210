"""Where a sliding window stands: the geometry that convolution and pooling share."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from edgewise.frontend.core.operands import as_items, caller
from edgewise.ir import dims
from edgewise.ir.constraints import require_at_least
from edgewise.ir.dims import Dim, Shape
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.rules import Axes, check_choice
from edgewise.ir.types import TensorType
from edgewise.nn._parameters import count

Sizes: TypeAlias = int | tuple[int, ...]
Padding: TypeAlias = str | int | tuple[int | tuple[int, int], ...]

LAYOUT = "batch, positions, ..., channels"


class Placement(NamedTuple):
    before: Shape
    """How much padding comes before each axis."""
    counts: Shape
    """How many places the window takes along each axis."""


def _for_each(given: Any, name: str, rank: int) -> list[Any]:
    items = list(given) if isinstance(given, list | tuple) else [given] * rank
    if len(items) != rank:
        raise ShapeError(
            f"{caller()} needs {name} for {rank} axes, but has {given}",
            "give one number, or one entry for each axis between batch and channels",
        )
    return items


def per_axis(given: Sizes, name: str, rank: int, least: int = 1) -> Axes:
    return tuple(count(item, name, least) for item in _for_each(given, name, rank))


def extents(taps: Shape, dilation: Axes) -> Shape:
    for size in taps:
        require_at_least(size, 1, lambda: ShapeError(f"{caller()} has no taps", "use 1 or more"))
    return tuple((size - 1) * step + 1 for size, step in zip(taps, dilation, strict=True))


def padding_pairs(padding: Padding, overlaps: Shape) -> list[tuple[Dim, Dim]]:
    """The padding around each axis. `overlaps` is how much "same" and "causal" put in all."""
    if isinstance(padding, str):
        check_choice(caller(), "padding", padding, ["valid", "same", "causal"])
        if padding == "same":
            return [(total // 2, total - total // 2) for total in overlaps]
        return [(total if padding == "causal" else 0, 0) for total in overlaps]
    pairs: list[tuple[Dim, Dim]] = []
    for item in _for_each(padding, "padding", len(overlaps)):
        sides = [count(side, "padding", least=0) for side in as_items(item)]
        if len(sides) not in (1, 2):
            raise ShapeError(f"{caller()} cannot pad by {item}", "give n or (before, after)")
        pairs.append((sides[0], sides[-1]))
    return pairs


def place(x: TensorType, window: Shape, stride: Axes, padding: Padding) -> Placement:
    def complaint() -> ShapeError:
        return ShapeError(
            f"{caller()} cannot fit a window of ({', '.join(map(str, window))}) in {x} "
            f"with padding {padding!r}",
            "the axes are [batch, positions..., channels]; pad more, or use a smaller window",
        )

    axes = list(zip(x.shape[1:-1], window, stride, strict=True))
    overlaps = tuple(
        dims.maximum(extent - 1 - (size - 1) % step, 0) if padding == "same" else extent - 1
        for size, extent, step in axes
    )
    pairs, counts = padding_pairs(padding, overlaps), []
    for (size, extent, step), (before, after) in zip(axes, pairs, strict=True):
        if padding in ("same", "causal"):
            counts.append((size + step - 1) // step)
        else:
            require_at_least(before + size + after, extent, complaint)
            counts.append((before + size + after - extent) // step + 1)
    return Placement(tuple(before for before, _ in pairs), tuple(counts))
