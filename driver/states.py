"""The optimizers' states, which checkpoints and exports must know by name.

Each has a `remainder`: what rounding took from each half-precision parameter, in float32. It is
nested as the parameters are, with None for the others, and is itself None if all are such.
"""

import collections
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


EXTRAS = ("accumulated", "pending", "skipped", "loss_scale", "finite_steps")
"""The fields that an extended state has after those of the plain one. None if not in use."""


def _extended(plain: Any) -> Any:
    """A class of its own, so that a state without these options stays as files have it."""
    name, fields = f"Extended{plain.__name__}", (*plain._fields, *EXTRAS)
    base = collections.namedtuple(name, fields, defaults=[None] * (len(fields) - 1))  # type: ignore[misc]
    doc = f"""{plain.__name__}, with fields for `accumulate`, `skip_non_finite` and `loss_scale`.

    `accumulated` is the mean gradient of the `pending` calls since the last update, or with none
    pending, what that update used. `skipped` counts the calls with a gradient that was not finite,
    and `finite_steps` the others since `loss_scale` last changed.
    """
    kind = type(name, (base, plain), {"__slots__": (), "__doc__": doc, "__module__": __name__})
    return zero_if_none("remainder", *EXTRAS)(kind)


ExtendedAdamaxState = _extended(AdamaxState)
ExtendedAdamState = _extended(AdamState)
ExtendedSGDState = _extended(SGDState)

EXTENDED: dict[Any, Any] = {
    AdamaxState: ExtendedAdamaxState,
    AdamState: ExtendedAdamState,
    SGDState: ExtendedSGDState,
}


def moments(state: Any) -> dict[str, Any]:
    """Those that a state holds, by name. Each is nested as the parameters are."""
    names = state._fields[1 : state._fields.index("remainder")]
    return {name: x for name in names if (x := getattr(state, name)) is not None}
