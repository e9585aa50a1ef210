"""Takes traced arguments to a JAX function, and its results back."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from edgewise.driver.from_jax.equations import built
from edgewise.driver.from_jax.jaxprs import is_key, traced
from edgewise.frontend.capture.watch import current_watch
from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.jax_nodes import TracedKey
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.operands import dtype_of, operand, value
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.meanings import weak_in_jax
from edgewise.frontend.numpy.integers import view
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value

_SETTINGS = (
    "jax_default_prng_impl",
    "jax_enable_x64",
    "jax_numpy_dtype_promotion",
    "jax_numpy_rank_promotion",
    "jax_random_seed_offset",
    "jax_threefry_partitionable",
)
"""Those of JAX's that change what it traces."""


def call(fn: Callable[..., Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Arrays are traced. Whatever else the arguments hold reaches `fn` as it is."""
    with on_behalf_of(name):
        if watch := current_watch():
            for setting in _SETTINGS:
                watch.asks(_setting, setting)
        leaves, structure = trees.flatten((tuple(args), kwargs), is_leaf=_is_key)
        positions = [i for i, x in enumerate(leaves) if _is_traced(x)]
        values = [_for_jax(leaves[i]) for i in positions]
        # A library may read all of these, and nobody follows its code.
        watching.observer.read([fn, *(x for x in leaves if not _is_traced(x))])
        results: list[Any] = []

        def flat(*arrays: Any) -> list[Any]:
            given = dict(zip(positions, arrays, strict=True))
            args, kwargs = trees.unflatten(structure, map(given.get, range(len(leaves)), leaves))
            results[:] = trees.flatten(fn(*args, **kwargs), is_leaf=_is_jax_array, is_static=_stays)
            return results[0]

        jaxpr = traced(flat, map(_abstract, (leaves[i] for i in positions), values))
        found = map(_from_jax, built(jaxpr, values), jaxpr.out_avals)
        return trees.unflatten(results[1], found)


def _setting(name: str) -> Any:
    return getattr(jax.config, name)


def _is_jax_array(x: Any) -> bool:
    return isinstance(x, jax.Array)


def _is_key(x: Any) -> bool:
    return type(x) is TracedKey


def _is_traced(x: Any) -> bool:
    return isinstance(x, Array | np.ndarray) or _is_key(x)


def _stays(x: Any) -> bool:
    """Whether a result is no data, as a string is."""
    return trees.is_fixed(x) or not (trees.is_array(x) or isinstance(x, int | float | complex))


def _for_jax(leaf: Any) -> Value:
    """In the type that JAX would give it, and with numbers for named sizes."""
    x = operand(view(leaf.bits[..., None], dtypes.u32) if _is_key(leaf) else leaf)
    found = value(x, np.dtype(jax.dtypes.canonicalize_dtype(dtype_of(x))))
    return ops.reshaped(found, map(operator.index, found.shape))


def _abstract(leaf: Any, x: Value) -> Any:
    if _is_key(leaf):
        return jax.ShapeDtypeStruct(x.shape[:-1], leaf.dtype)
    is_weak = isinstance(leaf, Tracer) and (leaf._weak or leaf._value in weak_in_jax())
    return jax.ShapeDtypeStruct(*x.type, weak_type=is_weak)


def _from_jax(x: Value, abstract: Any) -> Any:
    if is_key(abstract):
        bits = ops.reshaped(value(view(Tracer(x), dtypes.u64)), abstract.shape)
        return TracedKey(table.mutable(bits), abstract.dtype)
    if abstract.weak_type:
        weak_in_jax().add(x)
    return table.mutable(x)
