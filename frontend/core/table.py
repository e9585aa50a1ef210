"""The one way from the core up to the layers that are built on it.

An operator must reach the array functions, and an eager call the driver, though those import the
core. Each layer fills in its part here, when its package is imported.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from edgewise.frontend.core.array import Array
    from edgewise.frontend.core.tracer import Tracer
    from edgewise.ir.core import Value
    from edgewise.ir.dims import Dim

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Mutable(Protocol):
    def __call__(self, value: Value, weak: bool = ..., *, lent: str = ...) -> Tracer: ...


class Table:
    # frontend.numpy
    functions: dict[Any, Callable[..., Any]]
    """The array function for each of NumPy's functions, ufuncs and ufuncs' methods."""
    index: Callable[[Array, Any], Array]
    at: Callable[[Array], Any]
    view: Callable[[Array, Any], Array]
    size_of: Callable[[Value], Dim | None]
    """A traced integer as a size, if something bounds it."""

    # frontend.mutation
    mutable: Mutable
    """Makes the tracer that user code gets. `lent` names it, if its memory is the caller's."""
    hand_out: Callable[[Callable[..., Any], Arguments, Any], Any]
    """An array function's results as such tracers, which are views where NumPy's would be."""
    with_meaning: Callable[[Any], Any]
    """A tracer that keeps the ways of an operand's class, if those are not an array's."""

    # frontend.capture
    adapt: Callable[[Any], Any]
    """What to call in place of a user's function."""

    # driver
    evaluate: Callable[[Callable[..., Any], Arguments], Any]
    """Calls an array function outside a trace."""

    # api
    from_scipy: Callable[[Any], Callable[..., Any] | None]
    """The array function for one of SciPy's, if there is one."""
    special_function: Callable[[str], Callable[..., Any]]
    """The one of this name in `edgewise.math`."""


table = Table()
table.functions = {}
