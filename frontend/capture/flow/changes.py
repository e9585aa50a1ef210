"""Records what a stretch of the user's code changes, so that it can be taken back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any

from edgewise.frontend.capture import facts
from edgewise.frontend.capture.effects import Effect
from edgewise.frontend.capture.facts import MISSING, Fact, Place
from edgewise.frontend.capture.flow import lists
from edgewise.frontend.capture.flow.forms import Disagreement, Form, Outcome
from edgewise.frontend.capture.flow.variables import FLAGS, RESULT, VALUE, Variable, Variables
from edgewise.frontend.capture.outside import Outside
from edgewise.frontend.capture.rewriting.liveness import Site
from edgewise.frontend.capture.watch import Watch, fills_a_cache
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import buffers
from edgewise.frontend.mutation.memory import InMemory, Journal, change, journals
from edgewise.ir.errors import TraceError
from edgewise.ir.location import Location

Key = tuple[type, int, Any]
"""Of a place: its class, the id of its holder, and its own key."""


class Elements(Place):
    """Those of a traced array that is written into."""

    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        return Tracer(holder._held)

    def write(self, value: Any) -> None:
        change(self.holder, value._held, self.holder._view)


def key_of(place: Place) -> Key:
    return type(place), id(place.holder), place.key


def is_needed(place: Place, variables: Container[str]) -> bool:
    """Only of a function's own variables is it known when nothing reads them."""
    return not isinstance(place, Variable) or place.key in variables


def name_of(place: Place) -> str:
    names = {RESULT: "the result", VALUE: "this expression", "cell_contents": "a variable"}
    return names.get(place.key, place.key) if isinstance(place.key, str) else "an item"


def form_of(place: Place, outcomes: Sequence[Outcome], may_shrink: bool = False) -> Form:
    form = Form.of(name_of(place), outcomes, may_shrink)
    if not isinstance(place, Variable) and any(x.may_be_unbound for x in form.slots.values()):
        message = f"a traced branch or a loop decides whether there is {place.key!r} in an object"
        raise Disagreement(message, "set it before, on every path")
    return form


def _with_before(place: Place, before: Any) -> Place:
    place.before = before
    return place


def refuse_effect(effect: Effect, where: str) -> TraceError:
    return TraceError(
        f"the function {effect.what} {where}, which is traced just once",
        "do that outside, return what should be kept, or draw with edgewise.random",
        effect.location,
    )


class _Scope(Outside):
    """All that was there before the stretch. It also notes how lists are read."""

    def __init__(self, where: str) -> None:
        super().__init__()
        self._where, self.is_traced_once = where, bool(where)
        self.reads: defaultdict[int, set[int | None]] = defaultdict(set)
        """By the id of a list: the subscripts, and None for any other use but `append`."""

    def add_effect(self, effect: Effect) -> None:
        if self._where:
            raise refuse_effect(effect, self._where)
        super().add_effect(effect)

    def count(self, container: Any) -> None:
        self.reads[id(container)].add(None)
        super().count(container)

    def open(self, container: Any) -> None:
        self.reads[id(container)].add(None)
        super().open(container)

    def item(self, container: Any, key: Any) -> None:
        self.reads[id(container)].add(key if type(key) is int else None)
        super().item(container, key)


class Recording:
    """Starts at once. With `where`, such as "in a traced branch", it lets no effect happen."""

    def __init__(self, watch: Watch, variables: Variables, site: Site, where: str = "") -> None:
        self._watch, self._variables, self._where = watch, variables, where
        self._named = [Variable(variables, x) for x in (*site.assigned, *FLAGS, RESULT, VALUE)]
        self.scope, self.journal = _Scope(where), Journal()
        self.scope.start_at(variables.values_of(site.mentioned))
        watch.add_scope(self.scope, variables.frame)
        journals.open += (self.journal,)
        self.is_open = True

        self.places: dict[Key, Place] = {}
        """What has changed, with what it was `before`."""
        self.doubted: dict[int, tuple[InMemory, Any]] = {}
        self.appended: dict[int, tuple[list[Any], int]] = {}
        """The lists that have grown, with their old lengths."""
        self.host_arrays: list[Any] = []
        """NumPy's own, which the function has made and has now written into."""
        self.effect: Effect | None = None
        self._changed: list[Fact] = []
        self._added: list[list[Any]] = []
        self._after: list[tuple[Place, Any]] = []

    def stop(self) -> None:
        if self.is_open:
            self._watch.drop_scope(self.scope)
            journals.open = tuple(x for x in journals.open if x is not self.journal)
            self.is_open = False

    def finish(self) -> None:
        self.stop()
        self.effect = next(iter(self.scope.effects), None)
        self._changed = [
            x
            for x in self.scope.changed()
            if not (x.holder in self._watch.outside and fills_a_cache(x))
        ]
        found: list[Place] = [x for x in self._named if not x.holds()]
        found += (place for fact in self._changed for place in self._sorted_out(fact))
        for x, held, view in self.journal.before.values():
            if x._view is not view:
                self.doubted[id(x)] = x, x._view
            if x._held is not held:
                found.append(_with_before(Elements(x), Tracer(held)))
        for place in found:
            self.places.setdefault(key_of(place), place)
        self._after = [(place, place.now()) for place in self.places.values()]
        self._added = [items[length:] for items, length in self.appended.values()]
        if self._where and self.effect:
            raise refuse_effect(self.effect, self._where)

    def _sorted_out(self, fact: Fact) -> Iterator[Place]:
        holder, is_outer = fact.holder, fact.holder in self._watch.outside
        if isinstance(fact, facts.Bytes) and buffers.place_of(holder):
            self.host_arrays.append(holder)
        elif is_outer:
            self._has_effect(fact.what, fact.place())
        elif isinstance(fact, Place):
            yield fact
        elif isinstance(fact, facts.Absent):
            yield from (_with_before(place, MISSING) for place in fact.places())
        elif isinstance(fact, facts.Length) and type(holder) is list and len(holder) > fact.before:
            self.appended.setdefault(id(holder), (holder, fact.before))
        elif isinstance(fact, facts.Contents) and (found := self._changed_items(fact)) is not None:
            yield from found
        elif self._where and isinstance(fact, facts.Contents) and type(holder) is list:
            lists.demand_traced(self._watch.conversion, [holder], *fact.before[:8])
        else:
            self._has_effect(fact.what, fact.place())

    def _changed_items(self, fact: facts.Contents) -> list[Place] | None:
        """None if the container has lost an item, or has gained one other than by `append`."""
        holder, before = fact.holder, fact.before
        if type(holder) is list and len(holder) >= len(before):
            if len(holder) > len(before):
                self.appended.setdefault(id(holder), (holder, len(before)))
            length = self.appended.get(id(holder), (holder, len(before)))[1]
            places = [_with_before(facts.Element(holder, i), before[i]) for i in range(length)]
        elif isinstance(holder, dict) and facts.all_same(tuple(holder), before[: len(before) // 2]):
            pairs = zip(holder, before[len(holder) :], strict=True)
            places = [_with_before(facts.Item(holder, key), old) for key, old in pairs]
        else:
            return None
        return [place for place in places if not place.holds()]

    def _has_effect(self, what: str, location: Location | None) -> None:
        self.effect = self.effect or Effect(what, location)

    def undo(self) -> None:
        for items, length in self.appended.values():
            del items[length:]
        for x, _, view in self.journal.before.values():
            change(x, x._held, view)
        for place in self.places.values():
            place.write(place.before)

    def redo(self) -> None:
        for (items, _), added in zip(self.appended.values(), self._added, strict=True):
            items += added
        for place, value in self._after:
            place.write(value)
        for x, doubt in self.doubted.values():
            change(x, x._held, doubt)
