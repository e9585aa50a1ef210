"""A namedtuple's fields in which None stands for zeros, as an optimizer's remainder does.

The zeros are written out where such a tree must be nested like another that has arrays there. The
other may be of a subclass that has more such fields.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from edgewise.frontend.core import trees

T = TypeVar("T", bound=type)

_FIELDS: dict[type, tuple[str, ...]] = {}


def zero_if_none(*fields: str) -> Callable[[T], T]:
    def declare(kind: T) -> T:
        _FIELDS[kind] = fields
        return kind

    return declare


def _unwritten(node: Any) -> list[str]:
    return [field for field in _FIELDS.get(type(node), ()) if getattr(node, field) is None]


def _is_unwritten(node: Any) -> bool:
    return bool(_unwritten(node))


def has_unwritten_zeros(tree: Any) -> bool:
    return any(map(_is_unwritten, trees.flatten(tree, is_leaf=_is_unwritten)[0]))


def with_zeros(tree: Any, model: Any, zero: Callable[[Any], Any] = lambda like: 0) -> Any:
    """`tree`, with a `zero(like)` for each array that `model` has in such a field."""
    if type(tree) in _FIELDS and type(model) in _FIELDS and isinstance(model, type(tree)):
        tree = type(model)(*tree)
    ours, theirs = trees.one_level(tree), trees.one_level(model)
    if ours is None or theirs is None:
        return tree
    (structure, items), models = ours, theirs[1]
    items = {key: with_zeros(x, models.get(key), zero) for key, x in items.items()}
    for field in _unwritten(tree):
        items[field] = trees.map_leaves(zero, models.get(field))
    return trees.unflatten(structure, items.values())


def with_nones(tree: Any) -> Any:
    """`tree`, with None in each such field."""
    leaves, structure = trees.flatten(tree, is_leaf=lambda node: type(node) in _FIELDS)
    emptied = (
        x._replace(**dict.fromkeys(_FIELDS[type(x)])) if type(x) in _FIELDS else x for x in leaves
    )
    return trees.unflatten(structure, emptied)
