"""The optimizers' states, which checkpoints and exports must know by name."""

from typing import Any, NamedTuple

from edgewise.frontend.core.array import Array


class AdamaxState(NamedTuple):
    """The steps taken, and the two moments, nested as the parameters are."""

    step: Array
    m: Any
    u: Any


class AdamState(NamedTuple):
    """The steps taken, and the two moments, nested as the parameters are."""

    step: Array
    m: Any
    v: Any


class SGDState(NamedTuple):
    """The steps taken, and the decaying sum of gradients, or None without momentum."""

    step: Array
    velocity: Any = None
