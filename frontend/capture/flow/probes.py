"""Iterations that Python runs while they are recorded, to see whether the rest can be rolled.

They show an effect before it is too late. If they leave each variable as later ones will find it,
they are taken back, and rolled with the rest.
"""

from edgewise.frontend.capture.flow import aliases, appends
from edgewise.frontend.capture.flow.branches import line_at
from edgewise.frontend.capture.flow.changes import Key, Recording, is_needed
from edgewise.frontend.capture.flow.forms import Disagreement, Form, Outcome
from edgewise.frontend.capture.flow.rolling import Rolling
from edgewise.frontend.capture.flow.variables import Variables
from edgewise.frontend.capture.rewriting.liveness import Site
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core.operands import is_embedded
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import builder


class Probe(Recording):
    def __init__(self, watch: Watch, variables: Variables, site: Site, first: int) -> None:
        super().__init__(watch, variables, site)
        self._site, self._first_op = site, len(builder.current().ops)
        self.first = first
        """The number of its first iteration."""
        self._is_taken_back, self._lines = False, watch.printer.counts["lines"]

    @property
    def can_be_taken_back(self) -> bool:
        """Not a line that has been written."""
        return not self.appended and self._watch.printer.counts["lines"] == self._lines

    def judge(self) -> bool:
        """After `finish`: whether the variables have the types that they had."""
        aliases.demand_traced(self._watch.conversion, self.host_arrays)
        where = line_at(self._variables, self._site.line)
        needed = self._variables.needed_by_next_step(self._site)
        places = self.places.items()
        self._ends = {key: Outcome(x.now(), where) for key, x in places if is_needed(x, needed)}
        self.undo()
        is_steady = all(map(self._is_steady, self._ends))
        self.redo()
        return is_steady

    def _is_steady(self, key: Key) -> bool:
        place, end = self.places[key], self._ends[key]
        if not is_needed(place, self._site.at_body):
            return True
        start = Outcome(place.before, end.where)
        try:
            form = Form.of("", [start, end])
        except Disagreement:
            return False
        owners = (x for leaf in form.leaves_of(start).values() for x in leaf.owners)
        return form.is_exact(start, end) and not any(id(x) in self.journal.before for x in owners)

    def take_back(self) -> None:
        self.undo()
        builder.current().discard(self._first_op, is_embedded)
        self._variables.has_left, self._is_taken_back = False, True

    def inform(self, rolling: Rolling) -> None:
        """What is known of the carry saves a pass."""
        if self._is_taken_back:
            rolling.carry.widen(self.places, self._ends)
        for items, length in self.appended.values():
            rolling.carry.widen(appends.tails_of(self, items, length) or {}, {})
        for key, end in self._ends.items():
            if not all(issubclass(type(x.item), Tracer) for x in end.leaves):
                rolling.numbers.add(key)
