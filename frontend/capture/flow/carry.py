"""What a rolled loop passes from one iteration to the next. It grows as the body is traced."""

from collections.abc import Mapping, Set
from typing import Any

from edgewise.frontend.capture.conversion import Conversion
from edgewise.frontend.capture.facts import Place
from edgewise.frontend.capture.flow import aliases
from edgewise.frontend.capture.flow.aliases import Aliases
from edgewise.frontend.capture.flow.changes import Key, form_of, is_needed
from edgewise.frontend.capture.flow.forms import Outcome
from edgewise.frontend.capture.flow.joins import Join
from edgewise.frontend.mutation.memory import InMemory, Journal, change
from edgewise.ir.location import Location


class Carry(Join):
    def __init__(self, conversion: Conversion, needed_first: Set[str], where: Location) -> None:
        super().__init__({}, {})
        self._conversion, self._needed_first, self._where = conversion, needed_first, where
        self.starts: dict[Key, Outcome] = {}
        self.ends: dict[Key, Outcome] = {}
        """Of the last iteration that was traced."""
        self.aliases = Aliases()
        """Among the leaves, wherever an iteration starts."""
        self.doubted: dict[int, tuple[InMemory, Any]] = {}
        self.is_outer = Journal().is_older
        self._seen: dict[Key, list[Outcome]] = {}

    def widen(self, places: Mapping[Key, Place], ends: Mapping[Key, Outcome]) -> None:
        """Makes room for what an iteration has left. The places hold their first values again."""
        for key, place in places.items():
            if key not in self.places:
                self.places[key] = place
                if is_needed(place, self._needed_first):
                    self.starts[key] = Outcome(place.before, self._where)
                    self._seen[key] = [self.starts[key]]
        for key, end in ends.items():
            self._seen.setdefault(key, []).append(end)
        seen = self._seen.items()
        self.forms = {key: form_of(self.places[key], xs, may_shrink=True) for key, xs in seen}
        self._share(self.starts, lambda _: True)

    def take_in(
        self, places: Mapping[Key, Place], ends: dict[Key, Outcome], doubted: Mapping[int, Any]
    ) -> bool:
        """`widen`, for a trace of the body. Says whether there was room enough already."""
        old, size = self.forms, self._size()
        self.ends = ends
        self.widen(places, ends)
        self._share(ends, self.is_outer)
        self.doubted |= {key: x for key, x in doubted.items() if self.is_outer(x[0])}
        return size == self._size() and all(x.is_like(old[k]) for k, x in self.forms.items())

    def _size(self) -> list[int]:
        return [len(x) for x in (self.places, self.forms, self.aliases, self.doubted)]

    def _share(self, outcomes: Mapping[Key, Outcome], is_outer: Any) -> None:
        leaves = self.leaves(outcomes)
        aliases.demand_traced(self._conversion, (x.host for x in leaves.values()))
        self.aliases.add(leaves, is_outer)

    def restore(self) -> None:
        for place in self.places.values():
            place.write(place.before)

    def cast_doubts(self) -> None:
        for x, doubt in self.doubted.values():
            change(x, x._held, doubt)
