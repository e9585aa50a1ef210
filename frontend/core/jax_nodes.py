"""Containers that only JAX can open: the classes that are registered with it, and its keys."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core.tracer import Tracer
from edgewise.ir.imports import if_imported

Functions = tuple[Callable[..., Any], Callable[..., Any]]
"""To flatten and to unflatten, as `edgewise.tree.register` takes them."""


class TracedKey:
    """One of JAX's typed keys, whose data are in a trace of ours."""

    def __init__(self, data: Any, dtype: Any) -> None:
        self.data, self.dtype = data, dtype

    def of(self, data: Any) -> Any:
        return if_imported("jax").random.wrap_key_data(data, dtype=self.dtype)


def _open_key(key: Any) -> Any:
    data = key.data if type(key) is TracedKey else if_imported("jax").random.key_data(key)
    return [data], key.dtype


def _make_key(dtype: Any, children: Any) -> Any:
    key = TracedKey(children[0], dtype)
    is_data = hasattr(key.data, "__array__") and not issubclass(type(key.data), Tracer)
    return key.of(np.asarray(key.data)) if is_data else key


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
