"""A function gets copies of its arguments' containers. What it does to them is handed back."""

import copy
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from edgewise.driver.array import DeviceArray
from edgewise.frontend.capture.facts import Contents, all_same
from edgewise.frontend.capture.watch import current_watch
from edgewise.frontend.core import trees
from edgewise.frontend.core.attributes import state_of, store
from edgewise.frontend.core.layouts import Opened, build, open_node
from edgewise.frontend.core.statics import Setting
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Static, Structure
from edgewise.ir.builder import current
from edgewise.ir.errors import EdgewiseError, TraceError


@dataclass(frozen=True)
class _Given:
    """Stands for the caller's own container or leaf."""

    position: int


class _Number(NamedTuple):
    """A Python number that the function has stored, and that must stay one."""

    x: Any


class Changed(NamedTuple):
    """The function's result, with what it left in each container that it changed."""

    result: Any
    contents: dict[int, Any]
    settings: dict[int, dict[str, bool]]
    """For each of those, the static lists, dicts and sets that it still has: have they changed?"""


def parts_of(structure: Structure, tree: Any) -> Iterator[Any]:
    """Each container and each leaf."""
    if not trees.is_static(structure):
        yield tree
    if structure is not None and not trees.is_static(structure):
        for child, item in zip(structure[2], trees.items_of(tree), strict=True):
            yield from parts_of(child, item)


def _opened(container: Any) -> Opened:
    opened = open_node(container)
    assert opened is not None
    return opened


def _can_change(x: Any) -> bool:
    return issubclass(type(x), list | dict) or trees.is_object(x)


def _contents(x: Any) -> tuple[Any, tuple[Any, ...]]:
    """What shows a change: a part to compare by value, and the objects that must stay."""
    if not trees.is_object(x):
        return None, Contents.read(x, None)
    _, layout, items = _opened(x)
    if not layout.can_refill:  # Its items may be made anew each time.
        stored, nesting = trees.flatten(state_of(x), is_static=lambda _: False)
        return nesting, tuple(stored)
    pairs = zip(layout, items, strict=True)
    settings = [Setting(x) for label, x in pairs if trees.holds_static(layout, label, x)]
    return (layout, settings), tuple(items)


def _mutable_settings(x: Any) -> dict[str, tuple[Any, Setting]]:
    """The lists, dicts and sets in its static fields, each with what it holds now."""
    _, keys, items = _opened(x)
    return {
        label: (item, Setting(item))
        for label, item in (zip(keys, items, strict=True) if trees.is_object(x) else ())
        if type(item) in (list, dict, set) and trees.holds_static(keys, label, item)
    }


def _shallow_copy(x: Any) -> Any:
    if not trees.is_object(x):
        return copy.copy(x)
    if not (opened := _opened(x))[1].can_refill:
        raise TraceError(
            f"the function changes a {type(x).__name__} that is an argument, "
            "and that can be made anew but not changed",
            "return a new one, or register the class without functions",
        )
    return build(*opened)


def _refill(container: Any, new: Any, settings: dict[str, bool]) -> None:
    for name, has_changed in settings.items():  # Others may hold the caller's list too.
        own = state_of(container)[name]
        if has_changed:
            _refill(own, state_of(new)[name], {})
        store(new, {name: own})
    if trees.is_object(container):
        _opened(container)[1].refill(container, new)
    else:
        Contents(container).write(Contents.read(new, None))


def is_outer(x: Any) -> bool:
    """Whether it is an object from outside the trace, which must not become a copy."""
    return trees.is_object(x) and (watch := current_watch()) is not None and x in watch.outside


def _as_stored(x: Any) -> Any:
    if type(x) in (int, float, complex):
        return Static(x)
    if callable(x):
        return Static(x, by_identity=True)
    return _Number(x) if isinstance(x, Tracer) and x._weak else x


class Copies:
    def __init__(self, structure: Structure, arguments: Any) -> None:
        self.parts = list(parts_of(structure, arguments))
        self._before = {i: _contents(x) for i, x in enumerate(self.parts) if _can_change(x)}
        self._settings = {i: _mutable_settings(self.parts[i]) for i in self._before}

    def _changed(self) -> list[int]:
        def is_same(now: Any, before: Any) -> bool:
            return now[0] == before[0] and all_same(now[1], before[1])

        return [i for i, x in self._before.items() if not is_same(_contents(self.parts[i]), x)]

    def _settings_left(self, position: int) -> dict[str, bool]:
        state = state_of(self.parts[position])
        return {
            name: Setting(x) != before
            for name, (x, before) in self._settings[position].items()
            if state.get(name) is x
        }

    def with_changes(self, result: Any, is_whole: trees.Predicate = is_outer) -> Any:
        if not (changed := self._changed()):
            return result

        def marked(tree: Any, positions: Any, kept: Callable[[Any], Any] = lambda x: x) -> Any:
            given = {id(self.parts[i]): Static(_Given(i)) for i in positions}
            leaves, structure = trees.flatten(
                tree, is_leaf=lambda x: id(x) in given or (x is not tree and is_whole(x))
            )
            return trees.unflatten(structure, (given.get(id(x)) or kept(x) for x in leaves))

        every = range(len(self.parts))
        contents = {i: marked(_shallow_copy(self.parts[i]), every, _as_stored) for i in changed}
        settings = {i: self._settings_left(i) for i in changed}
        return Changed(marked([result], changed)[0], contents, settings)

    def refuse_if_changed(self, error: Exception) -> None:
        if self._changed() and not isinstance(error, EdgewiseError):
            raise TraceError(
                f"the function changes a container that is an argument, then raises {error!r}",
                "change it only after what can fail",
            ) from error

    def refuse_changes(self, name: str) -> None:
        for position in self._changed():
            raise TraceError(
                f"{name} changes a {type(self.parts[position]).__name__} that is an argument, "
                "whose caller cannot see that here",
                "change a copy of it, and return that",
            )

    def refuse_lost_fields(self, result: Any) -> None:
        """Where nothing can be handed back, an object that has changed must be returned."""
        if changed := list(filter(trees.is_object, map(self.parts.__getitem__, self._changed()))):
            returned = {id(x) for x, _ in trees.objects_in(trees.flatten(result)[1], result)}
            if lost := [x for x in changed if id(x) not in returned]:
                raise TraceError(
                    f"the function changes a {type(lost[0]).__name__} that is an argument, "
                    "whose caller cannot see that here",
                    "return it too, or make a new one, as dataclasses.replace does",
                )

    def refuse_lost_changes(self, result: Any) -> None:
        """The same goes for what is stored into a list or a dict."""
        if not (changed := self._changed()):
            return
        self.refuse_lost_fields(result)
        known = set(map(id, [*self.parts, *trees.leaves(result)]))
        for x in trees.leaves([self.parts[i] for i in changed]):
            if isinstance(x, Tracer) and id(x) not in known and current().sees(x._held):
                raise TraceError(
                    f"{x._type} is stored into an argument, whose containers cannot change here",
                    "return the container too, or change a copy of it, such as dict(params)",
                )


def count_returned(results: Structure) -> int | None:
    """For a `Changed`: how many leaves come before those that are stored."""
    is_changed = results is not None and results[0] is Changed
    return len(trees.leaf_names(trees.branches(results)["result"])) if is_changed else None


def refuse_shared(
    results: Structure,
    structure: Structure,
    given: Any,
    outside: Iterable[Any],
    changed_outside: Sequence[Any] = (),
) -> None:
    """A copy does not follow the changes that are made under its container's other name."""
    is_changed = results is not None and results[0] is Changed
    if not (is_changed or changed_outside):
        return
    parts = list(parts_of(structure, given))
    settings = [
        x for part in filter(_can_change, parts) for x, _ in _mutable_settings(part).values()
    ]
    uses = Counter(map(id, (*parts, *settings, *outside)))
    changed = [x for x in changed_outside if _can_change(x) and any(x is part for part in parts)]
    if is_changed:
        for i, left in trees.unflatten(trees.branches(results)["settings"], ()).items():
            changed += [parts[i], *(state_of(parts[i])[name] for name in left if left[name])]
    if shared := [x for x in changed if uses[id(x)] > 1]:
        raise TraceError(
            f"the function changes a {type(shared[0]).__name__} that is an argument, "
            "and that it also has under another name",
            "pass a copy, or use only one of the names",
        )


def handed_back(changed: Any, structure: Structure, args: Sequence[Any], kwargs: Any) -> Any:
    """Changes the caller's containers as the function changed the copies. Gives its result."""
    if type(changed) is not Changed:
        return changed
    return handed_to(list(parts_of(structure, (tuple(args), kwargs))), changed)


def handed_to(parts: Sequence[Any], changed: Changed) -> Any:
    def real(x: Any, outer: tuple[int, ...] = ()) -> Any:
        """An object that holds no stand-in may be one from outside, and so stays itself."""
        if type(x) is Static:
            return real(x.value)
        if type(x) is _Number:
            return x.x.item() if isinstance(x.x, DeviceArray) else x.x
        if type(x) is _Given:
            return parts[x.position]
        if id(x) in outer or (opened := open_node(x)) is None:
            return x
        kind, keys, items = opened
        new = [real(item, (*outer, id(x))) for item in items]
        return x if all(map(operator.is_, new, items)) else build(kind, keys, new)

    for position, contents in changed.contents.items():
        _refill(parts[position], real(contents), changed.settings[position])
    return real(changed.result)
