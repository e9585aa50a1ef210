"""NumPy's random numbers in a trace, where they become constants and are warned of."""

import warnings
import weakref
from typing import Any

import numpy as np

from edgewise.frontend.core.operands import outermost
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir.builder import Builder
from edgewise.ir.context import context
from edgewise.ir.location import user_location

_seeded: weakref.WeakKeyDictionary[Builder, list[Any]] = weakref.WeakKeyDictionary()
"""The generators that the traced function has seeded itself: NumPy repeats their numbers too."""


def _is_random(fn: Any) -> bool:
    owner = getattr(fn, "__self__", None)
    home = fn if owner is None else type(owner)
    return str(getattr(home, "__module__", "")).startswith("numpy.random")


def is_shuffle(fn: Any) -> bool:
    return _is_random(fn) and fn.__name__ == "shuffle"


def shuffle(fn: Any, /, x: Any, axis: int = 0) -> None:
    """NumPy's own would swap two views of x, and so lose a row. Positions take the same draws."""
    if not isinstance(x, Tracer):
        return watched(fn, (x,), {})
    order = np.arange(int(x.shape[axis]))
    watched(fn, (order,), {})
    x[...] = np.take(x, order, axis)


def watched(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls a function of NumPy's."""
    result, owner = fn(*args, **kwargs), getattr(fn, "__self__", None)
    if context.builder is None or not _is_random(fn):
        return result
    seeded = _seeded.setdefault(outermost(), [])
    if fn.__name__ in ("default_rng", "Generator", "RandomState", "seed"):
        if any(x is not None for x in (*args, *kwargs.values())):
            seeded.append(result or owner or np.random.random.__self__)  # type: ignore[attr-defined]
    elif isinstance(owner, np.random.Generator | np.random.RandomState) and owner not in seeded:
        _warn(fn.__name__)
    return result


def _warn(name: str) -> None:
    place = user_location()
    warnings.warn_explicit(
        f"NumPy's {name} is called only when tracing, so a compiled function repeats its numbers. "
        "Pass them as an argument, or draw with edgewise.random",
        UserWarning,
        *((place.file, place.line) if place else ("", 0)),
    )
