"""Rewrites that are wrong only for a few constants, which generated programs seldom hit."""

import itertools
from math import inf, nan

import numpy as np
import oracles
import pytest
from oracles import assert_same, edge_values

import edgewise as ew
from edgewise.ir import ops
from edgewise.ir.interpreter import interpret
from edgewise.passes.canonicalize import canonicalize


def canonical(fn, x):
    return canonicalize(ew.trace(fn, x)._function)


@pytest.mark.parametrize(
    ("dtype", "bounds"), [("float32", [nan, -0.0, 0.0, 6, inf]), ("int8", [-128, 0, 6, 127])]
)
def test_any_two_clips_merge_into_one_with_the_same_values(dtype, bounds):
    x, every = edge_values(dtype), list(itertools.product(bounds, repeat=4))

    def twice(xp, x):
        return [xp.clip(xp.clip(x, a, b), c, d) for a, b, c, d in every]

    function = canonical(lambda x: twice(ew, x), x)
    clips = [op for op in function.ops if op.kind is not ops.constant]
    assert all(op.operands[0] is function.params[0] for op in clips)
    assert_same(interpret(function, [x]), twice(oracles, x))


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
def test_arithmetic_that_looks_trivial_keeps_its_values(dtype):
    def trivial(x):
        return x + 0, 0 + x, x - 0, x * 0, x * 1, x - x, np.argmax(-x[:9]), np.argmin(-x[:9])

    x = edge_values(dtype)
    with np.errstate(all="ignore"):
        assert_same(interpret(canonical(trivial, x), [x]), trivial(x))
