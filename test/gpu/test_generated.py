"""The fuzzer's programs, and the NumPy programs of test/programs."""

import numpy as np
import pytest
from fuzz import chains, checks
from fuzz.generator import generate
from fuzz.moves import MOVES
from programs import decoding, learning, quantization, ranking, signals, statistics, vision  # noqa: F401
from programs.agreement import assert_agrees
from programs.catalog import PROGRAMS

from edgewise.driver.backends import find_backend


@pytest.mark.parametrize("seed", range(400))
@pytest.mark.share(24)
def test_a_program_gives_the_interpreters_answer(card, seed):
    checks.agrees(generate(seed, MOVES), find_backend(card), card)


@pytest.mark.parametrize("first", range(0, 400, 10))
@pytest.mark.share(4)
def test_arithmetic_has_numpys_bits(card, first):
    chains.check(range(first, first + 10))


@pytest.mark.parametrize(("fn", "make_arguments"), PROGRAMS, ids=[p[0].__name__ for p in PROGRAMS])
@pytest.mark.share(4)
def test_a_numpy_program_gives_numpys_answer(card, fn, make_arguments):
    assert_agrees(fn, *make_arguments(np.random.default_rng(0)))
