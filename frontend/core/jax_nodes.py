"""Containers that only JAX can open: the classes that are registered with it, and its keys."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core.attributes import store
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir.errors import DTypeError
from edgewise.ir.imports import if_imported

Functions = tuple[Callable[..., Any], Callable[..., Any]]
"""To flatten and to unflatten, as `edgewise.tree.register` takes them."""


@dataclasses.dataclass(eq=False)
class TracedKey:
    """One of JAX's typed keys, whose bits are in a trace of ours."""

    bits: Any
    """A uint64 for each key, so that they have the keys' own axes."""
    dtype: Any


def _open_key(key: Any) -> Any:
    if type(key) is TracedKey:
        return [key.bits], key.dtype
    words = np.array(if_imported("jax").random.key_data(key), order="C")
    if words.shape[key.ndim :] != (2,):
        raise DTypeError(f"edgewise cannot hold a {key.dtype}", "use threefry, JAX's default")
    return [words.view(np.uint64)[..., 0]], key.dtype


def _make_key(dtype: Any, children: Any) -> Any:
    (bits,) = children
    if issubclass(type(bits), Tracer) or getattr(bits, "dtype", None) != np.uint64:
        return TracedKey(bits, dtype)
    words = np.array(bits, order="C")[..., None].view(np.uint32)
    return if_imported("jax").random.wrap_key_data(words, dtype=dtype)


def _open_node(node: Any) -> Any:
    return if_imported("jax").tree.flatten(node, is_leaf=lambda x: x is not node)


def functions_for(kind: type) -> Functions | None:
    if not (jax := if_imported("jax")):
        return None
    if kind is TracedKey or (kind.__name__ == "PRNGKeyArray" and issubclass(kind, jax.Array)):
        return _open_key, _make_key
    if jax.tree_util.is_tree_node(kind) and kind is not type(None):
        return _open_node, lambda structure, children: structure.unflatten(children)
    return None


def static_fields(kind: type, names: Sequence[str]) -> list[str]:
    """Those of a dataclass that JAX has been told are no data. It tells only for an instance."""
    if not (jax := if_imported("jax")) or not jax.tree_util.is_tree_node(kind):
        return []
    try:
        leaves = jax.tree.leaves_with_path(store(object.__new__(kind), {x: x for x in names}))
    except Exception:  # Its own code takes it apart, and wants real values.
        return []
    is_by_field = all(path == (jax.tree_util.GetAttrKey(x),) for path, x in leaves)
    return sorted(set(names).difference(x for _, x in leaves)) if is_by_field else []
