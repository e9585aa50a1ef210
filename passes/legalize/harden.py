"""Spells out the cases that StableHLO leaves to the backend.

Each rule's result means the same as its op, but does not depend on those cases.
"""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.passes.rewriter import Replacement, RuleSet

harden = RuleSet(repeat=False)


@harden.rule(ops.div, ops.rem, on=dtypes.INTEGER)
def guard_integer_division(op: Op) -> Replacement:
    """Dividing by 0, or the least integer by -1, is left to the backend, and some trap."""
    a, b = op.operands
    known = ops.splat_value(b)
    if known is not None and known > 0:
        return None
    unsafe = ops.eq(b, 0)
    if a.dtype in dtypes.SIGNED:
        unsafe = unsafe | (ops.eq(b, -1) & ops.eq(a, dtypes.limits(a.dtype)[0]))
    return ops.select(ops.eq(b, 0), 0, op.kind(a, ops.select(unsafe, 1, b)))


@harden.rule(ops.convert)
def saturate_floats(op: Op) -> Replacement:
    """StableHLO leaves NaN and floats out of range open, and IREE gives the least integer."""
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


@harden.rule(ops.abs_, ops.sign, on=dtypes.UNSIGNED)
def unsigned_magnitude(op: Op) -> Replacement:
    """StableHLO has these for signed types only."""
    (x,) = op.operands
    return x if op.kind is ops.abs_ else ops.minimum(x, 1)
