"""Settings that differ from one group of parameters to the next, `frozen` among them.

Such a setting is nested as the parameters are, down to its groups. Containers are matched by their
keys and fields alone, so the dict that a config holds stands for a dataclass.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core import trees
from edgewise.frontend.core.trees import Structure
from edgewise.ir.errors import GradientError, TraceError

Convert = Callable[[str, Any], Any]
"""Takes a group's path, such as "weight_decay.layers.0", and what the setting has there."""


def by_label(setting: Any, params: Structure, path: str, convert: Convert) -> Any:
    """The setting as dicts with the keys, fields and positions of `params`, but no static ones."""
    opened = trees.one_level(setting)
    # A dataclass that can be called is a schedule, unless the model has its class. After `load`
    # without `like`, that class is a new one of the same name.
    is_model = params is not None and params[0].__name__ == type(setting).__name__
    if opened is None or (callable(setting) and not is_model):
        return convert(path, setting)
    items, parts = opened[1], trees.branches(params) if params else {}
    if params and _match_by_position(type(setting), params[0]) and len(items) == len(parts):
        items = dict(zip(parts, items.values(), strict=True))
    needed = {label: part for label, part in parts.items() if not trees.is_static(part)}
    if params is None or not needed.keys() <= items.keys() <= parts.keys():
        raise TraceError(
            f"{path} is {trees.describe(opened[0])}, "
            f"where the parameters have {trees.describe(params)}",
            "nest it as the parameters are; one value stands for all that is below it",
        )
    return {key: by_label(items[key], x, f"{path}.{key}", convert) for key, x in needed.items()}


def _match_by_position(*kinds: type) -> bool:
    are_sequences = all(issubclass(kind, tuple | list) for kind in kinds)
    return are_sequences and not all(hasattr(kind, "_fields") for kind in kinds)


def for_each(params: Structure, labelled: Any) -> list[Any]:
    """What the result of `by_label` holds for each parameter."""
    if not isinstance(labelled, dict):
        return [labelled] * len(trees.leaf_names(params))
    parts = trees.branches(params).items()
    return [x for label, part in parts for x in for_each(part, labelled.get(label))]


def as_flag(path: str, given: Any) -> bool:
    if given is not None and not isinstance(given, bool | np.bool_):
        raise TraceError(
            f"{path} is {given!r:.80}",
            "use True and False, nested as the parameters are; they cannot be traced",
        )
    return bool(given)


class Freezer:
    """Takes the frozen parameters out of a tree, and puts the very same objects back."""

    def __init__(self, params: Any, frozen: Any) -> None:
        self._leaves, self._whole = trees.flatten(params)
        self._flags: list[bool] = []
        self.trained, self.structure = params, self._whole
        """With None for each that is frozen."""
        if frozen is not None:
            self._flags = for_each(self._whole, by_label(frozen, self._whole, "frozen", as_flag))
            if all(self._flags):
                raise GradientError("every parameter is frozen", "True freezes, and False trains")
            pairs = zip(self._leaves, self._flags, strict=True)
            self.trained = trees.unflatten(self._whole, (None if f else x for x, f in pairs))
            self.structure = trees.flatten(self.trained)[1]

    def merged(self, trained: Any) -> Any:
        if not self._flags:
            return trained
        new, pairs = iter(trees.flatten(trained)[0]), zip(self._leaves, self._flags, strict=True)
        return trees.unflatten(self._whole, (x if f else next(new) for x, f in pairs))
