"""Loss scaling (Micikevicius and others, 2018), which keeps float16 gradients from underflowing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgewise.frontend.core.array import ArrayLike
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.training.optimizer import hyperparameter
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.errors import GradientError
from edgewise.ir.ops.rules import check_choice
from edgewise.optim._settings import COUNT, Range, check_scalar

_MOST = 2.0**64
"""Far more than float16 needs, and it leaves room in float32 for a scaled limit of a norm."""

_FIXED = Range("from 2**-64 to 2**64", lambda x: 1 / _MOST <= x <= _MOST)
_INITIAL = Range("from 1 to 2**64", lambda x: 1 <= x <= _MOST)


@dataclass(frozen=True)
class DynamicScale:
    """A loss scale that halves at each overflow, and doubles after `growth_interval` without one.

    `loss_scale="dynamic"` is this with its defaults, which are those of PyTorch's `GradScaler`.
    """

    initial: ArrayLike = 2.0**16
    growth_interval: ArrayLike = 2000

    def __post_init__(self) -> None:
        check_scalar("DynamicScale", "initial", self.initial, _INITIAL)
        check_scalar("DynamicScale", "growth_interval", self.growth_interval, COUNT)


_DYNAMIC = DynamicScale()


def check_loss_scale(owner: str, given: Any) -> None:
    if isinstance(given, str):
        check_choice(owner, "loss_scale", given, ["dynamic"])
    elif given is not None and not isinstance(given, DynamicScale):
        check_scalar(owner, "loss_scale", given, _FIXED)


def scale_numbers(setting: Any) -> dict[str, Any]:
    """The hyperparameters that a `loss_scale` stands for."""
    setting = _DYNAMIC if isinstance(setting, str) else setting
    if isinstance(setting, DynamicScale):
        return {"loss_scale": setting.initial, "growth_interval": setting.growth_interval}
    return {} if setting is None else {"loss_scale": setting}


def check_fits(setting: Any, loss: Any) -> None:
    """A fixed scale that the loss's own type cannot hold would have every step skipped."""
    is_known = isinstance(setting, int | float | np.number | np.ndarray)
    if is_known and getattr(loss, "dtype", None) == dtypes.f16 and float(setting) > 65504:
        raise GradientError(
            f"loss_scale={setting} is more than the loss's type, float16, can hold",
            'compute the loss in float32, or use a smaller scale or "dynamic"',
        )


def current_scale(settings: Mapping[str, Any], state: Any) -> Value:
    """As f32. A dynamic one that the state lacks, or has as 0, starts anew."""
    scale = ops.cast(hyperparameter(settings["loss_scale"], "loss_scale"), dtypes.f32)
    if "growth_interval" not in settings or state.loss_scale is None:
        return scale
    stored = ops.cast(hyperparameter(state.loss_scale, "state.loss_scale"), dtypes.f32)
    return ops.select(stored > 0, stored, scale)


def seed_for(loss: Any, scale: Value) -> Tracer:
    """The scale as the loss's type rounds it. That is what the gradients come out scaled by."""
    is_float = isinstance(loss, Tracer) and loss.dtype in dtypes.FLOAT
    return Tracer(ops.cast(scale, loss.dtype) if is_float else scale)


def adapted_scale(
    scale: Value, streak: Value, interval: Value, is_finite: Value
) -> tuple[Value, Value]:
    """The next scale, and the number of finite steps since it changed."""
    grows = ops.cast(streak, dtypes.f64) + 1 >= interval
    after_finite = ops.select(grows, ops.minimum(scale * 2, _MOST), scale)
    return (
        ops.select(is_finite, after_finite, ops.maximum(scale / 2, 1)),
        ops.select(is_finite & ~grows, streak + 1, 0),
    )
