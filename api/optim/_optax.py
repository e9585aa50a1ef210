"""An optimizer as one of optax's `GradientTransformation`s.

JAX may hold the arrays in containers of its own. So the optimizer gets a list of those that are
trained, and a list for each setting that may differ between them.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax

from edgewise.driver.in_jax import to_jax
from edgewise.driver.states import moments
from edgewise.frontend.core import trees
from edgewise.frontend.numpy.creation import astype, zeros, zeros_like
from edgewise.ir import dtypes
from edgewise.ir.errors import BackendError, TraceError
from edgewise.optim._groups import by_label, for_each
from edgewise.optim._options import NESTED
from edgewise.optim._settings import is_off


class _Place:
    """Stands for a leaf of JAX's while our containers are walked."""

    def __init__(self, path: str) -> None:
        self.path = path


def _paths_in(tree: Any) -> list[str]:
    return [x.path for x in jax.tree.leaves(tree) if type(x) is _Place]


class _Layout:
    """The parameters by JAX's paths, and what the settings have for each that is trained."""

    def __init__(self, optimizer: Any, like: Any) -> None:
        self.paths, self._nesting = list(_by_path(like)), jax.tree.structure(like)
        places = self._nesting.unflatten(map(_Place, self.paths))
        leaves, structure = trees.flatten(
            places, is_leaf=lambda x: not trees.is_container(x) and bool(_paths_in(x))
        )

        def by_path(name: str) -> dict[str, Any]:
            labelled = by_label(getattr(optimizer, name), structure, name, optimizer._checked)
            if not isinstance(labelled, dict):
                return dict.fromkeys(self.paths, labelled)
            pairs = zip(leaves, for_each(structure, labelled), strict=True)
            return {path: item for leaf, item in pairs for path in _paths_in(leaf)}

        found = {name: by_path(name) for name in NESTED}
        frozen = found.pop("frozen")
        self.trained = [path for path in self.paths if not frozen.get(path)]
        self.settings = {name: list(map(x.get, self.trained)) for name, x in found.items()}

    def opened(self, tree: Any) -> list[Any]:
        return list(map(_by_path(tree).get, self.trained))

    def closed(self, items: list[Any], frozen: Callable[[str], Any] = lambda path: None) -> Any:
        given = dict(zip(self.trained, items, strict=True))
        return self._nesting.unflatten(given[x] if x in given else frozen(x) for x in self.paths)


def to_optax(optimizer: Any) -> Any:
    try:
        import optax
    except ImportError:
        raise BackendError("to_optax needs optax, which is missing", "pip install optax") from None

    optimizer = copy.copy(optimizer)
    for name in NESTED:  # Its containers may be changed later, too.
        leaves, structure = trees.flatten(getattr(optimizer, name), is_leaf=callable)
        vars(optimizer)[name] = trees.unflatten(structure, leaves)
    schedules: dict[int, Any] = {}

    def with_settings(settings: Mapping[str, Any]) -> Any:
        current = copy.copy(optimizer)
        vars(current).update(settings, frozen=None)
        return current

    @to_jax
    def first_state(settings: Any, params: list[Any]) -> Any:
        return with_settings(settings).init(params)

    @to_jax
    def step(settings: Any, grads: list[Any], state: Any, params: Any, reads_params: bool) -> Any:
        # From zero, the new value is the update itself, with nothing lost to a subtraction.
        if params is None:
            before = [zeros_like(_widened(g)) for g in grads]
        else:
            before = [x if reads_params or _is_half(x) else zeros_like(x) for x in params]
        after, new = with_settings(settings).update(before, grads, state)
        updates = [_widened(a) - _widened(b) for a, b in zip(after, before, strict=True)]
        return updates, new._replace(remainder=state.remainder) if params is None else new

    def traced_settings() -> dict[str, Any]:
        return {name: x for name, x in vars(optimizer).items() if isinstance(x, jax.Array)}

    def init(params: Any) -> Any:
        layout = _Layout(optimizer, params)
        unread = {"learning_rate": 0, "weight_decay": 0, "constraint": None}
        state = first_state({**traced_settings(), **unread}, layout.opened(params))
        return _each_tree(layout.closed, state)

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        layout = _Layout(optimizer, updates)
        rates, decays, constraints = (layout.settings[x] for x in NESTED if x != "frozen")
        reads_params = not all(x is None or is_off(x) for x in (*decays, *constraints))
        if reads_params and params is None:
            raise TraceError(
                "weight_decay and constraint need the parameters",
                "call update(grads, state, params)",
            )
        _check_paths(layout.paths, updates if params is None else params)
        for moment in moments(state).values():
            _check_paths(layout.trained, moment)
        scheduled = {
            key: (schedules.get(key) or schedules.setdefault(key, _for_jax(x)))(state.step)
            for key, x in {id(x): x for x in rates if callable(x)}.items()
        }
        settings = {
            **traced_settings(),
            "learning_rate": [_as_setting(scheduled.get(id(x), x)) for x in rates],
            "weight_decay": list(map(_as_setting, decays)),
            "constraint": list(map(_as_setting, constraints)) if reads_params else None,
        }
        trained = None if params is None else layout.opened(params)
        trained = trained if reads_params or any(map(_is_half, trained or ())) else None
        flat = _each_tree(layout.opened, state)
        changes, new = step(settings, layout.opened(updates), flat, trained, reads_params)
        models = _by_path(updates if params is None else params)
        updates = layout.closed(changes, lambda path: _no_change(models[path]))
        return updates, _each_tree(layout.closed, new)

    return optax.GradientTransformation(init, update)


def _as_setting(x: Any) -> Any:
    """JAX would narrow a Python number, and a decay of 0 would no longer be known to be off."""
    return x if isinstance(x, jax.Array) else trees.Static(x, by_identity=hasattr(x, "shape"))


def _each_tree(change: Callable[[Any], Any], state: Any) -> Any:
    nested = {x: getattr(state, x, None) for x in (*moments(state), "remainder", "accumulated")}
    return state._replace(**{name: change(x) for name, x in nested.items() if x is not None})


def _by_path(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(tree)}


def _check_paths(ours: list[str], other: Any) -> None:
    """Leaves are paired in JAX's order, which for an OrderedDict is not that of the keys."""
    if ours != (theirs := list(_by_path(other))):
        raise TraceError(
            f"the gradients have the leaves {ours!s:.200}, where {theirs!s:.200} are needed",
            "nest and order them as the parameters are",
        )


def _no_change(model: Any) -> Any:
    """For a frozen parameter. Adding False leaves an integer of any type as it is."""
    kind = jax.typeof(model)
    return _zeros(kind.shape, kind.dtype.name if kind.dtype in dtypes.FLOAT else "bool")


@functools.partial(to_jax, static_argnames=("shape", "dtype"))
def _zeros(shape: tuple[int, ...], dtype: str) -> Any:
    return zeros(shape, dtype)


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
