"""Finds the integer at one place of a row's sorted order, in linear time on any input.

Each round takes two pivots from a sample, just below and above the place, and in one vector pass
keeps what lies between them. After a miss, the next round keeps the side that has the place. After
one that keeps more than half, the next halves the range of the values, which a 64-bit range allows
only 64 times. The few that are left are sorted, and serve the neighbouring places too.
"""

from collections.abc import Callable

from edgewise.ir import dtypes
from edgewise.ir.dtypes import DType, f64, i64
from edgewise.lowering.native.builder import Register, Span
from edgewise.lowering.native.entries import store_kept
from edgewise.lowering.native.integer_sort import sort, spread_evenly

FEW = 256
"""So many are sorted sooner than narrowed down."""
_LARGEST_SAMPLE = 4096
_SLACK = 32
"""Vectors are read and written whole, before and after a buffer's items."""
_SAMPLE, _HALVE, _KEEP = range(3)

Reader = Callable[[Register, int], Register]
"""Gives so many of a row's integers, from a position on."""


def scratch_bytes(length: int, dtype: DType) -> int:
    return 2 * (length + 2 * _SLACK) * dtype.itemsize


class Quickselect:
    """Holds a run of the sorted order: `count` items from the place `first` on."""

    def __init__(self, scratch: Span, length: Register, few: Register) -> None:
        self.code = code = length.code
        self._dtype, self._length, self._few = scratch.dtype, length, few
        self._least, self._most = (
            code.constant(x, scratch.dtype) for x in dtypes.limits(scratch.dtype)
        )
        self._width = 64 // scratch.dtype.itemsize
        buffers = scratch + _SLACK, scratch + length + 3 * _SLACK
        self._buffers = [code.variable(buffer.address) for buffer in buffers]
        self._first, self._count = code.variable(0), code.variable(0)
        self._floor, self._ceiling = code.variable(self._least), code.variable(self._most)
        self.greatest = code.variable(self._least)
        """The row's, once anything is held."""

    @property
    def _items(self) -> Span:
        return Span(self._buffers[0].get(), self._dtype)

    @property
    def _spare(self) -> Span:
        return Span(self._buffers[1].get(), self._dtype)

    def _swap(self) -> None:
        items, spare = self._items, self._spare
        self._buffers[0].set(spare.address)
        self._buffers[1].set(items.address)

    def forget(self) -> None:
        self._count.set(0)

    def is_empty(self) -> Register:
        return self._count.get().equals(0)

    def at(self, read: Reader, place: Register) -> Register:
        first = self._first.get()
        with self.code.when((place < first) | (place >= first + self._count.get())):
            self._narrow(read, place)
        found = self.code.variable(self._floor.get())
        with self.code.when(self._floor.get() < self._ceiling.get()):
            found.set(self._items[place - self._first.get()])
        return found.get()

    def count_below(self, item: Register) -> Register:
        """For an item that `at` has just given."""
        stored = (self._floor.get() < self._ceiling.get()).select(self._count.get(), 0)
        return self._first.get() + self.code.first_where(
            0, stored, lambda j: self._items[j] >= item
        )

    def slide(self, leaving: Register, entering: Register) -> None:
        """Exchanges one item for another, where all are held. It does not keep `greatest`."""
        items, spare, width = self._items, self._spare, self._width
        items[-1], items[self._length] = self._least, self._most

        def without(j: Register) -> Register:
            here = items.vector(j, width)
            return (here < leaving).select(here, items.vector(j + 1, width))

        with self.code.loop(0, self._length, width) as j:
            spare[j] = without(j).min(entering).max(without(j - 1))
        self._swap()

    def _narrow(self, read: Reader, place: Register) -> None:
        code, first, count, floor, ceiling = (
            self.code,
            self._first,
            self._count,
            self._floor,
            self._ceiling,
        )
        first.set(0)
        count.set(self._length)
        floor.set(self._least)
        ceiling.set(self._most)
        plan = code.variable((self._length <= self._few).select(_KEEP, _SAMPLE))
        is_stored, goes_on = (code.variable(code.constant(x, dtypes.bool_)) for x in (False, True))
        low, high = code.variable(self._least), code.variable(self._most)
        under, inside = code.variable(0), code.variable(0)
        with code.while_(goes_on.get):
            middle = (floor.get() & ceiling.get()) + ((floor.get() ^ ceiling.get()) >> 1)
            low.set(plan.get().equals(_KEEP).select(floor.get(), middle))
            high.set(plan.get().equals(_KEEP).select(ceiling.get(), middle))
            wanted, items = place - first.get(), self._items
            with code.either(is_stored.get()) as branches:
                for branch, source in zip(branches, (items.vector, read), strict=True):
                    with branch:
                        with code.when(plan.get().equals(_SAMPLE)):
                            for pivot, new in zip(
                                (low, high), self._pivots(source, wanted), strict=True
                            ):
                                pivot.set(new)
                        counts = self._keep(source, low.get(), high.get(), source is read)
                        under.set(counts[0])
                        inside.set(counts[1])
            is_lower, is_higher = wanted < under.get(), wanted >= under.get() + inside.get()
            with code.either(is_lower | is_higher) as (miss, hit):
                with miss:
                    ceiling.set(is_lower.select(low.get() - 1, ceiling.get()))
                    floor.set(is_higher.select(high.get() + 1, floor.get()))
                    with code.when(plan.get().equals(_KEEP)):  # Another thread is changing the row.
                        ceiling.set(floor.get())
                        goes_on.set(False)
                    plan.set(_KEEP)
                with hit:
                    plan.set((inside.get() * 2 > count.get()).select(_HALVE, _SAMPLE))
                    first.set(first.get() + under.get())
                    count.set(inside.get())
                    floor.set(low.get())
                    ceiling.set(high.get())
                    is_stored.set(True)
                    self._swap()
                    goes_on.set((inside.get() > self._few) & (low.get() < high.get()))
        with code.when(floor.get() < ceiling.get()):
            sort(self._items, count.get())

    def _pivots(self, read: Reader, place: Register) -> tuple[Register, Register]:
        """They lie 2.5 standard deviations from the place's estimate."""
        code, count = self.code, self._count.get()
        size = (count.cast(f64).intrinsic("sqrt").cast(i64) * 2).min(_LARGEST_SAMPLE).min(count)
        sample = self._spare
        with code.loop(0, size) as i:
            sample[i] = read(spread_evenly(i, count), 1)
        sort(sample, size)
        share = place.cast(f64) / count.cast(f64)
        estimate = share * size.cast(f64)
        margin = (estimate * (-share + 1) * 6.25).intrinsic("sqrt").cast(i64) + 2
        low, high = estimate.cast(i64) - margin, estimate.cast(i64) + margin
        return (
            (low < 0).select(self._floor.get(), sample[low.max(0)]),
            (high >= size).select(self._ceiling.get(), sample[high.min(size - 1)]),
        )

    def _keep(
        self, read: Reader, low: Register, high: Register, is_row: bool
    ) -> tuple[Register, Register]:
        """Counts those below `low`, and those from it to `high`, which it stores if they differ."""
        code, spare = self.code, self._spare
        under, inside = code.variable(0), code.variable(0)
        stores, greatest = (
            (low < high).select(-1, 0),
            code.variable(self._least.spread(self._width)),
        )
        for i, width in code.sweep(0, self._count.get(), self._width):
            x = read(i, width)
            is_inside, to = ((x >= low) & (x <= high)).mask(), spare + (inside.get() & stores)
            if width == 1:
                to[0] = x
            else:
                store_kept(to.address, x, is_inside)
            under.set(under.get() + (x < low).mask().intrinsic("ctpop"))
            inside.set(inside.get() + is_inside.intrinsic("ctpop"))
            greatest.set(greatest.get().max(x))
        if is_row:
            self.greatest.set(greatest.get().across("max"))
        return under.get(), inside.get()
