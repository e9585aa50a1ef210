"""Arithmetic that IREE computes otherwise than the IR means it."""

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.record import OpDef, Rule
from edgewise.passes.rewriter import Replacement, RuleSet

numerics = RuleSet(repeat=False)

_EXPONENT_BITS = 6


@numerics.rule(
    ops.exp, ops.expm1, ops.log, ops.log1p, ops.sin, ops.cos, ops.tanh, ops.atan2, ops.rem, ops.pow_
)
def compute_in_float64(op: Op) -> Replacement:
    """In float32 IREE uses polynomials that make sin(1e20) infinite; in float64, the C library."""
    dtype = op.result.dtype
    if dtype in dtypes.COMPLEX and op.kind in (ops.sin, ops.cos):
        return ops.cast(_circular(op.kind, ops.cast(op.operands[0], dtypes.c128)), dtype)
    if dtype in dtypes.COMPLEX:
        return ops.cast(op.kind(*(ops.cast(x, dtypes.c128) for x in op.operands)), dtype)
    if dtype not in dtypes.FLOAT:
        return None
    spelled_out: dict[OpDef, Rule] = {ops.pow_: _power, ops.expm1: _expm1, ops.log1p: _log1p}
    if dtype != dtypes.f64:  # LLVM would narrow the remainder of two widened numbers again.
        spelled_out[ops.rem] = lambda a, b: ops.rem(a * 2, b * 2) * 0.5
    build = spelled_out.get(op.kind, op.kind)
    wide = build(*(ops.cast(x, dtypes.f64) for x in op.operands))
    return ops.cast(ops.cast(wide, dtypes.widened(dtype)), dtype)


def _circular(kind: OpDef, z: Value) -> Value:
    """IREE's own complex sine and cosine need static sizes."""
    a, b = ops.real(z), ops.imag(z)
    cosh, sinh = (ops.exp(b) + ops.exp(-b)) * 0.5, (_expm1(b) - _expm1(-b)) * 0.5
    if kind is ops.sin:
        return ops.complex_(ops.sin(a) * cosh, ops.cos(a) * sinh)
    return ops.complex_(ops.cos(a) * cosh, -ops.sin(a) * sinh)


def _expm1(x: Value) -> Value:
    """IREE's is exp(x) - 1. Near 0, x / log(exp(x)) makes up for the rounding of exp(x)."""
    rounded = ops.exp(x)
    near_zero = ops.select(ops.eq(rounded, 1), x, (rounded - 1) * (x / ops.log(rounded)))
    return ops.select(ops.abs_(x) < 1, near_zero, rounded - 1)


def _log1p(x: Value) -> Value:
    """IREE's is log(1 + x). Near 0, x / ((1 + x) - 1) makes up for the rounding of the sum."""
    rounded = 1 + x
    near_zero = ops.select(ops.eq(rounded, 1), x, ops.log(rounded) * (x / (rounded - 1)))
    return ops.select(ops.abs_(x) < 1, near_zero, ops.log(rounded))


def _power(a: Value, b: Value) -> Value:
    """IREE's is exp(b * log(a)), which knows no negative base and makes 2**3 less than 8."""
    base, count = ops.abs_(a), ops.abs_(b)
    is_whole = ops.eq(ops.floor(b), b)
    is_small = is_whole & (count < 2**_EXPONENT_BITS)
    bits = ops.cast(ops.select(is_small, count, 0), dtypes.i64)
    product, square = ops.splat(1, a.type), base
    for bit in range(_EXPONENT_BITS):
        product = ops.select(ops.ne(bits & 2**bit, 0), product * square, product)
        square = square * square
    product = ops.select(b < 0, 1 / product, product)
    magnitude = ops.select(is_small, product, ops.exp(b * ops.log(base)))
    magnitude = ops.select(ops.eq(base, 1) & (ops.eq(a, 1) | ~ops.is_nan(b)), 1, magnitude)
    is_odd = is_whole & ops.ne(ops.floor(b * 0.5), b * 0.5)
    signed = ops.select(is_odd & (ops.reinterpret(a, dtypes.i64) < 0), -magnitude, magnitude)
    return ops.select((a < 0) & (a > -np.inf) & ~is_whole, np.nan, signed)
