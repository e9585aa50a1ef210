"""jaxlib's MLIR context. Nothing in `ir` imports this: it is a leaf for those who speak MLIR."""

import os
from typing import Any

from edgewise.ir.imports import uninterrupted

# jax does the same before it loads jaxlib, which otherwise logs its start-up to stderr.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")

with uninterrupted():
    from jaxlib.mlir import ir as mlir
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mlir.dialects import stablehlo

_DIALECTS = mlir.DialectRegistry()
_jax_mlir_ext.register_dialects(_DIALECTS)


def new_context() -> Any:
    context = mlir.Context()
    context.enable_multithreading(False)
    context.append_dialect_registry(_DIALECTS)
    context.load_all_available_dialects()
    stablehlo.register_dialect(context)
    return context
