"""Learning rates as functions of the step, which counts from 0. Each gives a float64 scalar."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.numpy.creation import astype
from edgewise.frontend.numpy.elementwise.arithmetic import cos, floor, maximum, minimum
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.ir.errors import ParseError, ShapeError
from edgewise.optim._settings import (
    NOT_NEGATIVE,
    POSITIVE,
    as_argument,
    check_scalar,
    from_json,
    to_json,
)


@dataclass(frozen=True)
class Schedule:
    def __post_init__(self) -> None:
        for name, setting in vars(self).items():
            if name != "staircase":
                allowed = POSITIVE if name == "decay_steps" else NOT_NEGATIVE
                check_scalar(type(self).__name__, name, setting, allowed)

    def __call__(self, step: ArrayLike) -> Array:
        return _schedule(type(self), trees.map_leaves(as_argument, vars(self)), step)

    @staticmethod
    def _rate(step: Array, *args: Any, **settings: Any) -> Array:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        """The settings, as values that JSON can hold."""
        owner = type(self).__name__
        return {name: to_json(owner, name, x) for name, x in vars(self).items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return from_json(cls, config)


@traceable
def _schedule(kind: type[Schedule], settings: dict[str, Any], step: ArrayLike) -> Array:
    return astype(kind._rate(astype(step, "float64"), **settings), "float64")


@dataclass(frozen=True)
class _Decay(Schedule):
    learning_rate: float
    decay_steps: float
    decay_rate: float
    staircase: bool = dataclasses.field(default=False, kw_only=True)


def _periods(step: Array, decay_steps: Array, staircase: bool) -> Array:
    return floor(step / decay_steps) if staircase else step / decay_steps


class InverseTimeDecay(_Decay):
    """`learning_rate / (1 + decay_rate * step / decay_steps)`; `staircase` floors the quotient."""

    @staticmethod
    def _rate(step: Array, learning_rate: Array, decay_rate: Array, **rest: Any) -> Array:
        return learning_rate / (1 + decay_rate * _periods(step, **rest))


class ExponentialDecay(_Decay):
    """`learning_rate * decay_rate ** (step / decay_steps)`; `staircase` floors the quotient."""

    @staticmethod
    def _rate(step: Array, learning_rate: Array, decay_rate: Array, **rest: Any) -> Array:
        return learning_rate * decay_rate ** _periods(step, **rest)


@dataclass(frozen=True)
class PiecewiseConstant(Schedule):
    """`values[0]` at first, and `values[i + 1]` from step `boundaries[i]` on."""

    boundaries: Sequence[float]
    values: Sequence[float]

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            items = tuple(given) if hasattr(given, "__iter__") else (given,)
            object.__setattr__(self, name, items)
            for item in items:
                check_scalar("PiecewiseConstant", name, item, NOT_NEGATIVE)
        known = [step for step in self.boundaries if not isinstance(step, Array)]
        if len(self.values) != len(self.boundaries) + 1 or any(
            a >= b for a, b in itertools.pairwise(known)
        ):
            raise ShapeError(
                f"PiecewiseConstant cannot have boundaries {list(self.boundaries)} "
                f"with {len(self.values)} values",
                "give increasing boundaries, and one more value than boundaries",
            )

    @staticmethod
    def _rate(step: Array, boundaries: Sequence[Array], values: Sequence[Array]) -> Array:
        rate = values[0] + 0 * step
        for boundary, later in zip(boundaries, values[1:], strict=True):
            rate = where(step >= boundary, later, rate)
        return rate


@dataclass(frozen=True)
class CosineDecay(Schedule):
    """Rises from 0 for `warmup_steps`, then falls along half a cosine for `decay_steps` more."""

    learning_rate: float
    decay_steps: float
    warmup_steps: float = dataclasses.field(default=0, kw_only=True)
    final_rate: float = dataclasses.field(default=0.0, kw_only=True)

    @staticmethod
    def _rate(
        step: Array,
        learning_rate: Array,
        decay_steps: Array,
        warmup_steps: Array,
        final_rate: Array,
    ) -> Array:
        progress = minimum(maximum(step - warmup_steps, 0) / decay_steps, 1)
        falling = final_rate + (learning_rate - final_rate) * (1 + cos(math.pi * progress)) / 2
        rising = learning_rate * step / where(warmup_steps > 0, warmup_steps, 1)
        return where(step < warmup_steps, rising, falling)


BUILT_IN: dict[str, type[Schedule]] = {
    kind.__name__: kind
    for kind in (InverseTimeDecay, ExponentialDecay, PiecewiseConstant, CosineDecay)
}


def schedule_from_json(config: dict[str, Any]) -> Schedule:
    settings = dict(config)
    name = settings.pop("schedule", None)
    if not isinstance(name, str) or name not in BUILT_IN:
        raise ParseError(f"there is no schedule {name!r}", f"use one of {', '.join(BUILT_IN)}")
    return BUILT_IN[name].from_config(settings)
