"""The StableHLO for convolution."""

from typing import Any

import numpy as np
from jaxlib.mlir import ir as mlir
from jaxlib.mlir.dialects import stablehlo

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.ir.ops.layout import span
from edgewise.lowering.stablehlo.emitter import Emitter, i64_array, lowers


def _padding(op: Op) -> list[tuple[int, int]]:
    """The zeros before and after each axis that give the result its size. Negative ones crop."""
    (x, kernel), pairs = op.operands, []
    for axis, before in enumerate(op.attrs["padding"]):
        stride, dilation, spacing = (op.attrs[a][axis] for a in ("stride", "dilation", "spacing"))
        read = span(op.result.shape[axis + 1], stride) - 1 + span(kernel.shape[axis], dilation)
        after = int(read - before - span(x.shape[axis + 1], spacing))
        # A remainder too short for another stride can stay.
        pairs.append((before, after if after >= 0 else min(after + stride - 1, 0)))
    return pairs


@lowers(ops.conv)
def _conv(emit: Emitter, op: Op, x: Any, kernel: Any) -> Any:
    type, last = op.result.type, op.result.rank - 1
    numbers = stablehlo.ConvDimensionNumbers.get(
        input_batch_dimension=0,
        input_feature_dimension=last,
        input_spatial_dimensions=list(range(1, last)),
        kernel_input_feature_dimension=last - 1,
        kernel_output_feature_dimension=last,
        kernel_spatial_dimensions=list(range(last - 1)),
        output_batch_dimension=0,
        output_feature_dimension=last,
        output_spatial_dimensions=list(range(1, last)),
    )
    return stablehlo.convolution(
        emit.type(type),
        x,
        kernel,
        dimension_numbers=numbers,
        feature_group_count=op.attrs["groups"],
        batch_group_count=1,
        window_strides=i64_array(op.attrs["stride"]),
        padding=mlir.DenseIntElementsAttr.get(np.array(_padding(op), dtypes.i64)),
        lhs_dilation=i64_array(op.attrs["spacing"]),
        rhs_dilation=i64_array(op.attrs["dilation"]),
        # Anything less lets a GPU round float32 operands to 10 bits.
        precision_config=mlir.ArrayAttr.get([stablehlo.PrecisionAttr.get("HIGHEST")] * 2),
    )
