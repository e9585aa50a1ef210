"""Warns of NumPy's random numbers in a trace, where they would become constants unnoticed."""

from __future__ import annotations

import warnings
import weakref
from typing import Any

import numpy as np

from edgewise.frontend.operands import outermost
from edgewise.ir.builder import Builder
from edgewise.ir.context import context
from edgewise.ir.location import user_location

_seeded: weakref.WeakKeyDictionary[Builder, list[Any]] = weakref.WeakKeyDictionary()
"""The generators that the traced function has seeded itself: NumPy repeats their numbers too."""


def watched(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls a function of NumPy's."""
    result, owner = fn(*args, **kwargs), getattr(fn, "__self__", None)
    home = fn if owner is None else type(owner)
    if context.builder is None or not str(getattr(home, "__module__", "")).startswith(
        "numpy.random"
    ):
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
