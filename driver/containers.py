"""A function gets copies of its arguments' lists and dicts. What it does to them is handed back."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from edgewise.driver.array import DeviceArray
from edgewise.frontend.capture.facts import Contents, all_same, items_of
from edgewise.frontend.core import trees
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


def parts_of(structure: Structure, tree: Any) -> Iterator[Any]:
    """Each container and each leaf."""
    if not trees.is_static(structure):
        yield tree
    if structure is not None and not trees.is_static(structure):
        items = (tree.start, tree.stop, tree.step) if type(tree) is slice else items_of(tree)
        for child, item in zip(structure[2], items, strict=True):
            yield from parts_of(child, item)


def _as_stored(x: Any) -> Any:
    if type(x) in (int, float, complex):
        return Static(x)
    if callable(x):
        return Static(x, by_identity=True)
    return _Number(x) if isinstance(x, Tracer) and x._weak else x


class Copies:
    def __init__(self, structure: Structure, arguments: Any) -> None:
        self.parts = list(parts_of(structure, arguments))
        self._before = {
            i: Contents.read(x, None)
            for i, x in enumerate(self.parts)
            if issubclass(type(x), list | dict)
        }

    def _changed(self) -> list[int]:
        now = {i: Contents.read(self.parts[i], None) for i in self._before}
        return [i for i, before in self._before.items() if not all_same(now[i], before)]

    def with_changes(self, result: Any) -> Any:
        if not (changed := self._changed()):
            return result

        def marked(tree: Any, positions: Any, kept: Callable[[Any], Any] = lambda x: x) -> Any:
            given = {id(self.parts[i]): Static(_Given(i)) for i in positions}
            leaves, structure = trees.flatten(tree, is_leaf=lambda x: id(x) in given)
            return trees.unflatten(structure, (given.get(id(x)) or kept(x) for x in leaves))

        every = range(len(self.parts))
        contents = {i: marked(copy.copy(self.parts[i]), every, _as_stored) for i in changed}
        return Changed(marked(result, changed), contents)

    def refuse_if_changed(self, error: Exception) -> None:
        if self._changed() and not isinstance(error, EdgewiseError):
            raise TraceError(
                f"the function changes a list or a dict that is an argument, then raises {error!r}",
                "change it only after what can fail",
            ) from error

    def refuse_lost_changes(self, result: Any) -> None:
        """Where nothing can be handed back, what is stored must be returned."""
        known = set(map(id, [*self.parts, *trees.leaves(result)]))
        for x in trees.leaves([self.parts[i] for i in self._changed()]):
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
    contents = results[2][1] if results is not None and results[0] is Changed else None
    if contents is None and not changed_outside:
        return
    parts = list(parts_of(structure, given))
    uses = Counter(map(id, (*parts, *outside)))
    changed = [parts[i] for i in (trees.branches(contents) if contents else ())]
    changed += [x for x in changed_outside if any(x is part for part in parts)]
    if shared := [x for x in changed if issubclass(type(x), list | dict) and uses[id(x)] > 1]:
        raise TraceError(
            f"the function changes a {type(shared[0]).__name__} that is an argument, "
            "and that it also has under another name",
            "pass a copy, or use only one of the names",
        )


def handed_back(changed: Any, structure: Structure, args: Sequence[Any], kwargs: Any) -> Any:
    """Changes the caller's containers as the function changed the copies. Gives its result."""
    if type(changed) is not Changed:
        return changed
    parts = list(parts_of(structure, (tuple(args), kwargs)))

    def real(x: Any) -> Any:
        if type(x) is _Number:
            return x.x.item() if isinstance(x.x, DeviceArray) else x.x
        return parts[x.position] if type(x) is _Given else x

    def resolved(tree: Any) -> Any:
        leaves, nesting = trees.flatten(tree, is_leaf=lambda x: type(x) is _Number)
        return trees.unflatten(nesting, map(real, leaves))

    for position, contents in changed.contents.items():
        Contents(parts[position]).write(Contents.read(resolved(contents), None))
    return resolved(changed.result)
