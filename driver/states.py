"""The optimizers' states, which checkpoints and exports must know by name.

Each ends in `remainder`: what rounding took from each half-precision parameter, in float32. It is
nested as the parameters are, with None for the others, and is itself None if all are such.
"""

from typing import Any, NamedTuple

from edgewise.frontend.core.array import Array
from edgewise.frontend.core.zero_fields import zero_if_none


@zero_if_none("remainder")
class AdamaxState(NamedTuple):
    """The steps taken, the two moments, and what rounding took from half-precision parameters."""

    step: Array
    m: Any
    u: Any
    remainder: Any = None


@zero_if_none("remainder")
class AdamState(NamedTuple):
    """The steps taken, the two moments, and what rounding took from half-precision parameters."""

    step: Array
    m: Any
    v: Any
    remainder: Any = None


@zero_if_none("remainder")
class SGDState(NamedTuple):
    """The steps taken, the decaying sum of gradients (None without momentum), and the remainder."""

    step: Array
    velocity: Any = None
    remainder: Any = None


def moments(state: Any) -> dict[str, Any]:
    """Those that a state holds, by name. Each is nested as the parameters are."""
    return {name: x for name in state._fields[1:-1] if (x := getattr(state, name)) is not None}
