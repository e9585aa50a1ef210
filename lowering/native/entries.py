"""What sort, top_k and kth share: a row's elements as integers for NumPy's vectorized sort.

That sort is not stable. So where positions are wanted, an *entry* has the element's rank above its
position, and no two are equal. A 64-bit rank gives up its low bits for that, and the entries that
then tie are sorted again by those.
"""

from __future__ import annotations

from dataclasses import dataclass

from edgewise.ir import dtypes
from edgewise.ir.core import Op
from edgewise.ir.dtypes import DType, bool_, i32, i64
from edgewise.ir.keys import Order, storage
from edgewise.lowering.native.builder import Register, Span, Variable
from edgewise.lowering.native.elementwise import apply
from edgewise.lowering.native.integer_sort import sort
from edgewise.lowering.native.launch import Kernel
from edgewise.lowering.native.nest import Line, Tile


def order_for(op: Op) -> Order:
    """That in which what a sort, a top_k or a kth puts first has the least key."""
    is_descending = op.attrs.get("descending") or op.attrs.get("largest")
    return Order(op.operands[0].dtype, largest=not is_descending, nan_wins=False)


def store_kept(address: Register, x: Register, mask: Register) -> None:
    """Stores 64 bytes, with the lanes of the mask first.

    A table has the shuffle for each mask. LLVM's own `vector.compress` is fast only with AVX-512.
    """
    code, lanes, words = x.code, x.width // 2, x.dtype.itemsize // 4
    orders = (sorted(range(8), key=lambda w: not m >> w // words & 1) for m in range(2**lanes))
    table = code.table(f"kept_first_{x.dtype}", b"".join(map(bytes, orders)))
    for which in (0, 1):
        part, kept = x.half(which).bitcast(i32), mask >> which * lanes & 2**lanes - 1
        order = code.load(table + kept * 8, dtypes.u8, 8).cast(i32)
        code.store(address, code.vector([part.lane(order.lane(n)) for n in range(8)]))
        address += kept.intrinsic("ctpop") * x.dtype.itemsize


def position_bits(length: int) -> int:
    return (length - 1).bit_length()


@dataclass(frozen=True)
class Ranked(Kernel):
    order: Order
    """The least key comes first."""
    has_values: bool
    has_indices: bool

    @property
    def rank_type(self) -> DType:
        return i64 if self.order.dtype.itemsize == 8 else i32

    @property
    def is_packed(self) -> bool:
        """Otherwise an entry is just the key."""
        return True

    @property
    def entry_type(self) -> DType:
        return i64 if self.is_packed else self.rank_type

    @property
    def width(self) -> int:
        return 64 // self.entry_type.itemsize

    def signed(self, key: Register) -> Register:
        """In a type that NumPy sorts fast, and in the same order."""
        wide = key.cast(self.rank_type)
        return (
            wide ^ dtypes.limits(wide.dtype)[0] if key.dtype in (dtypes.u32, dtypes.u64) else wide
        )

    def unsigned(self, entry: Register) -> Register:
        return self.signed(entry.cast(storage(self.order.dtype))).cast(storage(self.order.dtype))

    def rank(self, x: Register) -> Register:
        order = self.order
        ranking = order.rank_of if self.is_packed else lambda x: order.rank(order.key(x))
        return self.signed(apply(ranking, x))

    def collect(
        self,
        line: Line,
        positions: tuple[Register, Register],
        ranks: tuple[Register, Register],
        entries: Span,
        count: Variable,
        room: Register,
        bits: Register,
    ) -> Register:
        """Appends the entries of the elements with ranks from the first to the last, in order.

        It keeps to its `room` even if another thread is changing the array. It tells whether it
        saw a key that is not its own rank.
        """
        code, odd = room.code, room.code.variable(0)
        for i, width in code.sweep(*positions, self.width):
            x = line.element(i, width)
            rank = self.rank(x)
            if not self.is_packed:
                entry = self.signed(apply(self.order.key, x))
                odd.set(odd.get() | entry.differs(rank).mask())
            elif self.rank_type == i32:
                entry = rank.cast(i64) << bits | code.iota(width) + i
            else:
                entry = rank >> bits << bits | code.iota(width) + i
            keep, used = (rank >= ranks[0]) & (rank <= ranks[1]), count.get()
            kept = keep.mask().intrinsic("ctpop").min(room - used)
            count.set(used + kept)
            if width == 1:
                with code.when(kept.cast(bool_)):
                    entries[used] = entry
                continue
            with code.either(kept.equals(width)) as (every, some):
                with every:
                    entries[used] = entry
                with some:
                    spare = Span(code.on_stack(8), entry.dtype)
                    fits = used + width <= room
                    to = fits.select((entries + used).address, spare.address)
                    store_kept(to, entry, keep.mask())
                    with code.loop(0, fits.select(0, kept)) as j:
                        entries[used + j] = spare[j]
        return odd.get().differs(0)

    def sort_packed(self, line: Line, entries: Span, count: Register, bits: Register) -> None:
        sort(entries, count)
        if self.rank_type == i32:
            return
        code, first = count.code, count.code.variable(0)
        low = (code.constant(1) << bits) - 1
        with code.loop(1, count + 1) as end:
            is_tied = (entries[end.min(count - 1)] >> bits).equals(entries[end - 1] >> bits)
            with code.when(~is_tied | end.equals(count)):
                with code.when(end - first.get() > 1):
                    with code.loop(first.get(), end) as j:
                        position = entries[j] & low
                        entries[j] = (self.rank(line.element(position)) & low) << bits | position
                    sort(entries + first.get(), end - first.get())
                first.set(end)

    def write_packed(
        self,
        tile: Tile,
        line: Line,
        entries: Span,
        start: Register,
        count: Register,
        bits: Register,
    ) -> None:
        """The indices come last, as they may take the entries' place."""
        code = tile.code
        low = (code.constant(1) << bits) - 1
        if self.has_values:
            with code.loop(0, count) as j:
                line.write(tile.results[0], start + j, line.element(entries[j] & low))
        if self.has_indices:
            for j, width in code.sweep(0, count, self.width):
                line.write(tile.results[-1], start + j, entries.vector(j, width) & low)
