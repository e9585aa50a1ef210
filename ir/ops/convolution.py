"""Convolution. Both of its derivatives are convolutions again, so there is one op."""

import math
from typing import Any

import numpy as np

from edgewise.ir import dims, dtypes
from edgewise.ir.constraints import require_equal
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.dims import Shape
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.layout import reshaped, reverse, transposed
from edgewise.ir.ops.rules import Axes, check_dtype, check_same_dtype, check_shape
from edgewise.ir.record import define
from edgewise.ir.types import TensorType


# Its work and scratch memory are not bounded by the sizes of its arrays, so it is not folded.
@define("conv", Trait.OPAQUE | Trait.PRODUCT)
def conv(
    x: TensorType,
    kernel: TensorType,
    *,
    stride: Axes,
    dilation: Axes,
    spacing: Axes,
    padding: Shape,
    groups: int = 1,
    shape: Shape,
) -> TensorType:
    """Slides kernel[taps..., in / groups, out] over x[batch, positions..., in], without a flip.

    Along each axis, x's elements lie `spacing` apart from `padding` on, with zeros all around.
    Tap k of result i reads that line at `i * stride + k * dilation`, for as many i as the result
    has. Each group of output channels reads its own group of input channels. Half precision
    accumulates in float32.
    """
    check_dtype("conv", x, dtypes.FLOAT)
    check_same_dtype("conv", x, kernel)
    check_shape("conv", shape)
    result = x.with_shape(shape)
    counts = {kernel.rank - 2, result.rank - 2, *map(len, (stride, dilation, spacing, padding))}
    if x.rank < 3 or counts != {x.rank - 2} or min(*stride, *dilation, *spacing, groups) < 1:
        raise ShapeError(
            f"conv cannot slide {kernel} over {x} with these attributes",
            "give a padding and a positive stride, dilation and spacing for each inner axis",
        )

    def complaint() -> ShapeError:
        return ShapeError(
            f"conv with groups = {groups} cannot make {result} from {x} and the kernel {kernel}",
            "[batch, ..., in] and [..., in / groups, out] give [batch, ..., out]",
        )

    require_equal(x.shape[-1], kernel.shape[-2] * groups, complaint)
    require_equal(kernel.shape[-1] % groups, 0, complaint)
    require_equal(shape[0], x.shape[0], complaint)
    require_equal(shape[-1], kernel.shape[-1], complaint)
    return result


@conv.reference
def _(
    x: np.ndarray,
    kernel: np.ndarray,
    *,
    stride: Axes,
    dilation: Axes,
    spacing: Axes,
    padding: tuple[int, ...],
    groups: int,
    shape: tuple[int, ...],
) -> Any:
    *taps, inputs, outputs = kernel.shape
    count = math.prod(shape[:-1])
    total = np.zeros((count, groups, outputs // groups))
    line = x.astype(np.float64).reshape(*x.shape[:-1], groups, inputs)
    line = np.pad(line, [(0, 0), *[(0, 1)] * len(taps), (0, 0), (0, 0)])  # Index -1 reads a zero.
    for tap in np.ndindex(*taps):
        seen = line
        for a, k in enumerate(tap):
            place = np.arange(shape[a + 1]) * stride[a] + k * dilation[a] - padding[a]
            index, between = np.divmod(place, spacing[a])
            is_element = (between == 0) & (index >= 0) & (index < x.shape[a + 1])
            seen = seen.take(np.where(is_element, index, -1), a + 1)
        weights = kernel[tap].astype(np.float64).reshape(inputs, groups, outputs // groups)
        for group in range(groups):  # Not np.dot, which skips a lone weight of 0, and so drops NaN.
            total[:, group] += seen[..., group, :].reshape(count, inputs) @ weights[:, group]
    return total.reshape(shape).astype(x.dtype)


def swap_channels(x: Value, axis: int, groups: int) -> Value:
    """Exchanges an axis with the last one, group by group: [a, groups * b] to [b, groups * a]."""
    last, mine, theirs = x.rank - 1, x.shape[axis], dims.floor_divide(x.shape[-1], groups)
    if groups == 1:
        return transposed(x, [{axis: last, last: axis}.get(a, a) for a in range(x.rank)])
    x = reshaped(x, [*x.shape[:-1], groups, theirs])
    x = transposed(x, [{axis: last + 1, last + 1: axis}.get(a, a) for a in range(x.rank)])
    return reshaped(x, [*x.shape[:-2], groups * mine])


def conv_transposed(
    y: Value,
    kernel: Value,
    *,
    stride: Axes,
    dilation: Axes,
    spacing: Axes,
    padding: Shape,
    groups: int,
    shape: Shape,
) -> Value:
    """The transpose of the linear map `conv(x, kernel, ...)`, for an x of this shape."""
    inner = tuple(range(len(stride)))
    return conv(
        y,
        swap_channels(reverse(kernel, axes=inner), len(inner), groups),
        stride=spacing,
        dilation=dilation,
        spacing=stride,
        padding=tuple((kernel.shape[a] - 1) * dilation[a] - padding[a] for a in inner),
        groups=groups,
        shape=shape,
    )


@conv.derivative
def _(op: Op, i: int, g: Value) -> Value:
    x, kernel = op.operands
    if i == 0:
        return conv_transposed(g, kernel, **{**op.attrs, "shape": x.shape})
    # The cotangent slides over x, and the sum runs over the batch, which so stands as channels.
    *taps, inputs, outputs = kernel.shape
    batch_inward = [*range(1, x.rank - 1), 0, x.rank - 1]
    changed = {
        "stride": op.attrs["dilation"],
        "dilation": op.attrs["stride"],
        "shape": (inputs, *taps, outputs),
    }
    x = swap_channels(x, 0, op.attrs["groups"])
    return transposed(conv(x, transposed(g, batch_inward), **{**op.attrs, **changed}), batch_inward)
