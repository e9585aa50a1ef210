"""Convolution layers, on [batch, positions..., channels]."""

from __future__ import annotations

import math
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import as_items, caller, common_dtype, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import ops
from edgewise.ir.constraints import require_at_least, require_equal
from edgewise.ir.core import Value
from edgewise.ir.errors import ShapeError
from edgewise.nn._parameters import Params, count, drawn, entries, floats, plus_bias, shaped
from edgewise.nn._windows import LAYOUT, Padding, Sizes, extents, padding_pairs, per_axis, place


@traceable
def init_conv(
    key: ArrayLike,
    inputs: int,
    outputs: int,
    window: Sizes,
    *,
    groups: int = 1,
    bias: bool = True,
    dtype: Any = "float32",
) -> Params:
    """`weight` [window..., inputs / groups, outputs] and `bias` [outputs].

    `window` has a size for each axis, so 3 is 1-D and (3, 3) is 2-D.
    The parameters serve `conv_transpose` too.
    """
    inputs, outputs = count(inputs, "inputs"), count(outputs, "outputs")
    if inputs % count(groups, "groups") or outputs % groups:
        raise ShapeError(
            f"init_conv cannot make {groups} groups of {inputs} inputs and {outputs} outputs",
            "groups must divide both",
        )
    read = (*(count(size, "window") for size in as_items(window)), inputs // groups)
    shapes = {"weight": (*read, outputs), "bias": (outputs,) if bias else None}
    return drawn(key, math.prod(read), dtype, **shapes)


def _operands(params: Params, x: ArrayLike, groups: int) -> tuple[Value, Value, Any]:
    weight, bias = entries(params, "weight", optional=["bias"])
    x = floats(x, LAYOUT)
    weight = shaped(weight, "weight", *[None] * x.ndim)

    def complaint() -> ShapeError:
        return ShapeError(
            f"{caller()} with groups = {groups} cannot slide the weight {value(weight).type} "
            f"over {value(x).type}",
            "x is [batch, positions..., inputs], the weight is [window..., inputs / groups, "
            "outputs], and groups divides outputs",
        )

    require_equal(weight.shape[-2] * groups, x.shape[-1], complaint)
    require_equal(weight.shape[-1] % groups, 0, complaint)
    dtype = common_dtype([Tracer(value(x)), Tracer(value(weight))])
    return value(x, dtype), value(weight, dtype), bias


@traceable
def conv(
    params: Params,
    x: ArrayLike,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """Slides `weight` over x, without flipping it, and adds `bias`.

    `padding` is a number of zeros, or for each axis a number or a pair. "valid" is none. "same"
    and "causal" give ceil(size / stride) results, and "causal" pads only before.
    """
    groups = count(groups, "groups")
    v, kernel, bias = _operands(params, x, groups)
    rank = v.rank - 2
    stride, dilation = per_axis(stride, "stride", rank), per_axis(dilation, "dilation", rank)
    before, counts = place(v.type, extents(kernel.shape[:-2], dilation), stride, padding)
    y = ops.conv(
        v,
        kernel,
        stride=stride,
        dilation=dilation,
        spacing=(1,) * rank,
        padding=before,
        groups=groups,
        shape=(v.shape[0], *counts, kernel.shape[-1]),
    )
    return plus_bias(Tracer(y), bias)


@traceable
def conv_transpose(
    params: Params,
    x: ArrayLike,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """Adds up copies of `weight`, `stride` apart and scaled by x's elements, and adds `bias`.

    `padding` is cut from the result, and `output_padding` lengthens its end. "same" and "causal"
    cut it to size * stride, and "causal" cuts only the end.
    """
    groups = count(groups, "groups")
    v, kernel, bias = _operands(params, x, groups)
    rank = v.rank - 2
    stride, dilation = per_axis(stride, "stride", rank), per_axis(dilation, "dilation", rank)
    longer = per_axis(output_padding, "output_padding", rank, least=0)
    window = extents(kernel.shape[:-2], dilation)
    cuts = padding_pairs(padding, tuple(window[a] - stride[a] for a in range(rank)))
    if padding == "causal":
        cuts = [(after, before) for before, after in cuts]
    sizes = [
        (v.shape[a + 1] - 1) * stride[a] + window[a] - sum(cuts[a]) + longer[a] for a in range(rank)
    ]
    for size in sizes:
        require_at_least(
            size,
            0,
            lambda: ShapeError(
                f"conv_transpose cannot cut the padding {padding!r} from its result for {v.type}",
                "use less padding",
            ),
        )
    y = ops.conv(
        v,
        ops.reverse(kernel, axes=tuple(range(rank))),
        stride=(1,) * rank,
        dilation=dilation,
        spacing=stride,
        padding=tuple(window[a] - 1 - cuts[a][0] for a in range(rank)),
        groups=groups,
        shape=(v.shape[0], *sizes, kernel.shape[-1]),
    )
    return plus_bias(Tracer(y), bias)
