"""A list that a loop has filled leaves the program as arrays, and is made again after the call."""

from collections.abc import Sequence
from typing import Any

from edgewise.frontend.capture.flow.lists import TracedList
from edgewise.frontend.capture.flow.rows import alike, are_numbers
from edgewise.frontend.core import trees
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Static, Structure

_LONG = 64


class Columns(tuple[Any, ...]):
    """One array for each leaf of the items. Put together from real arrays, it is the list."""

    _fields = ("layout", "columns")

    def __new__(cls, layout: Any, columns: Sequence[Any]) -> Any:
        if isinstance(columns[0], Tracer):
            return super().__new__(cls, (Static(layout), columns))
        structure, weak = layout
        leaves = [
            x.tolist() if is_weak else list(x) for x, is_weak in zip(columns, weak, strict=True)
        ]
        if structure is None:
            return leaves[0]
        return [trees.unflatten(structure, item) for item in zip(*leaves, strict=True)]


def with_columns(result: Any) -> Any:
    def is_long(x: Any) -> bool:
        return type(x) is list and len(x) > _LONG

    leaves, structure = trees.flatten(result, is_leaf=is_long)
    if not any(type(x) in (list, TracedList) for x in leaves):
        return result
    return trees.unflatten(structure, map(_as_columns, leaves))


def _as_columns(items: Any) -> Any:
    if type(items) is TracedList:
        return Columns((items.plan.structure, items.weak_leaves), items.columns())
    if type(items) is not list:
        return items
    flat = [trees.flatten(x, is_static=lambda _: False) for x in items]
    structure: Structure = flat[0][1]
    if any(x != structure for _, x in flat):
        return list(map(with_columns, items))
    columns = [list(x) for x in zip(*(leaves for leaves, _ in flat), strict=True)]
    builds = list(map(alike, columns))
    if not (builds and all(builds)):
        return list(map(with_columns, items))
    layout = structure, tuple(map(are_numbers, columns))
    return Columns(layout, [build() for build in builds if build])
