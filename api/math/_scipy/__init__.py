"""Stands in for SciPy's functions in a trace, with their result types and edge values.

Nothing here imports SciPy: whoever calls one of its functions has done that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from edgewise.ir.imports import if_imported
from edgewise.math._scipy import ranks, sums, ufuncs

FORMS: dict[str, dict[str, Callable[..., Any]]] = {
    "scipy.special": {**ufuncs.FORMS, **sums.FORMS},
    "scipy.stats": {"rankdata": ranks.rankdata},
}


def traced_form(function: Any) -> Callable[..., Any] | None:
    """The array function for one of SciPy's, if there is one."""
    name = getattr(function, "__name__", "")
    for module, forms in FORMS.items():
        if name in forms and function is getattr(if_imported(module), name, None):
            return forms[name]
    return None
