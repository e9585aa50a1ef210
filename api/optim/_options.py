"""An optimizer's settings: their checks, their config, and the numbers that a step gets of them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Container, Mapping
from typing import Any, Self

import numpy as np

from edgewise.driver.eager import call_traced
from edgewise.frontend.core import trees
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.core.user_code import call_user
from edgewise.ir.errors import GradientError, TraceError
from edgewise.optim._config import setting_from_json, setting_to_json
from edgewise.optim._gradients import CLIPS
from edgewise.optim._groups import as_flag, by_label
from edgewise.optim._loss_scale import check_loss_scale, scale_numbers
from edgewise.optim._schedules import Schedule
from edgewise.optim._settings import (
    COUNT,
    FRACTION,
    NOT_NEGATIVE,
    POSITIVE,
    as_argument,
    check_scalar,
    from_json,
    is_off,
)
from edgewise.optim._step import GROUPED

_RANGES = {
    "epsilon": NOT_NEGATIVE,
    "accumulate": COUNT,
    **dict.fromkeys(["beta_1", "beta_2", "momentum"], FRACTION),
    **dict.fromkeys(CLIPS, POSITIVE),
}
NESTED = (*GROUPED, "constraint", "frozen")
_OFF = {"frozen": None, "accumulate": 1, "skip_non_finite": False, "loss_scale": None}
"""The options that a config or a pickle may lack."""


class Options:
    """The parameters of a subclass's `__init__`, as attributes that are checked when set."""

    learning_rate: Any
    weight_decay: Any
    constraint: Any
    frozen: Any
    accumulate: Any
    skip_non_finite: bool
    loss_scale: Any

    @classmethod
    @functools.cache
    def _setting_names(cls) -> tuple[str, ...]:
        return tuple(inspect.signature(cls).parameters)

    def _configure(self, settings: Mapping[str, Any]) -> None:
        for name in (*self._setting_names(), *_OFF):  # A subclass may take fewer.
            setattr(self, name, settings[name])

    def __setattr__(self, name: str, given: Any) -> None:
        owner = type(self).__name__
        settings = self._setting_names()
        if name not in settings and type(self).__module__.startswith("edgewise."):
            raise TraceError(f"{owner} has no setting {name}", f"it has {', '.join(settings)}")
        if name in _RANGES and not (name in CLIPS and given is None):
            check_scalar(owner, name, given, _RANGES[name])
        elif name in NESTED:
            self._check_groups(name, given)
        elif name == "loss_scale":
            check_loss_scale(owner, given)
        elif name == "skip_non_finite" and not isinstance(given, bool | np.bool_):
            raise TraceError(f"{owner} cannot have skip_non_finite={given!r}", "pass True or False")
        after = {**vars(self), name: given}
        if after.get("clipnorm") is not None and after.get("global_clipnorm") is not None:
            raise GradientError(f"{owner} has both clipnorm and global_clipnorm", "set only one")
        super().__setattr__(name, given)

    def _check_groups(self, name: str, given: Any) -> None:
        """What can be told without the parameters, whose strings and functions it may share."""
        if not trees.is_container(given):
            self._checked(name, given)
            return
        is_static = (lambda x: x is None) if name == "constraint" else trees.is_fixed
        leaves, structure = trees.flatten(given, is_leaf=callable, is_static=is_static)
        for path, item in zip(trees.leaf_names(structure, name), leaves, strict=True):
            if not callable(item):
                self._checked(path, item)

    def _checked(self, path: str, given: Any) -> Any:
        """What a setting has for one group of parameters."""
        owner, name = type(self).__name__, path.partition(".")[0]
        if name == "frozen":
            return as_flag(f"{owner}'s {path}", given)
        if given is None and (name == "constraint" or name != path):
            return None
        if callable(given) and name != "weight_decay":
            return given
        if name == "constraint":
            raise TraceError(
                f"{owner} cannot have {path}={given!r}",
                "pass a function, or functions and None nested as the parameters are",
            )
        check_scalar(owner, path, given, NOT_NEGATIVE)
        return given

    def __setstate__(self, settings: Mapping[str, Any]) -> None:
        vars(self).update({**_OFF, **settings})

    def __repr__(self) -> str:
        given = ((name, x) for name, x in vars(self).items() if not _is_left_out(name, x))
        settings = (f"{name}={x!r}" for name, x in given if x is not None)
        return f"{type(self).__name__}({', '.join(settings)})"

    def _numbers(self, trained: Structure, step: Any, fields: Container[str]) -> dict[str, Any]:
        """The hyperparameters after so many steps, as data, for a state with these fields."""
        scheduled: dict[int, Any] = {}

        def rate(path: str, given: Any) -> Any:
            if not callable(self._checked(path, given)):
                return None if given is None else as_argument(given)
            if id(given) not in scheduled:
                scheduled[id(given)] = as_argument(_rate_at(given, step))
            return scheduled[id(given)]

        def decay(path: str, given: Any) -> Any:
            return None if is_off(given) else rate(path, given)

        numbers = {name: x for name, x in vars(self).items() if name in _RANGES and x is not None}
        if "accumulated" not in fields:
            del numbers["accumulate"]
        numbers.update(scale_numbers(self.loss_scale))
        return {
            **{name: as_argument(x) for name, x in numbers.items()},
            "learning_rate": by_label(self.learning_rate, trained, "learning_rate", rate),
            "weight_decay": by_label(self.weight_decay, trained, "weight_decay", decay),
        }

    def get_config(self) -> dict[str, Any]:
        """The settings, as values that JSON can hold. A function of your own is an error."""
        owner = type(self).__name__
        given = ((name, getattr(self, name)) for name in self._setting_names())
        kept = ((name, x) for name, x in given if not _is_left_out(name, x))
        return {name: setting_to_json(owner, name, x) for name, x in kept}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        if isinstance(config, Mapping):
            config = {name: setting_from_json(name, x) for name, x in config.items()}
        return from_json(cls, config)


def _is_left_out(name: str, given: Any) -> bool:
    return name in _OFF and type(given) is type(_OFF[name]) and given == _OFF[name]


def _rate_at(schedule: Any, step: Any) -> Any:
    if isinstance(schedule, Schedule):
        return schedule(step)
    return call_traced(lambda t: call_user(schedule, t), [step])
