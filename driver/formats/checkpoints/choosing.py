"""Finds what the `names` of `load` stand for."""

import difflib
import heapq
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from edgewise.driver.formats.checkpoints.entries import Entry
from edgewise.driver.formats.checkpoints.nesting import child_path
from edgewise.frontend.core import trees
from edgewise.ir.errors import DTypeError, ShapeError

Choice: TypeAlias = list[str] | Callable[[str], object]


def as_choice(names: Any) -> Choice:
    if callable(names):
        return names
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if odd := [name for name in listed if not isinstance(name, str)]:
        raise DTypeError(
            f"load cannot choose the name {odd[0]!r:.80}",
            "give `names` a list of strings, or a function that says whether to load a name",
        )
    return listed


def by_name(tree: Any) -> dict[str, Any]:
    """Each array by its entry's name, and each other part of the tree by its path."""
    arrays = {x.name: x for x in trees.leaves(tree) if isinstance(x, Entry)}
    return dict(_other_parts(tree, "")) | arrays


def _other_parts(node: Any, path: str) -> Iterator[tuple[str, Any]]:
    if path and not isinstance(node, Entry):
        yield path, node
    if opened := trees.one_level(node):
        for label, child in opened[1].items():
            yield from _other_parts(child, child_path(path, label))


def choose(path: str, known: Mapping[str, Any], choice: Choice) -> dict[str, Any]:
    """A function is asked about no container, or it would get what it turned down inside one."""
    if callable(choice):
        offered = [name for name, x in known.items() if not trees.is_container(x)]
        if not (choice := list(filter(choice, offered))):
            raise ShapeError(f"{path} has no entry that `names` accepts", _some_of(offered))
    for name in choice:
        if name not in known:
            raise ShapeError(f"{path} has no entry {name:.200}", suggestion(name, known))
    return {name: known[name] for name in choice}


def suggestion(name: str, known: Collection[str]) -> str:
    def words(text: str) -> set[str]:
        return set(re.split(r"[\W_]", text))

    # difflib alone would take many seconds over the 100,000 names of a mixture of experts.
    wanted = words(name)
    nearest = heapq.nsmallest(1000, known, key=lambda other: len(wanted ^ words(other)))
    likely = [other[:200] for other in nearest]
    close = difflib.get_close_matches(name[:200], likely)
    return f"did you mean {' or '.join(close)}?" if close else _some_of(likely)


def _some_of(names: list[str]) -> str:
    shown = ", ".join(name[:200] for name in names[:3])
    return f"it has names such as {shown}" if names else "it is empty"
