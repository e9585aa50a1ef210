"""Random numbers from explicit keys. One key gives the same bits on every backend."""

import edgewise.driver  # noqa: F401  (it runs these functions outside a trace)
from edgewise.random._distributions import (
    bernoulli,
    bits,
    categorical,
    normal,
    permutation,
    randint,
    uniform,
)
from edgewise.random._keys import fold_in, key, split

__all__ = [
    "bernoulli",
    "bits",
    "categorical",
    "fold_in",
    "key",
    "normal",
    "permutation",
    "randint",
    "split",
    "uniform",
]
