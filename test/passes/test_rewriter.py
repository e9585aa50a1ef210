"""The rewriter's search for common code."""

import gc

import numpy as np
from oracles import assert_same

from edgewise.ir import ops
from edgewise.ir.builder import Builder
from edgewise.ir.interpreter import interpret
from edgewise.passes.rewriter import RuleSet


def test_a_new_constant_is_not_taken_for_one_that_was_freed():
    rules = RuleSet()

    @rules.rule(ops.dim)
    def fill(op):
        gc.collect(0)
        return ops.literal(np.full(1000, op.attrs["size"]))

    @rules.rule(ops.constant)
    def shrink(op):
        return ops.literal(np.array(op.attrs["value"][0])) if op.result.rank else None

    with Builder() as builder:
        function = builder.finish([ops.dim(size=size) for size in range(50)])
    assert_same(interpret(rules(function), []), np.arange(50))
