"""Runs StableHLO's interpreter. That aborts on what it cannot do, so only a worker calls this."""

import functools
import io
from typing import Any

import numpy as np
from jaxlib.mlir import ir as mlir
from jaxlib.mlir.dialects import stablehlo
from jaxlib.mlir.passmanager import PassManager

from edgewise.ir.mlir import new_context
from edgewise.runtime.jaxlib_private import refine_shapes

_register_passes = functools.cache(stablehlo.register_stablehlo_passes)


def _refined(module: Any, types: list[Any]) -> Any:
    """The module for arguments of these types, by the refinement that JAX and TensorFlow use."""
    _register_passes()
    listed = ",".join(map(str, types))
    pipeline = f"builtin.module(stablehlo-refine-arguments{{types='{listed}'}})"
    PassManager.parse(pipeline).run(module.operation)
    buffer = io.BytesIO()
    module.operation.write_bytecode(buffer)
    return mlir.Module.parse(refine_shapes(buffer.getvalue()))


def _copy_before_scatter(op: Any) -> Any:
    """The interpreter scatters into the operand itself, which other ops may still read."""
    if op.name == "stablehlo.scatter":
        with mlir.InsertionPoint(op):
            op.operands[0] = stablehlo.reverse(op.operands[0], mlir.DenseI64ArrayAttr.get([]))
    return mlir.WalkResult.ADVANCE


def _attribute(array: np.ndarray) -> Any:
    element = mlir.Type.parse(f"{array.dtype.kind}{8 * array.itemsize}")
    type = mlir.RankedTensorType.get(array.shape, element)
    return mlir.DenseElementsAttr.get(array.reshape(-1).view(np.uint8), type=type)


def _array(attribute: Any) -> np.ndarray:
    type = mlir.RankedTensorType(attribute.type)
    if 0 not in type.shape:
        return np.array(mlir.DenseElementsAttr(attribute), order="C")
    name = str(type.element_type)
    return np.empty(type.shape, f"{name[0]}{int(name[1:]) // 8}")


def evaluate(bytecode: bytes, arrays: list[np.ndarray]) -> list[np.ndarray]:
    with new_context(), mlir.Location.unknown():
        module, arguments = mlir.Module.parse(bytecode), list(map(_attribute, arrays))
        types = [x.type for x in arguments]
        if types != module.body.operations[0].type.inputs:
            module = _refined(module, types)
        module.operation.walk(_copy_before_scatter)
        return list(map(_array, stablehlo.eval_module(module, arguments)))
