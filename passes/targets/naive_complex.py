"""IREE and StableHLO's interpreter compute some complex functions by the textbook's formula."""

from __future__ import annotations

import math

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.passes.legalize.expand_complex import real_and_imag
from edgewise.passes.rewriter import Replacement, RuleSet

naive_complex = RuleSet(repeat=False)


@naive_complex.rule(ops.expm1, on=dtypes.COMPLEX)
def complex_expm1_by_parts(op: Op) -> Replacement:
    """Both subtract 1 from exp(z), which cancels near 0."""
    a, b = real_and_imag(*op.operands)
    half = ops.sin(b * 0.5)
    return ops.complex_(ops.expm1(a) * ops.cos(b) - 2 * half * half, ops.exp(a) * ops.sin(b))


@naive_complex.rule(ops.abs_, on=dtypes.COMPLEX)
def complex_abs_by_ratio(op: Op) -> Replacement:
    """IREE squares the parts, which overflows. An infinite part outweighs a NaN, as in NumPy."""
    a, b = map(ops.abs_, real_and_imag(*op.operands))
    large, small = ops.maximum(a, b), ops.minimum(a, b)
    ratio = ops.select(ops.eq(small, 0), 0, small / large)
    is_infinite = ops.eq(a, math.inf) | ops.eq(b, math.inf)
    return ops.select(is_infinite, math.inf, large * ops.sqrt(1 + ratio * ratio))
