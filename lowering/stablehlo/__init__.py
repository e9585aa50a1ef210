"""IR to StableHLO. Importing a module registers its rules."""

import edgewise.ir.mlir  # First, as it loads jaxlib quietly and safe from Ctrl-C.
from edgewise.lowering.stablehlo import convolution, indexing, kernels, portable, rules, sharding
from edgewise.lowering.stablehlo.module import lower
