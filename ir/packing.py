"""A scatter that moves the elements which a mask keeps to the front."""

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value


def ranks(mask: Value) -> Value:
    """The place of each kept element among those."""
    dtype = dtypes.i32 if dims.at_least(2**31 - 1, mask.shape[0]) else dtypes.i64
    return ops.cumsum(ops.cast(mask, dtype), axis=0) - 1


def packed(x: Value, mask: Value) -> Value:
    """The kept elements of a vector, and then zeros."""
    places = ops.select(mask, ranks(mask), -1)
    return ops.scatter(ops.zeros_like(x), x, places, axes=(0,), unique=True)


def mask_of(scatter: Op) -> Value | None:
    """The mask, if `packed` could have built it."""
    table, x, places, *_ = scatter.operands
    zero, chosen = ops.splat_value(table), places.made_by(ops.select)
    if zero is None or any(zero.tobytes()) or not chosen or scatter.attrs["combine"] != "set":
        return None
    mask, ranked, nowhere = chosen.operands
    less = ranked.made_by(ops.sub)
    total = less and ops.splat_value(less.operands[1]) == 1 and less.operands[0].made_by(ops.cumsum)
    ones = total and total.operands[0].made_by(ops.convert)
    counts = ones and ones.operands[0] is mask and ops.splat_value(nowhere) == -1
    return mask if counts and x.rank == 1 and table.shape == x.shape == mask.shape else None
