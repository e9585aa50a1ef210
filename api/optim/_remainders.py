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

_EXPONENT_BITS = 0x7F800000


def zero_remainder(var: Value) -> Value | None:
    return ops.splat(0, var.type.with_dtype(dtypes.f32)) if var.dtype in dtypes.HALF else None


def nested_remainders(structure: Structure, remainders: Sequence[Value | None]) -> Any:
    if not any(remainders):
        return None
    return trees.unflatten(structure, (x and table.mutable(x) for x in remainders))


def unrounded(var: Value, remainder: Value) -> Value:
    return ops.cast(var, dtypes.f32) + _if_from_rounding(remainder, var)


def remainder_of(exact: Value, var: Value) -> Value:
    return _if_from_rounding(ops.cast(exact - ops.cast(var, exact.dtype), dtypes.f32), var)


def _if_from_rounding(remainder: Value, var: Value) -> Value:
    """0 if above half of var's spacing: var overflowed, or a constraint or the user moved it."""
    info = dtypes.finfo(var.dtype)
    bits = ops.bitcast(ops.cast(var, dtypes.f32), dtype=dtypes.i32)
    power = ops.bitcast(bits & _EXPONENT_BITS, dtype=dtypes.f32)
    limit = ops.clip(power, float(info.tiny), float(info.max)) * (float(info.eps) / 2)
    return ops.select(ops.abs_(remainder) <= limit, remainder, 0)
