"""Faults of the kinds that tensor compilers have had, each with a test that has to notice it.

As a pytest plugin, this plants the one that PLANTED names. A fault goes in through an op's record,
a rule or a pass, and so does not depend on how the source is written.
"""

import dataclasses
import os

import numpy as np

from edgewise.driver import pipeline
from edgewise.driver.targets import TARGETS
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.ops.rules import pick
from edgewise.lowering.native import dispatcher, reduce, sort
from edgewise.passes.canonicalize.simplify import simplify
from edgewise.passes.rewriter import RuleSet
from edgewise.passes.targets import reciprocal_division
from edgewise.passes.targets.cpu import tiling
from edgewise.passes.targets.cpu.axis_view import AxisView
from edgewise.runtime.native.lending import Address

PLANTS = {}


def plant(test):
    def register(fault):
        PLANTS[fault.__name__.replace("_", "-")] = fault, test

    return register


def pytest_configure():
    if name := os.environ.get("PLANTED"):
        PLANTS[name][0]()


def add_pass(run):
    """Makes every target run a faulty pass, as soon as calls are inlined."""
    for target in TARGETS.values():
        target.passes.insert(1, pipeline.rewrite("planted", run))


def drop_pass(name):
    for target in TARGETS.values():
        target.passes[:] = [step for step in target.passes if step.name != name]


def add_rule(kind, rule, on=None):
    rules = RuleSet(repeat=False)
    rules.rule(kind, on=on)(rule)
    add_pass(rules)


@plant("frontend/test_ordering_values.py::test_selection[xla-float32-plain]")
def last_tie_wins():
    def from_the_end(op):
        (x,), axes = op.operands, op.axes
        last = dims.product(pick(x.shape, axes)) - 1
        return last - ops.argmax(ops.reverse(x, axes=axes), **op.attrs)

    add_rule(ops.argmax, from_the_end)


@plant("frontend/test_ordering_values.py::test_selection[xla-float32-plain]")
def min_drops_nan():
    def without_nan(op):
        (x,) = op.operands
        return ops.min_(ops.select(ops.is_nan(x), np.inf, x), **op.attrs)

    add_rule(ops.min_, without_nan, on=dtypes.FLOAT)


@plant("passes/test_canonical_values.py::test_arithmetic_that_looks_trivial_keeps_its_values")
def adding_zero_is_dropped():
    simplify.rule(ops.add)(
        lambda op: op.operands[0] if ops.splat_value(op.operands[1]) == 0 else None
    )


@plant("passes/test_schedule.py::test_small_operands_keep_the_plain_reduce")
def ragged_block_is_skipped():
    right = AxisView.block_maxima

    def of_whole_blocks(view, block):
        return ops.slice_axis(right(view, block), 1, 0, view.length // block)

    AxisView.block_maxima = of_whole_blocks


@plant("passes/test_schedule.py::test_a_product_is_tiled")
def last_tile_is_short():
    def tile_product(op):
        results = tiling.in_tiles(op, is_staged=False)
        return results and list(map(without_last_row, results))

    def without_last_row(x):
        rows = ops.iota(axis=0, shape=x.shape, dtype=dtypes.i64)
        return ops.select(rows < x.shape[0] - 1, x, 0)

    for rules in tiling.tiling().by_root.values():
        rules.insert(0, tile_product)


@plant("passes/test_narrow_sorts.py::test_the_part_is_the_stable_sorts[xla-reversed-float32]")
def reversed_sort_keeps_first_tie():
    def the_wrong_way(op):
        sort = op.operands[0].made_by(ops.sort)
        if sort:
            flipped = ops.sort.many(*sort.operands, **{**sort.attrs, "descending": True})
            return flipped[sort.results.index(op.operands[0])]

    add_rule(ops.reverse, the_wrong_way)


@plant("native/test_selection_kernels.py::test_extremes[1-argmax-float32]")
def later_tie_wins_in_a_kernel():
    right = reduce._Extreme.better
    reduce._Extreme.better = lambda kernel, first, later: right(kernel, later, first)


@plant("native/test_selection_kernels.py::test_sorts[sort-float32]")
def sorted_zeros_lose_their_order():
    sort.Sort._restore_ties = lambda *_: None


@plant("native/test_kernel_calls.py::test_subnormal_numbers_count_in_a_kernel")
def kernels_flush_subnormals():
    dispatcher._FLUSH_BITS.update(dict.fromkeys(dispatcher._FLUSH_BITS, 0))


@plant("native/test_kernel_calls.py::test_each_call_lends_its_own_array_and_lets_it_go")
def lent_array_is_the_one_before():
    right, first = Address.point_at, {}
    Address.point_at = lambda address, array: right(address, first.setdefault(address, array))


@plant("passes/test_autodiff.py::test_first_and_second_derivatives[angles]")
def wrong_derivative_of_tanh():
    ops.tanh.derivative(lambda op, i, g: g * (1 - op.result) * (1 - op.result))


@plant("passes/test_autodiff.py::test_nothing_leaks_through_a_closed_gate[reference]")
def relu_gate_is_a_product():
    ops.relu.derivative(lambda op, i, g: g * ops.cast(op.operands[0] > 0, g.dtype))


@plant("passes/test_autodiff.py::test_first_and_second_derivatives[scan]")
def scan_gradient_runs_forward():
    right = ops.build_scan
    ops.build_scan = lambda body, state, arrays, length, reverse=False: right(
        body, state, arrays, length
    )


@plant("frontend/test_reduce_values.py::test_init_enters_exactly_once")
def init_enters_again():
    add_rule(ops.reduce, lambda op: ops.reduce.many(*op.operands, **{**op.attrs, "identity": True}))


@plant("frontend/test_cast_and_division_values.py::test_the_example_of_division")
def division_by_reciprocal():
    reciprocal_division.varies = lambda *_: True


@plant("frontend/test_index_checks.py::test_the_first_check_to_fail_is_the_one_raised")
def later_check_hides_the_first():
    def with_checks_reversed(function):
        checks = [op for op in function.ops if op.kind is ops.check]
        others = [op for op in function.ops if op.kind is not ops.check]
        return dataclasses.replace(function, ops=(*others, *reversed(checks)))

    add_pass(with_checks_reversed)


@plant("passes/test_donation.py::test_failure_that_shows_only_in_the_new_values")
def failed_step_updates_rows():
    pipeline.keep_on_failure = lambda function, pairs: function


@plant("passes/test_as_written.py::test_chains_give_numpys_bits[cpu]")
def arithmetic_is_contracted():
    drop_pass("keep-as-written")


@plant("passes/test_underflow.py::test_the_examples[cpu]")
def underflow_is_sudden():
    drop_pass("gradual-underflow")
