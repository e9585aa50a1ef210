"""Nested containers, taken apart into leaves and put back together.

They are dicts, lists, tuples and namedtuples, and *objects*: dataclasses, Mappings and registered
classes. `layouts.py` opens each kind.
"""

import enum
import itertools
import numbers
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.frontend.core.layouts import (
    Fields,
    Layout,
    build,
    built_in_opener,
    open_node,
    opener_of,
)
from edgewise.frontend.core.statics import Setting, Static
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import TraceError

Structure: TypeAlias = "tuple[type, Any, tuple[Structure, ...]] | None"
"""None for a leaf. Otherwise a container's type, its keys or static value, and its children."""

Predicate = Callable[[Any], bool]


class Data:
    """A base for what stands for traced values, and is no array."""


_NO_SETTINGS = (numbers.Number, str, Symbolic, Data)


def is_fixed(value: Any) -> bool:
    """Whether a value is static wherever it stands."""
    return value is None or type(value) in (bool, str) or issubclass(type(value), enum.Enum)


def is_array(value: Any) -> bool:
    """Or what stands for one, such as a Spec."""
    if issubclass(kind := type(value), Array | np.ndarray | np.generic):
        return True
    if hasattr(kind, "__array__") or hasattr(kind, "__dlpack__"):
        return True
    return not isinstance(value, type) and hasattr(value, "dtype") and hasattr(value, "shape")


def is_setting(value: Any) -> bool:
    """Whether a value that is no container is static inside an object, as a function is."""
    is_plain = value is None or issubclass(type(value), _NO_SETTINGS)
    return not (is_plain or is_array(value))


def _are_arrays(items: Iterable[Any]) -> bool:
    return all(issubclass(kind, Array) for kind in set(map(type, items)))


def flatten(
    tree: Any, *, is_leaf: Predicate | None = None, is_static: Predicate = is_fixed
) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    try:
        return leaves, _take_apart(tree, leaves, is_leaf, is_static)
    except RecursionError:
        return _flatten_with_cycles(tree, is_leaf, is_static)


def _flatten_with_cycles(
    tree: Any, is_leaf: Predicate | None, is_static: Predicate
) -> tuple[list[Any], Structure]:
    """An object that holds itself is no tree, and so is a leaf."""

    def is_whole(node: Any) -> bool:
        return bool(is_leaf and is_leaf(node)) or (is_object(node) and _holds_itself(node))

    leaves: list[Any] = []
    try:
        return leaves, _take_apart(tree, leaves, is_whole, is_static)
    except RecursionError:
        raise TraceError(
            "this value holds itself, or is nested too deeply", "pass flatter containers"
        ) from None


def _holds_itself(node: Any) -> bool:
    pending, seen = list(items_of(node)), {}
    for x in pending:
        if is_container(x) and id(x) not in seen:
            seen[id(x)] = x
            pending += items_of(x)
    return id(node) in seen


def _take_apart(
    node: Any,
    leaves: list[Any],
    is_leaf: Predicate | None,
    is_static: Predicate,
    in_object: bool = False,
) -> Structure:
    """No closure: one that calls itself is a cycle, and would keep the leaves alive."""
    if not (is_leaf and is_leaf(node)):
        if opener := opener_of(type(node)):
            kind, keys, items = opener(node)
            if keys is not None and isinstance(keys, Layout):
                items, in_object = _with_marks(keys, items), True
            if is_leaf is None and len(items) > 8 and _are_arrays(items):
                leaves.extend(items)
                return kind, keys, (None,) * len(items)
            children = [
                (Static, x, ())
                if in_object and type(x) is Setting
                else _take_apart(x, leaves, is_leaf, is_static, in_object)
                for x in items
            ]
            return kind, keys, tuple(children)
        if type(node) is Static:
            return Static, node, ()
        if is_static(node):
            return Static, Static(node), ()
        if in_object and is_setting(node):
            return Static, Setting(node), ()
    leaves.append(node)
    return None


def _with_marks(layout: Layout, items: Any) -> Any:
    if not (layout.static or layout.undeclared):
        return items
    return [
        Setting(x) if type(x) is not Static and holds_static(layout, label, x) else x
        for label, x in zip(layout, items, strict=True)
    ]


def holds_static(keys: Any, label: Any, item: Any) -> bool:
    """Whether a container with these keys takes its item as static, numbers and all."""
    if not isinstance(keys, Layout):
        return False
    if label in keys.undeclared and label not in keys.static:
        return not any(type(x) is Static or is_array(x) for x in leaves(item))
    return label in keys.static


def flatten_all(tree: Any) -> tuple[list[Any], Structure]:
    """With nothing static, not even a field that is declared so."""
    if (opened := open_node(tree)) is None:
        return [tree], None
    parts = list(map(flatten_all, opened[2]))
    found = [leaf for own, _ in parts for leaf in own]
    return found, (opened[0], opened[1], tuple(structure for _, structure in parts))


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    if kind is Static:
        return keys.value
    items = [next(leaves) if child is None else _build(child, leaves) for child in children]
    return build(kind, keys, items)


def leaves(tree: Any, _within: tuple[int, ...] = ()) -> Iterator[Any]:
    """All that is no container, static or not."""
    if not is_container(tree):
        yield tree
    elif id(tree) not in _within:
        for item in items_of(tree):
            yield from leaves(item, (*_within, id(tree)))


def outer_leaves(tree: Any) -> Iterator[Any]:
    """`leaves`, with each object whole. For any value in a program, which need not be a tree."""
    if opener := built_in_opener(type(tree)):
        for item in opener(tree)[2]:
            yield from outer_leaves(item)
    else:
        yield tree


def one_level(node: Any) -> tuple[Structure, dict[Any, Any]] | None:
    """A container's own structure, and its items by key, field or position. None for a leaf."""
    if (opened := open_node(node)) is None:
        return None
    kind, keys, items = opened
    structure = kind, keys, (None,) * len(items)
    return structure, dict(zip(branches(structure), items, strict=True))


def items_of(container: Any) -> Iterable[Any]:
    return opener_of(type(container))(container)[2]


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
    """Less the settings of its objects."""
    return [keys.value for _, keys in _nodes(structure) if type(keys) is Static]


def _nodes(structure: Structure) -> Iterator[tuple[type, Any]]:
    if structure is not None:
        yield structure[:2]
        for child in structure[2]:
            yield from _nodes(child)


def settings(structure: Structure) -> Iterator[Any]:
    """What its objects hold besides their data."""
    for _, keys in _nodes(structure):
        if type(setting := keys.rest if isinstance(keys, Layout) else keys) is Setting:
            yield from outer_leaves(setting.value)


def users_objects(structure: Structure) -> Iterator[Any]:
    """What it holds that has code or attributes: static values, and the classes of its objects."""
    for kind, keys in _nodes(structure):
        if isinstance(keys, Layout):
            yield from (kind, *keys.functions)
    yield from static_values(structure)
    yield from settings(structure)


def objects_in(structure: Structure, tree: Any, start: int = 0) -> Iterator[tuple[Any, range]]:
    """Each object of a tree with this structure, outer ones first, with its leaves' positions."""
    if not any(isinstance(keys, Layout) for _, keys in _nodes(structure)):
        return
    assert structure is not None
    counts = [len(leaf_names(child)) for child in structure[2]]
    if isinstance(structure[1], Layout):
        yield tree, range(start, start + sum(counts))
    for child, item, count in zip(structure[2], items_of(tree), counts, strict=True):
        yield from objects_in(child, item, start)
        start += count


def keeping(structure: Structure, whole: Mapping[int, Any]) -> Structure:
    """With some objects, by their numbers in `objects_in`, as themselves and without leaves."""
    counter = itertools.count()

    def kept(part: Structure) -> Structure:
        if part is None or part[0] is Static:
            return part
        number = next(counter) if isinstance(part[1], Layout) else -1
        children = tuple(map(kept, part[2]))
        if number in whole:
            return Static, Static(whole[number], by_identity=True), ()
        return part[0], part[1], children

    return kept(structure) if whole else structure


def keeping_unless(
    structure: Structure, tree: Any, is_needed: Sequence[bool]
) -> tuple[Structure, list[int]]:
    """`keeping` the objects that have no needed leaf. Also gives the positions of those left."""
    whole, left = {}, set(range(len(is_needed)))
    for number, (x, inside) in enumerate(objects_in(structure, tree)):
        if not any(is_needed[i] for i in inside):
            whole[number] = x
            left -= set(inside)
    return keeping(structure, whole), sorted(left)


def leaf_names(structure: Structure, root: str = "") -> list[str]:
    return [path for path, part in parts(structure, root) if part is None]


def leaves_like(structure: Structure, tree: Any, name: str) -> list[Any]:
    """What `tree` holds where `structure` has leaves. Keys and fields are matched by name."""
    if structure is None:
        return [tree]
    if structure[0] is Static:
        _check_static(structure[1], tree, name)
        return []
    return [
        leaf
        for label, child, item in _paired(structure, tree, name)
        for leaf in leaves_like(child, item, f"{name}.{label}")
    ]


def _paired(structure: Structure, tree: Any, name: str) -> list[tuple[Any, Structure, Any]]:
    """The label and the structure of each item of a container, with what `tree` has for it."""
    assert structure is not None
    kind, keys, children = structure
    wanted = branches(structure)
    if keys is None and not (hasattr(kind, "_fields") and hasattr(type(tree), "_fields")):
        if isinstance(tree, tuple | list) and len(tree) == len(children):
            return list(zip(wanted, children, tree, strict=True))
    elif (given := _by_label(tree, keys)) is not None:
        # An object's static items may be left out, as in a dict that stands for a dataclass.
        lacking = [wanted[label] for label in wanted.keys() - given.keys()]
        may_lack = not lacking or (isinstance(keys, Layout) and all(map(is_static, lacking)))
        if may_lack and given.keys() <= wanted.keys():
            return [(label, x, given[label]) for label, x in wanted.items() if label in given]
    raise TraceError(
        f"{name} must be {describe(structure)}, but is {describe(flatten(tree)[1])}",
        "use the same nesting and keys",
    )


def _by_label(tree: Any, keys: Any) -> dict[Any, Any] | None:
    if isinstance(tree, dict) and not isinstance(keys, Layout):
        return None if keys is None else tree
    is_named = hasattr(type(tree), "_fields") or not isinstance(tree, tuple | list | slice)
    fits = keys is None or isinstance(keys, Layout) or is_object(tree)
    opened = one_level(tree) if is_named and fits else None
    return opened[1] if opened else None


def _check_static(wanted: Static, given: Any, name: str) -> None:
    if not wanted.accepts(given):
        shown = "an array" if is_array(given) else reprlib.repr(given)
        raise TraceError(
            f"{name} must be {wanted.value!r}, but is {shown}",
            "it was fixed when tracing: give the same value",
        )


def spread_over(structure: Structure, tree: Any, name: str, covers: Predicate) -> list[Any]:
    """What `tree` holds for each leaf. An item that `covers` stands for all the leaves below it."""
    if structure is None or covers(tree):
        return [tree] * len(leaf_names(structure))
    if is_static(structure):
        return []
    return [
        leaf
        for label, child, item in _paired(structure, tree, name)
        for leaf in spread_over(child, item, f"{name}.{label}" if name else str(label), covers)
    ]


def describe(structure: Structure) -> str:
    if structure is None:
        return "an array"
    kind, keys, children = structure
    if kind is Static:
        return repr(keys.value)
    if isinstance(keys, Layout):
        return f"a {kind.__name__} with {'fields' if type(keys) is Fields else 'keys'} {list(keys)}"
    if keys is not None:
        return f"a dict with keys {list(keys)}"
    if hasattr(kind, "_fields"):
        return f"a {kind.__name__} with fields {list(kind._fields)}"
    return f"a {kind.__name__} of {len(children)}"


def is_container(node: Any) -> bool:
    return opener_of(type(node)) is not None


def is_object(node: Any) -> bool:
    """Whether it is a container other than Python's own."""
    return opener_of(type(node)) is not built_in_opener(type(node))


def map_leaves(fn: Callable[..., Any], tree: Any, *others: Any) -> Any:
    leaves, structure = flatten(tree)
    columns = [leaves_like(structure, other, "the other tree") for other in others]
    return unflatten(structure, map(fn, leaves, *columns))
