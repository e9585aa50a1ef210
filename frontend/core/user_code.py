"""Calls back into the user's code, and takes arrays to it and from it."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.dispatch import bind, on_behalf_of
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.operands import PYTHON_DTYPES, caller, value
from edgewise.frontend.core.table import table
from edgewise.frontend.core.trees import Structure
from edgewise.ir import dtypes
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import TraceError
from edgewise.ir.parser import MAX_NESTING


def call_user(fn: Callable[..., Any], *args: Any) -> Any:
    """Calls back into the user's code, whose ops take their own lines."""
    if not callable(fn):
        raise TraceError(f"expected a function, but got {fn!r}", "pass the function, uncalled")
    if context.builder and context.builder.depth > MAX_NESTING:
        raise TraceError(
            f"loops, branches and transformations are nested over {MAX_NESTING} deep",
            "both sides of a cond are traced, so write a recursion as a while_loop",
        )
    with on_behalf_of(None):
        try:
            return table.adapt(fn)(*args)
        except TypeError:
            with contextlib.suppress(ValueError):  # A builtin may have no signature.
                bind(fn, args, {})
            raise


def call_once(fn: Callable[..., Any], *args: Any) -> Any:
    """`call_user`, for a branch or a loop's body, which is traced once however often it runs."""
    with watching.observer.traced_once(caller(), fn):
        return call_user(fn, *args)


def flat_values(tree: Any, name: str) -> tuple[list[Value], Structure]:
    leaves, structure = trees.flatten(tree)

    def checked(leaf: Any, path: str) -> Value:
        known = isinstance(leaf, Array | Symbolic) or type(leaf) in PYTHON_DTYPES
        known |= type(leaf) is np.ndarray and leaf.dtype in dtypes.ALL
        return value(leaf if known else host_array(leaf, path))

    return list(map(checked, leaves, trees.leaf_names(structure, name))), structure


def tracers_in(structure: Structure, values: Sequence[Value]) -> Any:
    return trees.unflatten(structure, map(table.mutable, values))
