"""Optimizers and learning-rate schedules."""

import edgewise._tracing  # noqa: F401  (the user's code is traced here)
from edgewise.driver.states import (
    AdamaxState,
    AdamState,
    ExtendedAdamaxState,
    ExtendedAdamState,
    ExtendedSGDState,
    SGDState,
)
from edgewise.optim._loss_scale import DynamicScale
from edgewise.optim._rules import SGD, Adam, Adamax
from edgewise.optim._schedules import (
    CosineDecay,
    ExponentialDecay,
    InverseTimeDecay,
    PiecewiseConstant,
)

__all__ = [
    "SGD", "Adam", "AdamState", "Adamax", "AdamaxState", "CosineDecay", "DynamicScale",
    "ExponentialDecay", "ExtendedAdamState", "ExtendedAdamaxState", "ExtendedSGDState",
    "InverseTimeDecay", "PiecewiseConstant", "SGDState",
]  # fmt: skip


for _name in __all__:
    globals()[_name].__module__ = __name__  # Pickles hold this name, so it is the public one.
