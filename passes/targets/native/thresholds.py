"""From what size on a kernel pays. Tests lower these, to have small programs form kernels."""

SMALL = 4096
"""Fewer elements are not worth a kernel's compile."""
SMALLEST_SORTED = 512
SMALLEST_MAPPED_ALONE = 2**18
"""For a map with one result, which only spares a copy of its argument."""
FEW = 8
"""Along so short an axis, XLA's unrolled code is faster, unless it must copy wide elements."""
SHORTEST_RUN = 16
"""Where fewer elements than a vector's lie in a row, XLA does a map better."""
SMALLEST_SUMMED = 2**16
SMALLEST_MATRIX = 2**18
"""For a product with a vector. XLA is as fast on what one core's cache holds."""
SMALLEST_GATHERED_BYTES = 2**19
FEWEST_NETWORK_ROWS = 64
FEWEST_STEPS = 32
"""Of a loop, with those of the loops in it."""
