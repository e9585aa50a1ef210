"""A module for callers without edgewise: it checks its own sizes, and has a pinned encoding."""

import re
from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir as mlir
from jaxlib.mlir.dialects import stablehlo

from edgewise.ir import dims, dtypes
from edgewise.ir.core import Function
from edgewise.ir.types import TensorType
from edgewise.lowering.stablehlo.emitter import Emitter, compare

VERSION = "1.9.0"
"""Of StableHLO. It is fixed and old, so that the writer's jaxlib does not decide who can read."""


def assert_sizes(module: Any, function: Function) -> None:
    """Puts a `shape_assertion` for each condition on sizes into a function's module.

    XLA's tools evaluate those when they put the sizes in. IREE ignores them.
    """
    if all(type.is_static for type in function.param_types):
        return
    block, emit = module.body.operations[0].regions[0].blocks[0], Emitter()
    with module.context, mlir.Location.unknown(), mlir.InsertionPoint(block.operations[0]):
        # Without this, TensorFlow's XlaCallModule does not put the sizes in.
        module.operation.attributes["jax.uses_shape_polymorphism"] = mlir.BoolAttr.get(True)
        emit.bind_sizes(function, block.arguments)
        _assert_names_agree(emit, function, block.arguments)
        for c in function.constraints:
            direction = "EQ" if c.relation == "==" else "GE"
            holds = compare(emit.size(c.left), emit.size(c.right), direction)
            place = f"{c.location.without_folder()}: " if c.location else ""
            _assert(holds, place + c.message, list(map(emit.size, c.sizes)))


def _assert_names_agree(emit: Emitter, function: Function, args: Sequence[Any]) -> None:
    seen = set()
    for param, arg in zip(function.params, args, strict=True):
        for axis, dim in enumerate(param.shape):
            if not isinstance(dim, int) and (dim in seen or not dims.name_of(dim)):
                wide = emit.type(TensorType((), dtypes.i64))
                sizes = [
                    emit.size(dim),
                    stablehlo.convert(wide, stablehlo.get_dimension_size(arg, axis)),
                ]
                message = f"axis {axis} of {param.name} must be {dim} = {{0}}, but is {{1}}"
                _assert(compare(sizes[0], sizes[1], "EQ"), message, sizes)
            seen.add(dim)


def _assert(holds: Any, message: str, sizes: Sequence[Any]) -> None:
    placeholders = {f"{{{i}}}" for i in range(len(sizes))}
    message = re.sub(r"\{\d+\}|[{}]", lambda m: m[0] if m[0] in placeholders else "", message)
    call = stablehlo.CustomCallOp([], [holds, *sizes], "shape_assertion", has_side_effect=True)
    call.attributes["error_message"] = mlir.StringAttr.get(message.encode(errors="replace"))


def artifact(module: Any) -> bytes:
    """Rewrites `module` as it goes, so nothing may use that afterwards."""
    return bytes(stablehlo.serialize_portable_artifact(module, VERSION))
