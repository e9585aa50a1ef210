"""An optimizer as one of optax's `GradientTransformation`s."""

from __future__ import annotations

import copy
from typing import Any

import jax

from edgewise.driver.in_jax import to_jax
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

    def opened(tree: Any) -> Any:
        return tree if is_nested else jax.tree.leaves(tree)

    def closed(tree: Any, like: Any) -> Any:
        return jax.tree.unflatten(jax.tree.structure(like), jax.tree.leaves(tree))

    def with_moments(state: Any, change: Any) -> Any:
        return type(state)(state.step, *(None if x is None else change(x) for x in state[1:]))

    @to_jax
    def init(params: Any) -> Any:
        return with_moments(optimizer.init(opened(params)), lambda x: closed(x, params))

    @to_jax
    def step(settings: Any, grads: Any, state: Any, params: Any) -> Any:
        for other in (params, *state[1:]):
            _check_paths(grads, grads if other is None else other)
        current = copy.copy(optimizer)
        vars(current).update(settings)
        # From zero, the new value is the update itself, with nothing lost to a subtraction.
        before = trees.map_leaves(
            _widened if reads_params else lambda g: zeros_like(_widened(g)),
            opened(params if reads_params else grads),
        )
        after, state = current.update(before, opened(grads), with_moments(state, opened))
        updates = trees.map_leaves(lambda a, b: a - b, after, before) if reads_params else after
        return closed(updates, grads), with_moments(state, lambda x: closed(x, grads))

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
        return step(settings, updates, state, params if reads_params else None)

    return optax.GradientTransformation(init, update)


def _check_paths(grads: Any, other: Any) -> None:
    """Leaves are paired in JAX's order, which for an OrderedDict is not that of the keys."""
    ours, theirs = (
        [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]
        for tree in (grads, other)
    )
    if ours != theirs:
        raise TraceError(
            f"the gradients have the leaves {ours!s:.200}, where {theirs!s:.200} are needed",
            "nest and order them as the parameters are",
        )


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
