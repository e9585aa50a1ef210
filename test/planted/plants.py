"""Faults of the kinds that tensor compilers have had, each with a test that has to notice it."""

from typing import NamedTuple


class Plant(NamedTuple):
    file: str
    right: str
    """Text that stands in the file exactly once."""
    wrong: str
    test: str


PLANTS = {
    "last-tie-wins": Plant(
        "passes/decompose.py",
        "& (i < j))",
        "& (i > j))",
        "frontend/test_ordering_values.py::test_selection[xla-float32-plain]",
    ),
    "min-drops-nan": Plant(
        "passes/decompose.py",
        "largest=op.kind in LARGEST)",
        "largest=op.kind in LARGEST, nan_wins=False)",
        "frontend/test_ordering_values.py::test_selection[xla-float32-plain]",
    ),
    "adding-zero-is-dropped": Plant(
        "passes/canonicalize.py",
        "if dtype in dtypes.INEXACT:\n        return None\n    neutral",
        "if dtype in dtypes.COMPLEX:\n        return None\n    neutral",
        "passes/test_canonical_values.py::test_arithmetic_that_looks_trivial_keeps_its_values",
    ),
    "ragged-block-is-skipped": Plant(
        "passes/schedule/lanes.py",
        "range(whole * block, self.length, block)",
        "range(whole * block, self.length - block + 1, block)",
        "passes/test_schedule.py::test_small_operands_keep_the_plain_reduce",
    ),
    "last-tile-is-short": Plant(
        "passes/schedule/tiling.py",
        "dtype=dtypes.i64) * height",
        "dtype=dtypes.i64) * (total // count)",
        "passes/test_schedule.py::test_a_product_is_tiled",
    ),
    "wrong-derivative-of-tanh": Plant(
        "ir/ops/elementwise.py",
        "g * (1 - y) * (1 + y)",
        "g * (1 - y) * (1 - y)",
        "passes/test_autodiff.py::test_first_and_second_derivatives[angles]",
    ),
    "relu-gate-is-a-product": Plant(
        "ir/ops/clipping.py",
        "select(x > 0, g, 0)",
        "g * select(x > 0, 1, select(x > 0, x, 0))",
        "passes/test_autodiff.py::test_nothing_leaks_through_a_closed_gate[reference]",
    ),
    "scan-gradient-runs-forward": Plant(
        "passes/autodiff.py",
        "length, not reverse)",
        "length, reverse)",
        "passes/test_autodiff.py::test_first_and_second_derivatives[scan]",
    ),
    "init-enters-again": Plant(
        "passes/decompose.py",
        "ops.fold([is_real, *arrays], [0] * (count + 1)",
        "ops.fold([is_real, *arrays], [1] * (count + 1)",
        "frontend/test_reduce_values.py::test_init_enters_exactly_once",
    ),
    "division-by-reciprocal": Plant(
        "passes/harden.py",
        "a / ops.select(ops.is_nan(a), a, b)",
        "a / b",
        "frontend/test_cast_and_division_values.py::test_the_example_of_division",
    ),
    "later-check-hides-the-first": Plant(
        "passes/status.py",
        "~ok & ops.eq(status[0], 0)",
        "~ok",
        "frontend/test_index_checks.py::test_the_first_check_to_fail_is_the_one_raised",
    ),
    "failed-step-updates-rows": Plant(
        "passes/donation.py",
        "first.shape), first, -1)",
        "first.shape), first, first)",
        "passes/test_donation.py::test_failure_that_shows_only_in_the_new_values",
    ),
}
