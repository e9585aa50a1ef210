"""Orders elements by integers, which no backend flushes, reorders or drops.

A float's *key* is its bits, with the magnitude flipped where the sign is set, and then lowered so
that -inf is the least integer and the negative NaNs wrap around to join the positive ones on top.
Keys lose nothing: the largest key is `max`'s answer, and gives back its element's bits. A *rank*
is a key in which the NaNs, and the two zeros, are made to tie, as argmax and sort need.
"""

from dataclasses import dataclass

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Dim
from edgewise.ir.dtypes import DType


def storage(dtype: DType) -> DType:
    """The integer type that holds an element's bits."""
    return dtype if dtype in dtypes.INTEGER else dtypes.signed_like(dtype)


def to_bits(x: Value) -> Value:
    return (ops.cast if x.dtype == dtypes.bool_ else ops.reinterpret)(x, storage(x.dtype))


def from_bits(bits: Value, dtype: DType) -> Value:
    return (ops.cast if dtype == dtypes.bool_ else ops.reinterpret)(bits, dtype)


def moved_along(x: Value, positions: Value, axis: int) -> Value:
    """`take_along` for positions in range. Floats move as bits, which keeps subnormals."""
    if (iota := x.made_by(ops.iota)) and iota.attrs["axis"] == axis:
        return ops.cast(positions, x.dtype)
    bits = to_bits(x) if x.dtype in dtypes.FLOAT else x
    return from_bits(ops.take_along(bits, positions, axis), x.dtype)


@dataclass(frozen=True)
class Order:
    """An order on one element type, in which a better element has a larger key."""

    dtype: DType
    largest: bool = True
    nan_wins: bool = True
    """Otherwise NaN counts as the largest element, and so loses when the smallest is wanted."""

    @property
    def worst(self) -> int:
        return int(dtypes.limits(storage(self.dtype))[0])

    @property
    def _nan_count(self) -> int:
        """How many bit patterns of each sign are NaN."""
        return int(2 ** dtypes.finfo(self.dtype).nmant - 1)

    @property
    def _is_reversed(self) -> bool:
        """Whether this is just the order for the largest, upside down."""
        return not self.largest and not (self.nan_wins and self.dtype in dtypes.FLOAT)

    def key(self, x: Value) -> Value:
        if self._is_reversed:
            return ~Order(self.dtype).key(x)
        if self.dtype not in dtypes.FLOAT:
            return to_bits(x)
        ascending = flip_negative(to_bits(x))
        return (ascending if self.largest else ~ascending) - self._nan_count

    def element(self, key: Value) -> Value:
        if self._is_reversed:
            return Order(self.dtype).element(~key)
        if self.dtype in dtypes.FLOAT:
            key = key + self._nan_count
            key = flip_negative(key if self.largest else ~key)
        return from_bits(key, self.dtype)

    def rank(self, key: Value) -> Value:
        if self.dtype not in dtypes.FLOAT:
            return key
        if self._is_reversed:
            return ~Order(self.dtype).rank(~key)
        zero = -self._nan_count
        infinity = dtypes.limits(key.dtype)[1] - self._nan_count + zero
        return ops.select(ops.eq(key, zero - 1), zero, ops.minimum(key, infinity + 1))

    def rank_of(self, x: Value) -> Value:
        """Orders as `rank(key(x))` does, in fewer steps and with other numbers."""
        if self._is_reversed:
            return ~Order(self.dtype).rank_of(x)
        bits = to_bits(x)
        if self.dtype not in dtypes.FLOAT:
            return bits
        sign, mask = dtypes.limits(bits.dtype)
        magnitude = bits & mask
        is_below_zero = (bits if self.largest else bits ^ sign) < -self._nan_count
        infinity = mask - self._nan_count
        return ops.minimum(ops.select(is_below_zero, -magnitude, magnitude), infinity + 1)


def flip_negative(bits: Value) -> Value:
    return bits ^ ((bits >> (8 * bits.dtype.itemsize - 1)) & dtypes.limits(bits.dtype)[1])


LARGEST = (ops.argmax, ops.max_, ops.max_with_index)


SMALLEST = (ops.argmin, ops.min_, ops.min_with_index)


EXTREMES = (*LARGEST, *SMALLEST)


def order_of(op: Op) -> Order:
    """The order in which a selection's answer comes first."""
    if op.kind in EXTREMES:
        return Order(op.operands[0].dtype, largest=op.kind in LARGEST)
    return Order(op.operands[0].dtype, op.attrs["largest"], nan_wins=False)


def index_dtype_for(count: Dim) -> DType:
    return dtypes.i32 if dims.at_least(2**31 - 1, count) else dtypes.i64
