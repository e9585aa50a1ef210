"""Optimizers and learning-rate schedules."""

from edgewise.optim._rules import SGD, Adam, Adamax, AdamaxState, AdamState, SGDState
from edgewise.optim._schedules import (
    CosineDecay,
    ExponentialDecay,
    InverseTimeDecay,
    PiecewiseConstant,
)

__all__ = [
    "SGD",
    "Adam",
    "AdamState",
    "Adamax",
    "AdamaxState",
    "CosineDecay",
    "ExponentialDecay",
    "InverseTimeDecay",
    "PiecewiseConstant",
    "SGDState",
]
