"""Fills in the core's table. Each part of the package that traces the user's code imports this."""

from typing import Any

import edgewise.driver  # noqa: F401  (it runs array functions outside a trace)
from edgewise.frontend.core.table import table


def _from_scipy(function: Any) -> Any:
    """The special functions load only for a program that calls them."""
    from edgewise.math._scipy import traced_form

    return traced_form(function)


def _special_function(name: str) -> Any:
    import edgewise.math

    return getattr(edgewise.math, name)


table.from_scipy, table.special_function = _from_scipy, _special_function
