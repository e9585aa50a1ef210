"""IR to StableHLO. This is the only code that builds MLIR."""

import os

# jax does the same before it loads jaxlib, which otherwise logs its start-up to stderr.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")

from edgewise.ir.imports import uninterrupted

with uninterrupted():
    import jaxlib.mlir.dialects.stablehlo  # noqa: F401
