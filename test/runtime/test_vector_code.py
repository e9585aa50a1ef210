"""XLA has other code for long arrays and for special constants, which short trials never reach."""

import numpy as np
import pytest
from table.cases import assert_close

import edgewise as ew

pytestmark = pytest.mark.share(1)

UNARY = [np.exp, np.expm1, np.log, np.log1p, np.sin, np.cos, np.tanh, np.sqrt, np.arctan, np.floor]
BINARY = [np.arctan2, np.power, np.fmod]


def with_constant(fn, number, place):
    return lambda x: fn(x, number) if place else fn(number, x)


FUNCTIONS = [
    *UNARY,
    *(with_constant(fn, n, place) for fn in BINARY for n in (1, 2, 0.5, -1) for place in (0, 1)),
]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_elementary_functions_of_long_arrays(dtype):
    x = np.random.default_rng(0).uniform(0.1, 3, 2080).astype(dtype)
    # An arctangent changes how its whole program is compiled, so those go apart.
    groups = {True: [], False: []}
    for fn in FUNCTIONS:
        groups["atan2" in str(ew.trace(fn, x))].append(fn)
    for group in groups.values():
        found = ew.jit(lambda x, group=group: [fn(x) for fn in group], backend="xla")(x)
        for got, fn in zip(found, group, strict=True):
            with np.errstate(invalid="ignore"):
                assert_close(np.asarray(got), fn(x))
