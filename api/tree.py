"""Arrays nested in dicts, lists, tuples, dataclasses, Mappings and classes of your own."""

import builtins
import dataclasses
import functools
import numbers
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from edgewise.frontend.core import layouts, trees
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.attributes import is_all_attributes
from edgewise.frontend.core.table import table
from edgewise.ir.context import context
from edgewise.ir.errors import TraceError

__all__ = ["Structure", "flatten", "leaves", "map", "map_with_path", "register", "unflatten"]

IsLeaf = Callable[[Any], bool] | None


@dataclasses.dataclass(frozen=True, repr=False)
class Structure:
    """A tree without its leaves. Two are equal if their containers and static values are."""

    _nesting: trees.Structure

    @functools.cached_property
    def paths(self) -> tuple[str, ...]:
        """That of each leaf, such as "layers.0.w"."""
        return tuple(trees.leaf_names(self._nesting))

    def __repr__(self) -> str:
        return f"<Structure of {trees.describe(self._nesting)}: {len(self.paths)} leaves>"


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], Structure]:
    """The leaves, and what `unflatten` needs besides.

    The leaves are the arrays and numbers that `grad` would take: None, bools, strings and the
    static fields of a dataclass belong to the structure. In a tree without an array or a number,
    such as a mask, the bools and strings are the leaves. So is whatever `is_leaf` accepts.
    """
    asks = _callable(is_leaf) if is_leaf else None
    found, nesting = trees.flatten(tree, is_leaf=asks)
    if not any(builtins.map(_is_data, found)) and not (asks and any(builtins.map(asks, found))):
        found, nesting = trees.flatten(tree, is_leaf=_is_label)
    return found, Structure(nesting)


def _is_data(x: Any) -> bool:
    return trees.is_array(x) or isinstance(x, numbers.Number)


def _is_label(x: Any) -> bool:
    return not (x is None or callable(x) or trees.is_container(x))


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The tree with these leaves, in the order of `flatten`."""
    if not isinstance(structure, Structure):
        raise TraceError(
            f"unflatten needs a structure first, but has a {type(structure).__name__}",
            "call it as unflatten(structure, leaves), with the structure that flatten gave",
        )
    leaves = list(leaves)
    if len(leaves) != len(structure.paths):
        raise TraceError(
            f"the structure has {len(structure.paths)} leaves, but unflatten has {len(leaves)}",
            "give one for each leaf that flatten gave",
        )
    return trees.unflatten(structure._nesting, leaves)


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """Those that `flatten` gives."""
    return flatten(tree, is_leaf)[0]


def map(fn: Callable[..., Any], tree: Any, *others: Any, is_leaf: IsLeaf = None) -> Any:
    """`tree`, with `fn(leaf, *other_leaves)` for each leaf.

    The other trees are nested like the first, and their keys and fields are matched by name.
    """
    structure, columns = _columns(tree, others, is_leaf)
    return unflatten(structure, builtins.map(_callable(fn), *columns))


def map_with_path(fn: Callable[..., Any], tree: Any, *others: Any, is_leaf: IsLeaf = None) -> Any:
    """`map`, where `fn` takes the leaf's path first: a string such as "layers.0.w"."""
    structure, columns = _columns(tree, others, is_leaf)
    return unflatten(structure, builtins.map(_callable(fn), structure.paths, *columns))


def _columns(tree: Any, others: Iterable[Any], is_leaf: IsLeaf) -> tuple[Structure, list[Any]]:
    first, structure = flatten(tree, is_leaf)
    rest = [
        trees.spread_over(structure._nesting, other, f"trees[{i}]", lambda _: False)
        for i, other in enumerate(others, 1)
    ]
    return structure, [first, *rest]


def _callable(fn: Any) -> Callable[..., Any]:
    """In a trace, it may branch on traced values as the function that calls us may."""
    if not callable(fn):
        raise TraceError(f"expected a function, but got {fn!r:.80}", "pass the function, uncalled")
    return table.adapt(fn) if context.builder else fn


def register(
    cls: Any = None,
    flatten: Callable[[Any], tuple[Any, Any]] | None = None,
    unflatten: Callable[[Any, Any], Any] | None = None,
    *,
    static: str | Iterable[str] = (),
) -> Any:
    """Makes a class a container, and returns it. It also serves as a decorator.

    By itself, the class is taken apart by its attributes: those that hold arrays are its items.
    The others are static, and so are those named in `static`, which may be a dataclass's fields.

    Otherwise `flatten(x)` gives `(children, static)`, where `children` is a tuple or a dict, and
    `unflatten(static, children)` makes an instance of them. The class may have these two as its
    methods `tree_flatten` and `tree_unflatten`.
    """
    if cls is None:
        return functools.partial(register, flatten=flatten, unflatten=unflatten, static=static)
    if not isinstance(cls, type):
        raise TraceError(f"register needs a class, but has {cls!r:.80}", "pass the class itself")
    if cls.__module__ == "builtins" or issubclass(cls, (Array, np.ndarray, np.generic)):
        raise TraceError(f"cannot register {cls.__name__}", "wrap it in a class of your own")
    names = [static] if isinstance(static, str) else list(static)
    if flatten is None and unflatten is None and not names:
        flatten, unflatten = (getattr(cls, x, None) for x in ("tree_flatten", "tree_unflatten"))
    if flatten is None and unflatten is None:
        _check_attributes(cls, names)
        layouts.register_attributes(cls, names)
    elif callable(flatten) and callable(unflatten) and not names:
        layouts.register_functions(cls, flatten, unflatten)
    else:
        raise TraceError(
            f"cannot register {cls.__name__} with these arguments",
            "give both flatten and unflatten, or else only the names of its static attributes",
        )
    return cls


def _check_attributes(cls: type, static: list[str]) -> None:
    if not is_all_attributes(cls):
        raise TraceError(
            f"a {cls.__name__} cannot be made from its attributes",
            "give register a flatten and an unflatten function",
        )
    fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else static
    if unknown := [name for name in static if name not in fields]:
        raise TraceError(
            f"{cls.__name__} has no field {unknown[0]!r}", f"it has {', '.join(fields) or 'none'}"
        )
