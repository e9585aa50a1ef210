"""Decides, for one region, which values are stored and which slots may be overwritten.

A region *owns* the slots that nothing outside it will read. It overwrites one once the few live
values that read it have been stored elsewhere. So an array is copied only if most of its old value
is needed later.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from edgewise.ir.core import Value
from edgewise.ir.dtypes import DType
from edgewise.lowering.native.loops.slots import FEW, Slot, Storage
from edgewise.lowering.native.loops.sweeps import fill
from edgewise.lowering.native.loops.tensors import Stored, Tensor, only_element, uniform

LONGEST_FORMULA = 48
_SHORT_FORMULA = 4
"""One that reads little memory, as a mask's, is computed again sooner than it is loaded."""


class Frame:
    def __init__(self, storage: Storage, owned: Iterable[Slot], reads: Iterable[Value]) -> None:
        """`reads` has each value once for every op that reads it."""
        self.storage, self.code = storage, storage.code
        self.owned = dict.fromkeys(owned)
        self._values: dict[Value, Tensor] = {}
        self._reads_left = Counter(reads)
        self._busy: set[Slot] = set()

    def __getitem__(self, x: Value) -> Tensor:
        return self._values[x]

    def define(self, values: Sequence[Value], tensors: Sequence[Tensor]) -> None:
        """A single element is read at once. Another value is stored if several ops need it."""
        read = {x: held for x, held in zip(values, tensors, strict=True) if self._reads_left[x]}
        self._values |= read
        for x, held in read.items():
            if held.size == 1 and (held.slots or held.cost):
                self._values[x] = uniform(only_element(held), held.shape)
            elif self._reads_left[x] > 1 or held.cost > LONGEST_FORMULA:
                self.repeatable(x)

    def begin(self, operands: Iterable[Value]) -> None:
        """Starts an op. Its operands stay where they are until the next one."""
        self._values = {x: held for x, held in self._values.items() if self._reads_left[x]}
        self._reads_left.subtract(set(operands))
        self._busy.clear()

    def fresh(self, shape: tuple[int, ...], dtype: DType) -> Stored:
        size, slot = math.prod(shape), None
        if size > FEW:
            in_use = self._busy.union(*(x.slots for x in self._values.values()))
            alike = (x for x in self.owned if (x.size, x.dtype) == (size, dtype))
            slot = next((x for x in alike if x not in in_use), None)
        slot = slot or self.storage.slot(size, dtype)
        self.owned[slot] = None
        self._busy.add(slot)
        return Stored.filling(slot, shape)

    def copy(self, x: Tensor) -> Stored:
        fill(target := self.fresh(x.shape, x.dtype), x)
        return target

    def store(self, x: Value) -> Stored:
        """From now on, x is read from a slot of its own."""
        self._busy |= self[x].slots
        self._values[x] = stored = self.copy(self[x])
        return stored

    def repeatable(self, x: Value) -> Tensor:
        """x, for one who reads its elements more than once."""
        held = self[x]
        reads_little = _SHORT_FORMULA * sum(slot.size for slot in held.slots) <= held.size
        return self.store(x) if held.cost > _SHORT_FORMULA * reads_little else held

    def release(self, x: Value, needed: Sequence[Value] = (), in_any_order: bool = False) -> bool:
        """Makes x the only reader of its slot, if that is cheaper than a copy, and tells if it is.

        The values that are `needed` by the present op count as live.
        """
        held = self[x]
        if not isinstance(held, Stored) or held.slot not in self.owned:
            return False
        readers = [
            y
            for y, other in self._values.items()
            if held.slot in other.slots and (self._reads_left[y] or y in needed)
        ]
        if not held.fills_slot(in_any_order) or sum(self[y].size for y in readers) >= held.size:
            return False
        for y in readers:
            self.store(y)
        return True

    def take(self, x: Value, needed: Sequence[Value] = (), in_any_order: bool = False) -> Stored:
        """x in a slot that may be overwritten."""
        held = self[x]
        is_released = self.release(x, needed, in_any_order)
        return held if is_released and isinstance(held, Stored) else self.copy(held)

    def take_all(self, values: Sequence[Value], needed: Sequence[Value] = ()) -> list[Stored]:
        """Each in a slot of its own. Those that must be stored anyway go first, and free others."""
        for x in values:
            held = self[x]
            if held.slots and not (isinstance(held, Stored) and held.fills_slot()):
                self.store(x)
        return [self.take(x, [*values[i + 1 :], *needed]) for i, x in enumerate(values)]

    def hand_over(self, values: Sequence[Value]) -> list[Slot]:
        """The slots of these values that nothing reads after the present op."""
        slots = (held.slot for x in values if isinstance(held := self[x], Stored))
        live = set[Slot]().union(*(x.slots for y, x in self._values.items() if self._reads_left[y]))
        return [slot for slot in slots if slot in self.owned and slot not in live]
