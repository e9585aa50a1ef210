"""Ways to check a contender's result against the expected one."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.harness import Check, to_numpy

Comparison = Callable[[Any], Check]
"""Makes a check from the expected result."""


def _pairs(result: Any, expected: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(zip(jax.tree.leaves(to_numpy(result)), jax.tree.leaves(expected), strict=True))


def equals(expected: Any) -> Check:
    def check(name: str, result: Any) -> None:
        for got, want in _pairs(result, expected):
            np.testing.assert_array_equal(got, want, name)

    return check


def within(tolerance: float, in_any_order: bool = False) -> Comparison:
    """For sums, whose order is open. The tolerance is a share of the largest expected magnitude."""

    def comparison(expected: Any) -> Check:
        def check(name: str, result: Any) -> None:
            for got, want in _pairs(result, expected):
                if in_any_order:
                    got, want = np.sort(got), np.sort(want)
                error = tolerance * np.nanmax(np.abs(want))
                np.testing.assert_allclose(got, want, rtol=0, atol=error, err_msg=name)

        return check

    return comparison


def picking_from(x: np.ndarray, compare: Comparison = equals) -> Comparison:
    """For indices into the last axis of x. They may differ among ties, but may not repeat."""

    def comparison(expected: np.ndarray) -> Check:
        check_values = compare(np.take_along_axis(x, expected, -1))

        def check(name: str, result: Any) -> None:
            indices = to_numpy(result)
            assert np.diff(np.sort(indices)).all(), f"{name} repeats an index"
            check_values(name, np.take_along_axis(x, indices, -1))

        return check

    return comparison
