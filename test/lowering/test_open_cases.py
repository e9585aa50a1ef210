"""What StableHLO leaves to the backend, and the lowering relies on all four to do alike."""

import numpy as np
import pytest
from oracles import assert_same


def edges(dtype):
    limits = np.iinfo(dtype)
    numbers = [limits.min, limits.max, 0, 5, -1, limits.bits - 1, limits.bits]
    values = np.array(numbers).astype(dtype)
    return np.repeat(values, len(values)), np.tile(values, len(values))


@pytest.mark.parametrize("backend", ["xla", "reference", "stablehlo", "iree"])
def test_integers_wrap_and_long_shifts_empty_them(jit):
    def overflow(pairs):
        return [[a << b, a >> b, a + b, a * b, -a, a + 1 > a, a.astype(np.int8)] for a, b in pairs]

    pairs = [edges(dtype) for dtype in (np.uint8, np.int32, np.int64)]
    assert_same(jit(overflow)(pairs), overflow(pairs))
