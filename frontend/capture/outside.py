"""The objects that exist outside a trace, as far as the traced code can have reached them.

It starts from the function. Globals and attributes are followed by the names in the code that runs,
and a container's items when that is used.
"""

import functools
import gc
import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from types import CodeType
from typing import Any

import numpy as np

from edgewise.frontend.capture import facts
from edgewise.frontend.capture.effects import Effect
from edgewise.frontend.capture.facts import MISSING, Fact, Place
from edgewise.frontend.capture.kinds import Kind, kind_of, wrapped_in
from edgewise.frontend.core.attributes import attributes_of, slots_of
from edgewise.frontend.core.origins import library_in, library_of, line_in_users_code
from edgewise.frontend.mutation.buffers import owner_of
from edgewise.ir.location import Location, line_of

MOST_FACTS = 20_000
"""Past this, checking them would take longer than to trace again."""

Names = Mapping[str, Location | None]

_READ_BY_LIBRARIES: Names = dict.fromkeys(["__wrapped__", "pyfunc", "func", "fn", "_value_"])
_RULES_OF_JAX: Names = dict.fromkeys(["jvp", "fwd", "bwd"])


class Outside:
    is_traced_once = True
    """For a part of a function: whether it stands for any number of runs, as a loop's body does."""

    def __init__(self, arrived: Callable[[Place], None] | None = None) -> None:
        """`arrived` is told of each place as it is found."""
        self.facts: list[Fact] = []
        self.objects: dict[int, Any] = {}
        self.arrays: defaultdict[int, list[np.ndarray]] = defaultdict(list)
        """By the id of the array that owns their memory."""
        self.codes: set[CodeType] = set()
        """Of the functions whose closures are among the objects."""
        self.effects: list[Effect] = []
        """Those that no fact shows."""
        self.doubt: Effect | None = None
        """What may be no effect, but what no guard covers."""
        self._arrived = arrived
        self._noted: dict[Any, Fact] = {}
        self._names = dict(_READ_BY_LIBRARIES)
        self._named: list[Any] = []
        self._pending: deque[Any] = deque()

    def start_at(self, roots: Iterable[Any]) -> None:
        for root in roots:
            self.reach(root)

    def reach_global_generators(self) -> None:
        """Not from the start, since another thread's draws would pass for the function's."""
        self.start_at(vars(module)["random"].__self__ for module in (np.random, random))

    def __contains__(self, x: Any) -> bool:
        return id(x) in self.objects

    def fact(self, kind: type[Fact], holder: Any) -> Any:
        return self._noted.get((kind, id(holder), None))

    def add_effect(self, effect: Effect) -> None:
        """It is about to happen."""
        self.effects.append(effect)

    def cast_doubt(self, what: str) -> None:
        self.doubt = self.doubt or Effect(what, line_in_users_code())

    def note(
        self, kind: type[Fact], holder: Any, key: Any = None, location: Location | None = None
    ) -> None:
        if self._is_new(kind, holder, key) and self._has_room():
            self._add(kind(holder, key, location or line_in_users_code()))

    def _is_new(self, kind: type[Fact], holder: Any, key: Any) -> bool:
        """Not so a place that was found to be missing, which the trace may have filled since."""
        if (kind, id(holder), key) in self._noted:
            return False
        if kind is facts.Element:
            return not (length := self.fact(facts.Length, holder)) or key < length.before
        absent = self.fact(facts.Absent, holder) if issubclass(kind, Place) else None
        return not absent or key not in absent.key

    def _has_room(self) -> bool:
        if len(self.facts) >= MOST_FACTS:
            self.cast_doubt(f"reads over {MOST_FACTS:,} objects")
        return len(self.facts) < MOST_FACTS

    def _add(self, fact: Fact) -> None:
        self._noted[type(fact), id(fact.holder), fact.key] = fact
        self.facts.append(fact)
        if isinstance(fact, Place):
            self.reach(fact.before)
            if self._arrived:
                self._arrived(fact)
        elif isinstance(fact, facts.Pickle) and fact.before is None:
            self.cast_doubt(f"uses a {type(fact.holder).__name__}, whose state cannot be compared")

    def reach(self, x: Any) -> None:
        """Takes note of an object, and of what can be had from it by the names seen so far."""
        if x is MISSING or type(x) in facts.ATOMS or id(x) in self.objects:
            return
        self.objects[id(x)] = x
        self._pending.append(x)
        if len(self._pending) == 1:  # Otherwise a caller is in this loop already.
            while self._pending:
                self._look_into(self._pending[0])
                self._pending.popleft()

    def _look_into(self, x: Any) -> None:
        match kind_of(x):
            case Kind.ARRAY:
                self.arrays[id(owner_of(x))].append(x)
                if x.size <= 1:  # Python takes it for a number wherever it wants one.
                    self.note(facts.Bytes, x)
            case Kind.CONTAINER:
                if isinstance(x, tuple | frozenset):
                    self.open(x)
                if type(x) not in facts.CONTAINERS:
                    self._follow_names(x)
            case Kind.FUNCTION:
                self._look_into_function(x)
            case Kind.WRAPPER:
                self.start_at(wrapped_in(x))
                if isinstance(x, functools.partial):
                    self.open(x.keywords)
            case Kind.MODULE:
                if not library_in(vars(x)):
                    self._follow_names(x)
                elif x is random or x is np.random:
                    self.reach_global_generators()
            case Kind.CLASS:
                if not library_of(x):
                    self._follow_names(x)
            case Kind.INSTANCE:
                self._follow_names(x)
                if any(base.__module__.startswith("edgewise.optim") for base in type(x).__mro__):
                    self._read_settings(x)
                elif library_of(type(x)) == "jax":
                    self._look_up(x, _RULES_OF_JAX)
            case Kind.GENERATOR:
                self.note(facts.Draws, getattr(x, "bit_generator", x))
            case Kind.VIEW:
                for shown in gc.get_referents(x):
                    self.reach(shown)
                    self.open(shown if kind_of(shown) is Kind.CONTAINER else None)
            case Kind.OPAQUE:
                self.note(facts.Pickle, x)
                if not library_of(type(x)):
                    self._follow_names(x)

    def _look_into_function(self, fn: Any) -> None:
        self.codes.add(fn.__code__)
        if library_of(fn):  # What `grad` or a decorator made holds the user's function.
            for cell in fn.__closure__ or ():
                self.reach(facts.Cell.read(cell, "cell_contents"))
            return
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(fn, name) is not None:
                self.note(facts.Attribute, fn, name)
        if fn.__kwdefaults__:
            self.open(fn.__kwdefaults__)
        place = line_of(fn.__code__.co_filename, fn.__code__.co_firstlineno)
        for cell in fn.__closure__ or ():
            self.note(facts.Cell, cell, "cell_contents", place)
        self._follow_names(fn)

    def _read_settings(self, x: Any) -> None:
        """Our own code is not followed, and reads all that is public in an optimizer."""
        settings = {k: v for k, v in (attributes_of(x) or {}).items() if not k.startswith("_")}
        self._look_up(x, dict.fromkeys(settings))
        pending = list(settings.values())
        for part in pending:
            if kind_of(part) is Kind.CONTAINER and not self.fact(facts.Contents, part):
                self.reach(part)
                self.open(part)
                pending += facts.items_of(part)

    def _follow_names(self, x: Any) -> None:
        self._named.append(x)
        for base in x.__mro__[1:] if isinstance(x, type) else [type(x)]:
            self.reach(base)
        self._look_up(x, self._names)

    def learn(self, names: Names) -> None:
        """Code that has these attributes' names is about to run."""
        new = {name: place for name, place in names.items() if name not in self._names}
        self._names.update(new)
        for x in list(self._named) if new else ():
            self._look_up(x, new)

    def _look_up(self, x: Any, names: Names) -> None:
        if isinstance(x, type):
            self._look_up_in(x, names)
            return
        if (attributes := attributes_of(x)) is not None:
            if attributes is not x and kind_of(x) not in (Kind.FUNCTION, Kind.MODULE):
                self.note(facts.Attribute, x, "__dict__")
            self.reach(attributes)
            self._look_up_in(attributes, names)
        if isinstance(x, dict) and hasattr(type(x), "__getattr__"):  # It may give the items.
            self._look_up_in(x, names)
        for name in names.keys() & slots_of(x):
            self.note(facts.Attribute, x, name, names[name])

    def look_up_all(self, x: Any) -> None:
        """Any attribute of an instance is about to be read."""
        if x in self:
            self._look_up(x, dict.fromkeys(slots_of(x)))
            self.open(attributes_of(x))

    def look_up_globals(self, namespace: dict[str, Any], names: Names) -> None:
        self.reach(namespace)
        self._look_up_in(namespace, names)

    def _look_up_in(self, holder: Any, names: Names) -> None:
        is_class = isinstance(holder, type)
        present = names.keys() & (vars(holder) if is_class else holder).keys()
        if absent := names.keys() - present:
            if not self.fact(facts.Absent, holder):
                self._noted[facts.Absent, id(holder), None] = fact = facts.Absent(holder, {})
                self.facts.append(fact)
            self.fact(facts.Absent, holder).key.update((x, names[x]) for x in absent)
        for name in sorted(present):
            self.note(facts.ClassAttribute if is_class else facts.Item, holder, name, names[name])

    def _is_closed(self, container: Any) -> bool:
        return container in self and not self.fact(facts.Contents, container)

    def open(self, container: Any) -> None:
        """All of a container is about to be read, or any of it changed."""
        if self._is_closed(container):
            self.note(facts.Contents, container)
            for place in facts.places_in(container):
                if not self._has_room():
                    break
                if self._is_new(type(place), container, place.key):
                    self._add(place)
            if isinstance(container, dict | set | frozenset):
                self.start_at(facts.base_of(container).__iter__(container))

    def count(self, container: Any) -> None:
        """Its length is."""
        self.grows(container)

    def grows(self, container: Any) -> None:
        """It is appended to."""
        if self._is_closed(container) and kind_of(container) is Kind.CONTAINER:
            self.note(facts.Length, container)

    def item(self, container: Any, key: Any) -> None:
        """One item is."""
        if not self._is_closed(container):
            return
        if type(container) is list and type(key) is int:
            self.grows(container)
            self.note(facts.Element, container, key + len(container) * (key < 0))
        elif isinstance(container, dict) and type(key) in facts.ATOMS:
            self.note(facts.Item, container, key)
        else:
            self.open(container)

    def read_array(self, array: Any) -> None:
        if not isinstance(array, np.ndarray):
            if array in self:
                self.note(facts.Buffer, array, "_buffer")
            return
        for known in self.arrays.get(id(owner_of(array)), ()):
            self.note(facts.Bytes, known)

    def changed(self) -> list[Fact]:
        return [fact for fact in self.facts if not fact.holds()]

    def undo(self, chosen: Callable[[Fact], bool] = lambda fact: True) -> None:
        """Latest first. A fact that was noted after a change takes things back only that far."""
        for fact in reversed(self.facts):
            if fact.can_undo and not fact.holds() and chosen(fact):
                fact.undo()

    def all_effects(self, changed: Iterable[Fact]) -> list[Effect]:
        return [*self.effects, *(Effect(x.what, x.place(), x.can_undo) for x in changed)]
