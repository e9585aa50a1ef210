"""Spells out the cases that StableHLO leaves open or that a backend is known to get wrong.

Each rule's result means the same as its op, but does not depend on those cases. It runs once and
last, and travels with an export, so no compiler flag is needed.
"""

from __future__ import annotations

from collections.abc import Set

import numpy as np

from edgewise.ir import builder, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dtypes import DType
from edgewise.passes.keys import from_bits, to_bits
from edgewise.passes.rewriter import Replacement, RuleSet

harden = RuleSet(repeat=False)

_SEARCH_DEPTH = 4


@harden.rule(ops.div, ops.rem)
def guard_integer_division(op: Op) -> Replacement:
    """Dividing by 0, or the least integer by -1, is left to the backend, and some trap."""
    a, b = op.operands
    known = ops.splat_value(b)
    if a.dtype not in dtypes.INTEGER or (known is not None and known > 0):
        return None
    unsafe = ops.eq(b, 0)
    if a.dtype in dtypes.SIGNED:
        unsafe = unsafe | (ops.eq(b, -1) & ops.eq(a, dtypes.limits(a.dtype)[0]))
    return ops.select(ops.eq(b, 0), 0, op.kind(a, ops.select(unsafe, 1, b)))


@harden.rule(ops.div)
def keep_division_exact(op: Op) -> Replacement:
    """XLA would multiply by the reciprocal of a constant or broadcast divisor, rounding twice."""
    a, b = op.operands
    if a.dtype not in dtypes.FLOAT or _varies(b, dtypes.FLOAT) or _is_power_of_two(b):
        return None
    if _varies(a) or a.rank == 0:
        # Where a is NaN so is the quotient. Unlike a barrier, this costs no pass over memory, and
        # may stand in a combiner.
        return a / ops.select(ops.is_nan(a), a, b)
    return a / ops.barrier(b)


def _varies(x: Value, through: Set[DType] = dtypes.ALL, depth: int = _SEARCH_DEPTH) -> bool:
    """Whether XLA can be trusted not to see a constant or a broadcast in x.

    It simplifies integer arithmetic freely (`n * 0`), so to be sure, look `through` floats alone.
    """
    op = x.op
    if op is None:  # The parameter of a region may be a constant outside it.
        return builder.current().parent is None
    if op.kind in (ops.dot, ops.barrier):
        return True
    if depth == 0 or op.kind is ops.select or x.dtype not in through:
        return False
    if op.kind.elementwise:
        return any(_varies(operand, through, depth - 1) for operand in op.operands)
    passes_on = op.kind in (ops.reshape, ops.transpose, ops.slice_, ops.reduce)
    return passes_on and _varies(op.operands[0], through, depth - 1)


def _is_power_of_two(x: Value) -> bool:
    number = ops.splat_value(x)
    if number is None:
        return False
    fraction, exponent = np.frexp(float(number))
    return bool(abs(fraction) == 0.5 and abs(exponent) < 14)


@harden.rule(ops.convert)
def saturate_floats(op: Op) -> Replacement:
    """StableHLO does not say what NaN or a float out of range becomes, and IREE differs."""
    (x,), dtype = op.operands, op.result.dtype
    if x.dtype not in dtypes.FLOAT or dtype not in dtypes.INTEGER:
        return None
    x = ops.cast(x, dtypes.widened(x.dtype))
    low, high = dtypes.limits(dtype)
    too_low, too_high = x <= float(low), x >= float(high + 1)
    inside = ops.cast(ops.select((x > float(low)) & (x < float(high + 1)), x, 0), dtype)
    return ops.select(too_low, low, ops.select(too_high, high, inside))


@harden.rule(ops.convert)
def round_once(op: Op) -> Replacement:
    """Backends reach half precision by way of float32, and so would round twice.

    They may, if the first rounding is *to odd*: toward zero, with the last bit set where anything
    was lost. That cannot land on a midpoint of the narrower type.
    """
    (x,), dtype = op.operands, op.result.dtype
    is_long_integer = x.dtype in dtypes.INTEGER and x.dtype.itemsize > 2 and dtype == dtypes.bf16
    if not is_long_integer and not (x.dtype == dtypes.f64 and dtype in dtypes.HALF):
        return None
    if x.dtype in (dtypes.i64, dtypes.u64):
        lost = x & 0x7FF
        odd = (x - lost) | ops.select(ops.eq(lost, 0), lost, 0x800)
        x = ops.select(ops.abs_(ops.cast(x, dtypes.f64)) < 2.0**53, x, odd)
    x = ops.cast(x, dtypes.f64)
    near = ops.cast(x, dtypes.f32)
    wanted, got = ops.abs_(x), ops.abs_(ops.cast(near, dtypes.f64))
    bits = ops.bitcast(near, dtype=dtypes.i32) - ops.cast(got > wanted, dtypes.i32)
    bits = bits | ops.cast((got > wanted) | (got < wanted), dtypes.i32)
    return ops.cast(ops.bitcast(bits, dtype=dtypes.f32), dtype)


@harden.rule(ops.abs_, ops.sign)
def unsigned_magnitude(op: Op) -> Replacement:
    """StableHLO has these for signed types only."""
    (x,) = op.operands
    if x.dtype not in dtypes.UNSIGNED:
        return None
    return x if op.kind is ops.abs_ else ops.minimum(x, 1)


@harden.rule(ops.maximum, ops.minimum)
def bound_bools_by_logic(op: Op) -> Replacement:
    """XLA joins the two into a clamp, which it cannot compile for bools in a small loop."""
    if op.result.dtype != dtypes.bool_:
        return None
    return (ops.or_ if op.kind is ops.maximum else ops.and_)(*op.operands)


@harden.rule(ops.ge, ops.le)
def keep_nan_unordered(op: Op) -> Replacement:
    """XLA takes `x >= 0` to be true where x is an abs, a square, an exp or a relu, even of NaN."""
    larger, smaller = op.operands if op.kind is ops.ge else op.operands[::-1]
    known = ops.splat_value(smaller)
    if larger.dtype not in dtypes.FLOAT or _varies(smaller, dtypes.FLOAT):
        return None
    if (known is not None and known != 0) or (larger.op is None and _varies(larger)):
        return None
    return op.kind(*op.operands) & ~ops.is_nan(larger)


@harden.rule(ops.abs_, ops.mul)
def let_magnitudes_wrap(op: Op) -> Replacement:
    """XLA takes an abs or a square to be at least 0, though a signed one can overflow."""
    x = op.operands[0]
    if x.dtype not in dtypes.SIGNED or x is not op.operands[-1]:
        return None
    if op.kind is ops.abs_:
        return ops.maximum(x, -x)
    bits = ops.bitcast(x, dtype=np.dtype(f"u{x.dtype.itemsize}"))
    return ops.bitcast(bits * bits, dtype=x.dtype)


@harden.rule(ops.scatter)
def widen_scatter_add(op: Op) -> Replacement:
    """XLA would round after each of the updates to one position."""
    x, updates, *indices = op.operands
    if x.dtype not in dtypes.HALF or op.attrs["combine"] != "add" or op.attrs["unique"]:
        return None
    wide = ops.scatter(ops.cast(x, dtypes.f32), ops.cast(updates, dtypes.f32), *indices, **op.attrs)
    return ops.cast(wide, x.dtype)


@harden.rule(ops.sqrt)
def keep_side_of_cut(op: Op) -> Replacement:
    """A root's imaginary part has the sign of the operand's. XLA overlooks the sign of -0."""
    (z,) = op.operands
    if z.dtype not in dtypes.COMPLEX:
        return None
    root, side = ops.sqrt(z), to_bits(ops.imag(z))
    size = ops.abs_(ops.imag(root))
    return ops.complex_(ops.real(root), ops.select(side < 0, -size, size))


@harden.rule(ops.atan2, ops.log, ops.log1p, ops.pow_)
def flush_before_angle(op: Op) -> Replacement:
    """XLA's CPU atan2 takes subnormals for nonzero but computes with zeros: NaN, or -pi for pi."""
    dtype = op.result.dtype
    if dtype == dtypes.f16 or (op.kind is not ops.atan2 and dtype not in dtypes.COMPLEX):
        return None
    return op.kind(*map(_flushed, op.operands))


def _flushed(x: Value) -> Value:
    if x.dtype in dtypes.COMPLEX:
        return ops.complex_(_flushed(ops.real(x)), _flushed(ops.imag(x)))
    bits = to_bits(x)
    sign, magnitude = dtypes.limits(bits.dtype)
    is_subnormal = (bits & magnitude) < 2 ** dtypes.finfo(x.dtype).nmant
    return from_bits(ops.select(is_subnormal, bits & sign, bits), x.dtype)
