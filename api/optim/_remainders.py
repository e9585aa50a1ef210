"""Carries what rounding takes from a half-precision parameter into the next step.

The parameter and its remainder add up, exactly, to the float32 number that the last step gave.
"""

from collections.abc import Sequence
from typing import Any

from edgewise.frontend.core import trees
from edgewise.frontend.core.table import table
from edgewise.frontend.core.trees import Structure
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value


def zero_remainder(var: Value) -> Value | None:
    return ops.splat(0, var.type.with_dtype(dtypes.f32)) if var.dtype in dtypes.HALF else None


def nested_remainders(structure: Structure, remainders: Sequence[Value | None]) -> Any:
    if not any(remainders):
        return None
    return trees.unflatten(structure, (x and table.mutable(x) for x in remainders))


def unrounded(var: Value, remainder: Value) -> Value:
    """A remainder that does not round away is that of a value which the user has replaced."""
    wide = ops.cast(var, remainder.dtype)
    exact = wide + remainder
    return ops.select(ops.eq(ops.cast(exact, var.dtype), var), exact, wide)


def remainder_of(exact: Value, var: Value) -> Value:
    """0 where `var` is not just `exact` rounded: it overflowed, or a constraint moved it."""
    lost = exact - ops.cast(var, exact.dtype)
    is_rounded = ops.eq(ops.cast(exact, var.dtype), var) & (ops.abs_(var) < float("inf"))
    return ops.cast(ops.select(is_rounded, lost, 0), dtypes.f32)
