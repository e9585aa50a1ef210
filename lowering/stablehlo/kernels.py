"""A kernel is a custom call. Its first operand is its plan, and its last result scratch space."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxlib.mlir import ir as mlir
from jaxlib.mlir.dialects import stablehlo

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.ir.types import TensorType
from edgewise.lowering.stablehlo.emitter import Emitter, lowers

_TYPED_FFI = 4


def _in_c_order(types: Iterable[Any]) -> Any:
    """Otherwise XLA may choose another."""
    orders = (np.arange(type.rank)[::-1].copy() for type in types)
    index = mlir.IndexType.get()
    return mlir.ArrayAttr.get([mlir.DenseIntElementsAttr.get(x, type=index) for x in orders])


@lowers(ops.kernel)
def _kernel(emit: Emitter, op: Op, *operands: Any) -> Any:
    from edgewise.lowering.native import lower_kernel  # It loads llvmlite.

    lent = {i: emit.lent[x] for i, x in enumerate(operands) if x in emit.lent}
    kernel, plan, scratch_bytes = lower_kernel(op, lent)
    emit.use_kernel(kernel)
    operands = (emit.constant(plan), *operands)
    scratch = [emit.type(TensorType((scratch_bytes,), dtypes.u8))] if scratch_bytes else []
    types = emit.result_types(op) + scratch
    aliases = [
        stablehlo.OutputOperandAlias.get([result] if len(types) > 1 else [], 1 + operand, [])
        for result, operand in enumerate(op.attrs["in_place"])
        if operand >= 0
    ]
    call = stablehlo.CustomCallOp(
        types,
        operands,
        kernel.name,
        backend_config=mlir.DictAttr.get({}),
        api_version=mlir.IntegerAttr.get(mlir.IntegerType.get_signless(32), _TYPED_FFI),
        operand_layouts=_in_c_order(x.type for x in operands),
        result_layouts=_in_c_order(types),
        output_operand_aliases=mlir.ArrayAttr.get(aliases) if aliases else None,
    )
    return list(call.results)[: len(op.results)]
