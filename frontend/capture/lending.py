"""Arrays from outside that a trace holds without a copy, since each call passes them anew."""

from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.capture import facts
from edgewise.frontend.capture.kinds import Kind, kind_of
from edgewise.frontend.capture.outside import Outside
from edgewise.frontend.mutation.buffers import owner_of
from edgewise.ir import dtypes


class View(NamedTuple):
    """Where a transpose, a row or a reshape lies in a contiguous array."""

    shape: tuple[int, ...]
    dtype: Any
    offset: int
    strides: tuple[int, ...]

    def of(self, array: np.ndarray) -> np.ndarray:
        memory = array.ravel("K").view(np.uint8)
        return np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)


class Loan(NamedTuple):
    constant: np.ndarray
    source: Any
    """The NumPy array or the Array that the function found."""
    view: View | None


class Loans:
    def __init__(self, outside: Outside) -> None:
        self._outside = outside
        self._made: dict[Any, Loan] = {}
        self.by_constant: dict[int, Loan] = {}

    def lend(self, data: Any) -> np.ndarray | None:
        found = self._source(data)
        if found is None:
            return None
        source, view = found
        if (saved := self._outside.fact(facts.Bytes, source)) and not saved.holds():
            return None
        if (key := (id(source), view)) not in self._made:
            is_numpy = isinstance(data, np.ndarray)
            loan = Loan((np.asarray(data) if is_numpy else data._on_host()).view(), source, view)
            self._made[key] = self.by_constant[id(loan.constant)] = loan
        return self._made[key].constant

    def _source(self, data: Any) -> tuple[Any, View | None] | None:
        kind = kind_of(data)
        if kind is Kind.DEVICE_ARRAY and data in self._outside and data.sharding is None:
            return (data, None) if data.ndim else None
        if kind is not Kind.ARRAY or data.size <= 1 or data.dtype not in dtypes.ALL:
            return None
        if data in self._outside:
            return data, None
        known = self._outside.arrays.get(id(owner_of(data)), ())
        if len(known) != 1 or not (known[0].flags.c_contiguous or known[0].flags.f_contiguous):
            return None
        (start, end), (low, high) = map(np.lib.array_utils.byte_bounds, (known[0], data))
        view = View(data.shape, data.dtype, data.ctypes.data - start, data.strides)
        return (known[0], view) if start <= low and high <= end else None

    def before_writes(self, changed: list[facts.Fact]) -> dict[int, np.ndarray]:
        """What the constants held when they were lent, for arrays that NumPy has written since."""
        written = [fact for fact in changed if isinstance(fact, facts.Bytes)]
        sources = {id(fact.holder) for fact in written}
        loans = {key: x for key, x in self.by_constant.items() if id(x.source) in sources}
        if not loans:
            return {}
        after = [fact.now() for fact in written]
        for fact in reversed(written):
            fact.undo()
        copies = {key: loan.constant.copy() for key, loan in loans.items()}
        for fact, saved in zip(written, after, strict=True):
            fact.write(saved)
        return copies
