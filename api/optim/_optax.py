"""An optimizer as one of optax's `GradientTransformation`s."""

from __future__ import annotations

import copy
from typing import Any

import jax

from edgewise.driver.in_jax import to_jax
from edgewise.driver.states import moments
from edgewise.frontend.core import trees
from edgewise.frontend.numpy.creation import astype, zeros_like
from edgewise.ir import dtypes
from edgewise.ir.errors import BackendError, TraceError
from edgewise.optim._settings import is_off


def to_optax(optimizer: Any) -> Any:
    try:
        import optax
    except ImportError:
        raise BackendError("to_optax needs optax, which is missing", "pip install optax") from None

    optimizer = copy.copy(optimizer)
    reads_params = optimizer.constraint is not None or not is_off(vars(optimizer)["weight_decay"])
    # JAX may hold the arrays in containers of its own. Nested constraints need ours.
    is_nested = optimizer.constraint is not None and not callable(optimizer.constraint)

    def opened(tree: Any, like: Any) -> Any:
        return tree if is_nested else _aligned(tree, like)

    def closed(tree: Any, like: Any) -> Any:
        return jax.tree.structure(like).unflatten(_aligned(tree, like) if is_nested else tree)

    def each_tree(change: Any, state: Any, like: Any) -> Any:
        return type(state)(state.step, *(None if x is None else change(x, like) for x in state[1:]))

    def start(param: Any) -> Any:
        """From zero, the new value is the update itself, with nothing lost to a subtraction."""
        return param if reads_params or _is_half(param) else zeros_like(param)

    @to_jax
    def init(params: Any) -> Any:
        return each_tree(closed, optimizer.init(opened(params, params)), params)

    @to_jax
    def step(settings: Any, grads: Any, state: Any, params: Any) -> Any:
        for other in (params, *moments(state).values()):
            _check_paths(grads, grads if other is None else other)
        current = copy.copy(optimizer)
        vars(current).update(settings)
        if params is None:
            before = trees.map_leaves(lambda g: zeros_like(_widened(g)), opened(grads, grads))
        else:
            before = trees.map_leaves(start, opened(params, params))
        after, new = current.update(before, opened(grads, grads), each_tree(opened, state, grads))
        updates = trees.map_leaves(lambda a, b: _widened(a) - _widened(b), after, before)
        new = each_tree(closed, new, grads)
        if params is None:
            new = new._replace(remainder=state.remainder)
        return closed(updates, grads), new

    rate = _for_jax(optimizer.learning_rate) if callable(optimizer.learning_rate) else None

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        if reads_params and params is None:
            raise TraceError(
                "weight_decay and constraint need the parameters",
                "call update(grads, state, params)",
            )
        settings = {name: x for name, x in vars(optimizer).items() if isinstance(x, jax.Array)}
        if rate is not None:
            settings["learning_rate"] = rate(state.step)
        needs_params = reads_params or any(map(_is_half, jax.tree.leaves(params)))
        return step(settings, updates, state, params if needs_params else None)

    return optax.GradientTransformation(init, update)


def _by_path(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(tree)}


def _aligned(tree: Any, like: Any) -> list[Any]:
    """What `tree` has at each leaf of `like`. A remainder has None at some."""
    return list(map(_by_path(tree).get, _by_path(like)))


def _check_paths(grads: Any, other: Any) -> None:
    """Leaves are paired in JAX's order, which for an OrderedDict is not that of the keys."""
    ours, theirs = list(_by_path(grads)), list(_by_path(other))
    if ours != theirs:
        raise TraceError(
            f"the gradients have the leaves {ours!s:.200}, where {theirs!s:.200} are needed",
            "nest and order them as the parameters are",
        )


def _is_half(x: Any) -> bool:
    return getattr(x, "dtype", None) in dtypes.HALF


def _widened(x: Any) -> Any:
    return astype(x, dtypes.widened(x.dtype))


def _for_jax(schedule: Any) -> Any:
    """A schedule may be written with NumPy or edgewise, or, like optax's own, with JAX."""
    ours = to_jax(lambda step: schedule(step))

    def rate(step: Any) -> Any:
        try:
            return ours(step)
        except TypeError:
            return schedule(step)

    return rate
