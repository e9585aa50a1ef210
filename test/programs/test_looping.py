import copy

import numpy as np
import pytest
from programs.agreement import flat
from programs.looping import LOOPING

import edgewise as ew


@pytest.mark.parametrize("program", LOOPING, ids=[x.fn.__name__ for x in LOOPING])
@pytest.mark.filterwarnings("error:this loop is unrolled")
@pytest.mark.share(4)
def test_runs_unchanged(program):
    given = program.make_arguments(np.random.default_rng(0), 2500)
    own = copy.deepcopy(given)
    got, expected = ew.jit(program.fn)(*given), program.fn(*own)
    assert (got is None) == (expected is None)
    for a, b in zip(flat([got, given]), flat([expected, own]), strict=True):
        if b.dtype.kind == "f":
            np.testing.assert_allclose(a, b, 1e-9, 1e-9, strict=True)
        else:
            np.testing.assert_array_equal(a, b, strict=True)
