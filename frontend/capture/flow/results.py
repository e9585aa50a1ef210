"""A list that a loop has filled leaves the program as arrays, and is made again after the call."""

from collections.abc import Sequence
from typing import Any

from edgewise.frontend.capture.flow.lists import TracedList
from edgewise.frontend.capture.flow.rows import alike, are_numbers
from edgewise.frontend.core import trees
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Static

_LONG = 64


class Columns(tuple[Any, ...]):
    """The first items, and an array for each leaf of the others. Of real arrays, it is the list."""

    _fields = ("layout", "first", "columns")

    def __new__(cls, layout: Any, first: list[Any], columns: Sequence[Any]) -> Any:
        if isinstance(columns[0], Tracer):
            return super().__new__(cls, (Static(layout), first, columns))
        structure, weak = layout
        leaves = [x.tolist() if is_weak else x for x, is_weak in zip(columns, weak, strict=True)]
        if structure is None:
            return [*first, *leaves[0]]
        return first + [trees.unflatten(structure, item) for item in zip(*leaves, strict=True)]


def with_columns(result: Any) -> Any:
    def is_long(x: Any) -> bool:
        return type(x) is list and len(x) > _LONG

    # Nothing is static here, since putting it together would drop the marks.
    leaves, structure = trees.flatten(result, is_leaf=lambda x: is_long(x) or type(x) is Static)
    if not any(type(x) in (list, TracedList) for x in leaves):
        return result
    return trees.unflatten(structure, map(_as_columns, leaves))


def _as_columns(items: Any) -> Any:
    if type(items) is TracedList:
        return Columns((items.plan.structure, items.weak_leaves), [], items.columns())
    if type(items) is not list:
        return items
    flat = [trees.flatten(x, is_static=lambda _: False) for x in items]
    kinds = [(structure, list(map(_kind, leaves))) for leaves, structure in flat]
    start = max((i + 1 for i, kind in enumerate(kinds) if kind != kinds[-1]), default=0)
    columns = [list(x) for x in zip(*(leaves for leaves, _ in flat[start:]), strict=True)]
    builds = [build for build in map(alike, columns) if build]
    if not builds or len(builds) < len(columns):
        return list(map(with_columns, items))
    layout = kinds[-1][0], tuple(map(are_numbers, columns))
    return Columns(layout, with_columns(items[:start]), [build() for build in builds])


def _kind(x: Any) -> Any:
    return (x._type, x._weak) if isinstance(x, Tracer) else type(x)
