"""What an array function declares of itself, in a decorator under `@array_function`.

The annotations of its parameters are declarations too: see `array.Role`.
"""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Result(NamedTuple):
    """One array that a call returned."""

    array: Any
    position: int
    arguments: Mapping[str, Any]
    """The call's, in the order of the parameters and with their defaults."""

    def argument(self, position: int = 0) -> Any:
        return list(self.arguments.values())[position]


class Via(enum.Enum):
    """The ways to a view on which NumPy sometimes copies instead."""

    SUBSCRIPT = enum.auto()  # With index arrays.
    RESHAPE = enum.auto()  # Where no strides give the new shape.
    RAVEL = enum.auto()  # Where the operand is not contiguous.


@dataclass(frozen=True)
class Declared:
    view_of: Callable[[Result], Any] | None = None
    """The operand that NumPy's result is a view of..."""
    when: Callable[[Result], bool] = lambda result: True
    """...if this holds."""
    via: Via | None = None
    keeps_order: bool = False
    """Whether NumPy's result is in C order if all operands are."""
    never_scalar: bool = False
    calls_user: bool = False
    """Whether it stands for a loop or a branch of the user's, and so is no `call`."""

    def __call__(self, fn: F) -> F:
        vars(fn)["declared"] = self
        return fn


def declared(fn: Callable[..., Any]) -> Declared:
    return vars(fn).get("declared", _NOTHING)


def view_if(when: Callable[[Result], bool]) -> Declared:
    return Declared(Result.argument, when)


_NOTHING = Declared()
returns_view = Declared(Result.argument)
returns_view_of_each = Declared(lambda result: result.argument()[result.position])
keeps_order = Declared(keeps_order=True)
makes_array = Declared(keeps_order=True, never_scalar=True)
calls_user = Declared(calls_user=True)
