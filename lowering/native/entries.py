"""What sort and top_k share: a row's elements as integers that NumPy's vectorized sort can take.

That sort is not stable. So where positions are wanted, an *entry* has the element's rank above its
position, and no two are equal. A 64-bit rank gives up its low bits for that, and the entries that
then tie are sorted again by those.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from edgewise.ir import dtypes
from edgewise.ir.core import Op
from edgewise.ir.dtypes import DType, bool_, i32, i64
from edgewise.ir.formulas import Formula
from edgewise.ir.keys import Order, storage
from edgewise.ir.strides import dense_strides
from edgewise.lowering.native.builder import Register, Span, Variable
from edgewise.lowering.native.elementwise import apply
from edgewise.lowering.native.launch import Kernel
from edgewise.lowering.native.nest import (
    Buffers,
    Line,
    Nest,
    Tile,
    axes_of,
    main_input,
    merged,
    split_last,
)

SORTS = {i32: "edgewise_numpy_sort_i32", i64: "edgewise_numpy_sort_i64"}
"""The runtime gives these names to NumPy's functions."""


def nest_along(op: Op, formula: Formula, buffers: Buffers) -> Nest:
    inputs = list(map(buffers.input, formula.leaves))
    shape, result = op.operands[0].type.static_shape, op.results[0].type.static_shape
    axes = axes_of(inputs, shape, dense_strides(result))
    along = axes.pop(op.attrs["axis"])
    others = merged(axes, main_input(inputs))
    return Nest(inputs, buffers.results, *split_last(others, inputs), along)


def sort(items: Span, count: Register) -> None:
    """Sorted input is common, and a look at other input ends at once."""
    code = count.code
    i = code.variable(1)
    with code.while_(
        lambda: _and_then(i.get() < count, lambda: items[i.get() - 1] <= items[i.get()])
    ):
        i.set(i.get() + 1)
    with code.when(i.get() < count):
        code.invoke(SORTS[items.dtype], items.address, count, 0)


def _and_then(first: Register, second: Callable[[], Register]) -> Register:
    both = first.code.variable(first)
    with first.code.when(first):
        both.set(second())
    return both.get()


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
    ) -> None:
        """Appends the entries of the elements with ranks from the first to the last, in order.

        It keeps to its `room` even if another thread is changing the array.
        """
        code = room.code
        for i, width in code.sweep(*positions, self.width):
            x = line.element(i, width)
            rank = self.rank(x)
            if not self.is_packed:
                entry = self.signed(apply(self.order.key, x))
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
                    code.store(to, entry.compressed(keep))
                    with code.loop(0, fits.select(0, kept)) as j:
                        entries[used + j] = spare[j]

    def sort_packed(self, line: Line, entries: Span, count: Register, bits: Register) -> None:
        sort(entries, count)
        if self.rank_type == i32:
            return
        code, start = count.code, count.code.variable(0)
        low = (code.constant(1) << bits) - 1
        with code.while_(lambda: start.get() < count):
            first, end = start.get(), code.variable(start.get() + 1)
            high = entries[first] >> bits
            with code.while_(
                lambda: _and_then(
                    end.get() < count, lambda: (entries[end.get()] >> bits).equals(high)
                )
            ):
                end.set(end.get() + 1)
            with code.when(end.get() - first > 1):
                with code.loop(first, end.get()) as j:
                    position = entries[j] & low
                    entries[j] = (self.rank(line.element(position)) & low) << bits | position
                sort(entries + first, end.get() - first)
            start.set(end.get())

    def write_packed(
        self,
        tile: Tile,
        line: Line,
        entries: Span,
        start: Register,
        count: Register,
        bits: Register,
    ) -> None:
        code = tile.code
        low = (code.constant(1) << bits) - 1
        if self.has_indices:
            for j, width in code.sweep(0, count, self.width):
                positions = entries.vector(j, width) & low
                line.write(tile.results[-1], start + j, positions.cast(tile.results[-1].dtype))
        if self.has_values:
            with code.loop(0, count) as j:
                line.write(tile.results[0], start + j, line.element(entries[j] & low))
