"""StableHLO to IR. `reader` makes plain data of MLIR's module, and `rules` builds IR from that."""
