"""The places that a branch or a loop changes, as the values of its op."""

from collections.abc import Iterator, Mapping
from typing import Any

from edgewise.frontend.capture.facts import MISSING, Place
from edgewise.frontend.capture.flow.aliases import Position
from edgewise.frontend.capture.flow.changes import Key
from edgewise.frontend.capture.flow.forms import Form, Leaf, Outcome
from edgewise.frontend.capture.flow.variables import Variable
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.core import Value
from edgewise.ir.types import TensorType

Leaves = dict[Position, MutableTracer]


class Join:
    def __init__(self, places: dict[Key, Place], forms: dict[Key, Form]) -> None:
        self.places = places
        """Each with what it held `before`."""
        self.forms = forms
        """Of those that later code needs."""

    @property
    def types(self) -> list[TensorType]:
        return [type for form in self.forms.values() for type in form.types]

    def leaves(self, outcomes: Mapping[Key, Outcome]) -> dict[Position, Leaf]:
        found = ((key, self.forms[key].leaves_of(x)) for key, x in outcomes.items())
        return {(key, i): x for key, leaves in found for i, x in leaves.items()}

    def packed(self, outcomes: Mapping[Key, Outcome]) -> list[Value]:
        return [x for key, form in self.forms.items() for x in form.packed(outcomes.get(key))]

    def unpacked(
        self, values: Iterator[Value], known: Mapping[Position, Any] = {}
    ) -> tuple[dict[Key, Any], Leaves]:
        """What each place gets, and the new tracers in that. `known` leaves need none."""
        nested: dict[Key, Any] = {}
        leaves: Leaves = {}
        for key, form in self.forms.items():
            given = {i: x for (place, i), x in known.items() if place == key}
            nested[key], new = form.unpacked(values, given)
            leaves |= {(key, i): x for i, x in new.items()}
        return nested, leaves

    def write(self, nested: Mapping[Key, Any]) -> None:
        """A variable that nothing needs is unbound."""
        for key, place in self.places.items():
            if key in nested or (isinstance(place, Variable) and key not in self.forms):
                place.write(nested.get(key, MISSING))
