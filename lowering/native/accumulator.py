"""How many elements are added, multiplied, or joined by min or max.

Floats are added in float64, and ordered by keys, of which the best is the largest.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass

from edgewise.ir import dtypes
from edgewise.ir.dtypes import DType, f64
from edgewise.ir.keys import Order, storage
from edgewise.ir.ops.indexing import neutral
from edgewise.lowering.native.builder import Code, Register
from edgewise.lowering.native.elementwise import apply, converted, widened

WIDTH = 16
_BLOCK = 32 * WIDTH
_JOINS: dict[str, Callable[[Register, Register], Register]] = {
    "add": operator.add,
    "mul": operator.mul,
    "max": Register.max,
    "min": Register.max,
}


@dataclass(frozen=True)
class Accumulator:
    combine: str
    dtype: DType

    @property
    def _order(self) -> Order | None:
        is_arithmetic = self.combine in ("add", "mul")
        return None if is_arithmetic else Order(self.dtype, largest=self.combine == "max")

    @property
    def type(self) -> DType:
        """In which the totals are held."""
        if self._order:
            return storage(self.dtype)
        is_wide = self.combine == "add" and self.dtype in dtypes.FLOAT
        return f64 if is_wide else dtypes.widened(self.dtype)

    def nothing(self, code: Code, width: int = 1) -> Register:
        return self.enter(code.constant(neutral(self.combine, self.dtype), self.dtype, width))

    def enter(self, x: Register) -> Register:
        return apply(self._order.key, x) if self._order else widened(x).cast(self.type)

    def join(self, total: Register, term: Register) -> Register:
        return _JOINS[self.combine](total, term)

    def leave(self, total: Register) -> Register:
        return apply(self._order.element, total) if self._order else converted(total, self.dtype)

    def across(self, totals: Register) -> Register:
        while totals.width > 2:
            totals = self.join(totals.half(0), totals.half(1))
        return self.join(totals.lane(0), totals.lane(1))

    def total(
        self, term: Callable[[Register, int], Register], start: Register, stop: Register
    ) -> Register:
        """Of terms that have entered."""
        code, rest = start.code, stop - (stop - start) % WIDTH
        total = code.variable(self.nothing(code))
        with code.when(rest > start):
            in_blocks = self.combine == "add" and self.dtype == f64
            lanes = (
                self._in_blocks(term, start, rest) if in_blocks else self._lanes(term, start, rest)
            )
            total.set(self.across(lanes))
        with code.loop(rest, stop) as i:
            total.set(self.join(total.get(), term(i, 1)))
        return total.get()

    def _lanes(
        self, term: Callable[[Register, int], Register], start: Register, stop: Register
    ) -> Register:
        totals = start.code.variable(self.nothing(start.code, WIDTH))
        with start.code.loop(start, stop, WIDTH) as i:
            totals.set(self.join(totals.get(), term(i, WIDTH)))
        return totals.get()

    def _in_blocks(
        self, term: Callable[[Register, int], Register], start: Register, stop: Register
    ) -> Register:
        """No type is wider, so what is lost in adding each block is kept."""
        code = start.code
        totals, lost = (code.variable(self.nothing(code, WIDTH)) for _ in range(2))
        with code.loop(start, stop, _BLOCK) as first:
            block = self._lanes(term, first, (first + _BLOCK).min(stop))
            total, error = two_sum(totals.get(), block)
            totals.set(total)
            lost.set(lost.get() + error)
        return compensated(totals.get(), lost.get())


def two_sum(a: Register, b: Register) -> tuple[Register, Register]:
    """The sum, and what its rounding has lost. It is Knuth's."""
    both = a + b
    return both, (a - (both - (both - a))) + (b - (both - a))


def compensated(total: Register, lost: Register) -> Register:
    return ((lost > 0) | (lost < 0)).select(total + lost, total)  # Beside an infinity it is NaN.
