"""`search` in plain StableHLO."""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.keys import Order
from edgewise.ir.types import TensorType

FEW = 16
"""The steps through so small a table are written out, and fuse with their neighbours."""


def by_halving(table: Value, keys: Value, *, side: str, few: float = FEW) -> Value:
    """The table may have a first axis more, which it then shares with the keys."""
    order, size = Order(table.dtype), table.shape[-1]
    entries, keys = order.rank_of(table), order.rank_of(keys)
    lanes = [ops.iota(axis=0, shape=keys.shape, dtype=dtypes.i64)] if table.rank > 1 else []

    def step(low: Value, half: Value) -> Value:
        entry = ops.gather(entries, *lanes, low + half - 1, axes=tuple(range(table.rank)))
        return ops.select(entry < keys if side == "left" else entry <= keys, low + half, low)

    def halve(span: Value, low: Value) -> list[Value]:
        """The answer is at least `low`, and below `low + span`."""
        return [span - (span >> 1), step(low, ops.spread(span >> 1, low.shape))]

    low = ops.splat(0, keys.type.with_dtype(dtypes.i64))
    if isinstance(size, int) and size <= few:
        span = size + 1
        while half := span // 2:
            low, span = step(low, ops.splat(half, low.type)), span - half
        return low
    start = [ops.size_like(size + 1, TensorType((), dtypes.i64)), low]
    found = ops.build_while(lambda span, _: span > 1, halve, start)[1]
    # The clip changes nothing, but shows `to_jax` that the result fits 32 bits.
    return ops.clip(found, low, ops.size_like(size, found.type))
