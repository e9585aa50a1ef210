"""Buffers that a loop hands round, as in `u, new = new, u`.

Which of them a write reaches depends on the iteration. So the loop also carries the number of the
array that each variable holds, and afterwards each array gets its own elements back.
"""

from collections.abc import Mapping, Sequence

from edgewise.frontend.capture.flow.aliases import Aliases, Position
from edgewise.frontend.capture.flow.forms import Leaf
from edgewise.frontend.mutation.memory import InMemory, change
from edgewise.ir import ops
from edgewise.ir.builder import Builder
from edgewise.ir.core import Value
from edgewise.ir.types import SIZE


class Swaps:
    def __init__(
        self,
        starts: Mapping[Position, Leaf],
        params: Mapping[Position, InMemory],
        ends: Mapping[Position, Leaf],
        shared: Aliases,
    ) -> None:
        positions = {id(x): position for position, x in params.items()}
        self._from = {
            position: positions[id(end.item)]
            for position, end in ends.items()
            if id(end.item) in positions and position in starts and starts[position].owners
        }
        self.arrays: list[InMemory] = [starts[position].item for position in self._from]
        ids = set(map(id, self.arrays))
        others = {known for position, known in shared.outer if position not in self._from}
        own = {known for position, known in shared.outer if position in self._from}
        are_apart = own == ids and ids.isdisjoint(others) and len(ids) == len(self.arrays)
        are_apart &= all(self._from.keys().isdisjoint(pair) for pair in shared.pairs)
        is_round = self._from.keys() == set(self._from.values())
        if not (is_round and are_apart and all(x._view is None for x in self.arrays)):
            self._from, self.arrays = {}, []

    def start(self) -> list[Value]:
        return [ops.splat(i, SIZE) for i in range(len(self.arrays))]

    def carried_by(self, region: Builder) -> list[Value]:
        numbers = {position: region.param(SIZE) for position in self._from}
        return [numbers[source] for source in self._from.values()]

    def hand_back(self, numbers: Sequence[Value], results: Mapping[Position, InMemory]) -> None:
        for i, x in enumerate(self.arrays):
            elements = x._held
            for number, position in zip(numbers, self._from, strict=True):
                is_it = ops.spread(ops.eq(number, i), x.shape)
                elements = ops.select(is_it, results[position]._held, elements)
            change(x, elements, None)
