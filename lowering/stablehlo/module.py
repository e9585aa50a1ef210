"""Builds and verifies the StableHLO module of a prepared function."""

from collections.abc import Callable, Mapping
from typing import Any

from jaxlib.mlir import ir as mlir
from jaxlib.mlir.dialects import func

from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError
from edgewise.ir.mlir import new_context
from edgewise.ir.strides import ADDRESS, Strides
from edgewise.lowering.stablehlo.emitter import Emitter


def lower(
    function: Function,
    aliases: Mapping[int, int] | None = None,
    context: Any = None,
    lent: Mapping[int, Strides] = {},
    use_kernel: Callable[[Any], object] = id,
) -> Any:
    """A module whose `main` is the function. `aliases` maps donated parameters to results.

    The parameters that are `lent` become addresses. `use_kernel` hears of each that is called.
    """
    with context or new_context(), mlir.Location.unknown():
        module, emit = mlir.Module.create(), Emitter(use_kernel)
        name = function.name.encode("ascii", "replace").decode()
        module.operation.attributes["sym_name"] = mlir.StringAttr.get(name or "main")
        inputs = [
            emit.type(ADDRESS if i in lent else x) for i, x in enumerate(function.param_types)
        ]
        outputs = [emit.type(type) for type in function.result_types]
        main = func.FuncOp("main", (inputs, outputs), ip=mlir.InsertionPoint(module.body))
        if aliases:
            main.arg_attrs = [_argument_attributes(aliases.get(i)) for i in range(len(inputs))]
        with mlir.InsertionPoint(main.add_entry_block()):
            emit.lent = {main.arguments[i]: strides for i, strides in lent.items()}
            emit.bind_sizes(function, main.arguments)
            func.ReturnOp(emit.inline(function, list(main.arguments)))
        try:
            module.operation.verify()
        except mlir.MLIRError as error:
            message = f"edgewise built invalid StableHLO: {error}"
            raise BackendError(message, "this is a bug in edgewise; please report it") from None
    return module


def _argument_attributes(result: int | None) -> Any:
    if result is None:
        return mlir.DictAttr.get({})
    position = mlir.IntegerAttr.get(mlir.IntegerType.get_signless(32), result)
    return mlir.DictAttr.get({"tf.aliasing_output": position})
