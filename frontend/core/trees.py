"""Nested dicts, lists, tuples and namedtuples, taken apart into leaves and put back together."""

import dataclasses
import enum
import reprlib
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.ir.errors import TraceError

Structure: TypeAlias = "tuple[type, Any, tuple[Structure, ...]] | None"
"""None for a leaf. Otherwise a container's type, its keys or static value, and its children."""

Predicate = Callable[[Any], bool]

_STRINGS = frozenset({str})


class Static:
    """Marks a value as part of the structure. Equal values of different types stay different."""

    __slots__ = ("_key", "value")

    def __init__(self, value: Any, *, by_identity: bool = False) -> None:
        self.value = value
        self._key = id(value) if by_identity else _typed(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def _typed(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value), tuple(map(_typed, value))
    if isinstance(value, float | complex | np.inexact):
        return type(value), repr(value)  # `==` would merge the zeros and part the NaNs.
    if isinstance(value, frozenset):
        return type(value), frozenset(map(_typed, value))
    options = getattr(type(value), "__dataclass_params__", None)
    if options and options.eq and options.frozen:
        parts = (getattr(value, f.name, None) for f in dataclasses.fields(value) if f.compare)
        return type(value), value, _typed(tuple(filter(_has_hash, parts)))
    return type(value), value if isinstance(value, Hashable) else object()


def _has_hash(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


class _Keys(tuple[Any, ...]):
    """A dict's keys, when some are not strings: 1, 1.0 and True are different ones."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple) and _typed(tuple(self)) == _typed(tuple(other))

    __hash__ = tuple.__hash__


class _KeysOfSubclass(_Keys):
    """Those of a `defaultdict` or the like, with what it takes to make another of its class."""

    def like(self, node: Any) -> "_KeysOfSubclass":
        self._kind, attributes = type(node), getattr(node, "__dict__", {})
        self._factory = node.default_factory if isinstance(node, defaultdict) else None
        self._attributes = None if attributes is node else tuple(attributes.items())
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _KeysOfSubclass) and _typed(
            (tuple(self), *vars(self).values())
        ) == (_typed((tuple(other), *vars(other).values())))

    __hash__ = tuple.__hash__

    def holding(self, items: Iterable[Any]) -> Any:
        base: Any = OrderedDict if issubclass(self._kind, OrderedDict) else dict
        node = base.__new__(self._kind)
        for key, item in zip(self, items, strict=True):
            base.__setitem__(node, key, item)
        if self._factory is not None:
            node.default_factory = self._factory
        if self._attributes is None or self._attributes:
            attributes = node if self._attributes is None else dict(self._attributes)
            object.__setattr__(node, "__dict__", attributes)
        return node


def is_fixed(value: Any) -> bool:
    """Whether a value is static wherever it stands."""
    return value is None or type(value) in (bool, str) or issubclass(type(value), enum.Enum)


def _open(node: Any) -> tuple[Any, Collection[Any]] | None:
    kind = type(node)
    if kind is tuple or kind is list or (isinstance(node, tuple) and hasattr(node, "_fields")):
        return None, node
    if isinstance(node, dict) and kind not in (dict, OrderedDict):
        base = OrderedDict if isinstance(node, OrderedDict) else dict
        return _KeysOfSubclass(base.keys(node)).like(node), base.values(node)
    if isinstance(node, dict):
        return (tuple if _STRINGS.issuperset(map(type, node)) else _Keys)(node), node.values()
    if kind is slice:
        return None, (node.start, node.stop, node.step)
    return None


def _kind(node: Any) -> type:
    return dict if isinstance(node, dict) and type(node) is not OrderedDict else type(node)


def _are_arrays(items: Iterable[Any]) -> bool:
    return all(issubclass(kind, Array) for kind in set(map(type, items)))


def flatten(
    tree: Any, *, is_leaf: Predicate | None = None, is_static: Predicate = is_fixed
) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    try:
        return leaves, _take_apart(tree, leaves, is_leaf, is_static)
    except RecursionError:
        raise TraceError(
            "this value holds itself, or is nested too deeply", "pass flatter containers"
        ) from None


def _take_apart(
    node: Any, leaves: list[Any], is_leaf: Predicate | None, is_static: Predicate
) -> Structure:
    """No closure: one that calls itself is a cycle, and would keep the leaves alive."""
    if not (is_leaf and is_leaf(node)):
        if opened := _open(node):
            keys, items = opened
            if is_leaf is None and len(items) > 8 and _are_arrays(items):
                leaves.extend(items)
                return _kind(node), keys, (None,) * len(items)
            children = [_take_apart(x, leaves, is_leaf, is_static) for x in items]
            return _kind(node), keys, tuple(children)
        if type(node) is Static:
            return Static, node, ()
        if is_static(node):
            return Static, Static(node), ()
    leaves.append(node)
    return None


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    if kind is Static:
        return keys.value
    items = [next(leaves) if child is None else _build(child, leaves) for child in children]
    if type(keys) is _KeysOfSubclass:
        return keys.holding(items)
    if keys is not None:
        return kind(zip(keys, items, strict=True))
    return kind(items) if kind is tuple or kind is list else kind(*items)


def leaves(tree: Any) -> Iterator[Any]:
    """All that is no container, static or not."""
    if opened := _open(tree):
        for item in opened[1]:
            yield from leaves(item)
    else:
        yield tree


def one_level(node: Any) -> tuple[Structure, dict[Any, Any]] | None:
    """A container's own structure, and its items by key, field or position. None for a leaf."""
    if (opened := _open(node)) is None:
        return None
    structure = _kind(node), opened[0], (None,) * len(opened[1])
    return structure, dict(zip(branches(structure), opened[1], strict=True))


def branches(structure: Structure) -> dict[Any, Structure]:
    """The structure of each item of a container, by key, field or position."""
    assert structure is not None
    kind, keys, children = structure
    labels = () if kind is Static else keys or getattr(kind, "_fields", range(len(children)))
    return dict(zip(labels, children, strict=True))


def sequence_of(children: Iterable[Structure], kind: type = list) -> Structure:
    return kind, None, tuple(children)


def is_static(structure: Structure) -> bool:
    return structure is not None and structure[0] is Static


def parts(structure: Structure, root: str = "") -> Iterator[tuple[str, Structure]]:
    """Each leaf and each static value, with its path, such as "params.layers.0.w"."""
    if structure is None or structure[0] is Static:
        yield root, structure
        return
    for label, child in branches(structure).items():
        yield from parts(child, f"{root}.{label}" if root else str(label))


def static_values(structure: Structure) -> list[Any]:
    return [part[1].value for _, part in parts(structure) if part is not None]


def leaf_names(structure: Structure, root: str = "") -> list[str]:
    return [path for path, part in parts(structure, root) if part is None]


def leaves_like(structure: Structure, tree: Any, name: str) -> list[Any]:
    """What `tree` holds where `structure` has leaves. Keys and fields are matched by name."""
    if structure is None:
        return [tree]
    kind, keys, children = structure
    if kind is Static:
        _check_static(keys, tree, name)
        return []
    by_field = hasattr(kind, "_fields") and isinstance(tree, tuple) and hasattr(tree, "_fields")
    if keys is not None:
        fits = isinstance(tree, dict) and tree.keys() == set(keys)
    elif by_field:
        fits = set(tree._fields) == branches(structure).keys()
    else:
        fits = isinstance(tree, tuple | list) and len(tree) == len(children)
    if not fits:
        raise TraceError(
            f"{name} must be {describe(structure)}, but is {describe(flatten(tree)[1])}",
            "use the same nesting and keys",
        )
    if by_field:
        tree = dict(zip(tree._fields, tree, strict=True))
    return [
        leaf
        for i, (label, child) in enumerate(branches(structure).items())
        for leaf in leaves_like(child, tree[label if keys or by_field else i], f"{name}.{label}")
    ]


def _check_static(wanted: Static, given: Any, name: str) -> None:
    if type(given) is not type(wanted.value) or Static(given) != wanted:
        shown = "an array" if hasattr(given, "shape") else reprlib.repr(given)
        raise TraceError(
            f"{name} must be {wanted.value!r}, but is {shown}",
            "it was fixed when tracing: give the same value",
        )


def spread_over(structure: Structure, tree: Any, name: str, covers: Predicate) -> list[Any]:
    """What `tree` holds for each leaf. An item that `covers` stands for all the leaves below it."""
    if structure is None or covers(tree):
        return [tree] * len(leaf_names(structure))
    kind, keys, children = structure
    if kind is Static:
        return []
    shallow = kind, keys, (None,) * len(children)
    items = zip(children, leaves_like(shallow, tree, name), leaf_names(shallow, name), strict=True)
    return [leaf for item in items for leaf in spread_over(*item, covers)]


def describe(structure: Structure) -> str:
    if structure is None:
        return "an array"
    kind, keys, children = structure
    if kind is Static:
        return repr(keys.value)
    if keys is not None:
        return f"a dict with keys {list(keys)}"
    if hasattr(kind, "_fields"):
        return f"a {kind.__name__} with fields {list(kind._fields)}"
    return f"a {kind.__name__} of {len(children)}"


def is_container(node: Any) -> bool:
    return _open(node) is not None


def map_leaves(fn: Callable[..., Any], tree: Any, *others: Any) -> Any:
    leaves, structure = flatten(tree)
    columns = [leaves_like(structure, other, "the other tree") for other in others]
    return unflatten(structure, map(fn, leaves, *columns))
