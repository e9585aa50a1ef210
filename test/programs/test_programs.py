import numpy as np
import pytest
from programs import decoding, learning, quantization, ranking, signals, statistics, vision  # noqa: F401
from programs.agreement import assert_agrees
from programs.catalog import PROGRAMS


@pytest.mark.parametrize(("fn", "make_arguments"), PROGRAMS, ids=[p[0].__name__ for p in PROGRAMS])
@pytest.mark.share(3)
def test_compiles_unchanged(fn, make_arguments):
    assert_agrees(fn, *make_arguments(np.random.default_rng(0)))
