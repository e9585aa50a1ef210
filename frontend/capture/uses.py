"""Notes what of the outside a use of a value can depend on, or change."""

import gc
import types
from collections.abc import Callable, Collection, Iterable
from typing import Any

from edgewise.frontend.capture import facts
from edgewise.frontend.capture.effects import Effect
from edgewise.frontend.capture.kinds import CACHED, Kind, kind_of, wrapped_in
from edgewise.frontend.capture.outside import Outside
from edgewise.frontend.core.attributes import attributes_of, slots_of, state_of
from edgewise.frontend.core.origins import BUILT_ON_JAX, library_of, line_in_users_code
from edgewise.frontend.mutation.memory import InMemory
from edgewise.ir.context import context

_ONLY_ATTRIBUTES = ("types", "argparse", *BUILT_ON_JAX)


class Uses:
    def __init__(self, scopes: list[Outside], read_array: Callable[[Any], None]) -> None:
        """`scopes` has the outside of the trace, then that of each loop or branch being traced."""
        self._scopes, self._read_array = scopes, read_array

    def opened(self, x: Any) -> None:
        """Containers at any depth are looked into, but arrays are only passed on."""
        pending, seen = [x], set()
        for part in pending:
            if kind_of(part) is Kind.CONTAINER and id(part) not in seen:
                seen.add(id(part))
                pending += self._items(part)

    def taken_apart(self, x: Any) -> None:
        """All that an object stores is read, down to the next objects."""
        for scope in self._scopes:
            scope.look_up_all(x)
        stored = gc.get_referents(x) if kind_of(x) is Kind.VIEW else list(state_of(x).values())
        self.opened([x, *stored])

    def iterated(self, x: Any, depth: int = 1) -> None:
        match kind_of(x):
            case Kind.ARRAY:
                self._read_array(x)
            case Kind.CONTAINER if depth == 1:
                self._open(x)
            case Kind.CONTAINER:
                for item in self._items(x):
                    self.iterated(item, depth - 1)
            case Kind.ITERATOR:
                self._advanced(x)
                if depth > 1:
                    self.used(x)

    def used(self, x: Any, names: Collection[str] | None = None) -> None:
        """Code that we cannot see into gets x. With `names`, it reads just those attributes."""
        pending, seen = [x], {}
        for part in pending:
            if id(part) not in seen:
                seen[id(part)] = part
                pending += self._inside(part, names)

    def _inside(self, x: Any, names: Collection[str] | None) -> Iterable[Any]:
        match kind_of(x):
            case Kind.ARRAY:
                self._read_array(x)
            case Kind.CONSTANT if issubclass(type(x), InMemory) and x._unsure and context.builder:
                x._unsure.require()  # That code could not tell if it is None.
            case Kind.CONTAINER:
                return [*self._items(x), *self._attributes(x, names)]
            case Kind.WRAPPER:
                is_users = type(x) is types.MethodType and not library_of(x.__func__)
                return () if is_users else wrapped_in(x)
            case Kind.MODULE | Kind.CLASS | Kind.FUNCTION if names:
                spaces = x.__mro__ if isinstance(x, type) else [x]
                return [vars(y)[name] for y in spaces for name in names if name in vars(y)]
            case Kind.INSTANCE if type(x) is CACHED and names:
                for scope in self._scopes:
                    scope.cast_doubt("calls a cached function from code without source")
            case Kind.INSTANCE:
                return self._attributes(x, names)
            case Kind.VIEW:
                return gc.get_referents(x)
            case Kind.ITERATOR | Kind.OPAQUE:
                if kind_of(x) is Kind.ITERATOR:
                    self._advanced(x)
                if library_of(type(x)) in ("builtins", "itertools"):
                    # What a generator yields is seen as it does so.
                    return () if isinstance(x, types.GeneratorType) else gc.get_referents(x)
                return [getattr(x, "base", None)] if library_of(type(x)) == "numpy" else ()
        return ()

    def _open(self, container: Any) -> None:
        for scope in self._scopes:
            scope.open(container)

    def _items(self, container: Any) -> list[Any]:
        self._open(container)
        keys = dict.keys(container) if isinstance(container, dict) else ()
        items = (*keys, *facts.items_of(container))
        return [x for x in items if type(x) not in facts.ATOMS]

    def _attributes(self, x: Any, names: Collection[str] | None) -> list[Any]:
        library, attributes = library_of(type(x)), attributes_of(x) or {}
        if library == "edgewise" or type(x) in facts.CONTAINERS:
            return []
        if library not in ("", *_ONLY_ATTRIBUTES) and kind_of(x) is Kind.INSTANCE:
            if attributes.keys().isdisjoint(["__wrapped__", "pyfunc", "func"]):
                for scope in self._scopes:
                    if x in scope:
                        scope.note(facts.Pickle, x)
            return []
        if names is None:
            for scope in self._scopes:
                scope.look_up_all(x)
        slots = {name: facts.Attribute.read(x, name) for name in slots_of(x)}
        found = [v for k, v in (attributes | slots).items() if names is None or k in names]
        return [*found, type(x)] if names else found

    def _advanced(self, iterator: Any) -> None:
        self.changes(iterator, "advances an iterator")

    def changes(self, x: Any, what: str, can_repeat: bool = False) -> None:
        """It is an effect wherever x is outside."""
        for scope in reversed(self._scopes):
            if x in scope:
                scope.add_effect(Effect(what, line_in_users_code(), can_repeat))
