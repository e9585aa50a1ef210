"""The errors that edgewise raises. Each gives the place, the facts and the way out."""

import builtins
import re
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewise.ir.context import context
from edgewise.ir.location import Location, user_location


class EdgewiseError(Exception):
    """The base of every error that a program or its input can cause."""

    def __init__(self, message: str, hint: str = "", location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.location = location or context.location or user_location()
        if context.errors is not None:
            context.errors.append(self)

    def __str__(self) -> str:
        place = self.location
        lines = [f"{place}: {self.message}" if place else self.message]
        if place and place.text:
            lines.append(f"    {place.text}")
            if place.column:
                lines.append(" " * (3 + place.column) + "^")
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)


class ShapeError(EdgewiseError, ValueError):
    """A shape, size or axis does not fit the operation."""


class DTypeError(EdgewiseError, TypeError):
    """An element type does not fit the operation, or a number does not fit its type."""


class TraceError(EdgewiseError, TypeError):
    """A function was called in a way that cannot be compiled."""


class Misuse(TraceError):
    """What would be a TypeError without edgewise too. So it is no refusal, and may be caught."""


class BoundsError(EdgewiseError, IndexError):
    """An index is out of range."""


class NumericsError(EdgewiseError, FloatingPointError):
    """A value that had to be finite is NaN or infinite."""


class GradientError(EdgewiseError, ValueError):
    """A gradient that was asked for does not exist."""


class ParseError(EdgewiseError, ValueError):
    """A file or a piece of text cannot be read."""


class BackendError(EdgewiseError, RuntimeError):
    """A backend or device is missing, or cannot run the program."""


class CheckError(EdgewiseError):
    """The function has raised under a traced condition. It is of that built-in class too."""

    def __reduce__(self) -> Any:
        return _raised, (type(self).__name__, self.message, self.hint, self.location)

    __str__ = EdgewiseError.__str__


def _raised(name: str, *args: Any) -> EdgewiseError:
    return ERROR_KINDS[name](*args)


RAISED = "AssertionError ArithmeticError FloatingPointError OverflowError ZeroDivisionError"
RAISED += " LookupError IndexError KeyError NameError NotImplementedError RuntimeError TypeError"
RAISED += " ValueError"

ERROR_KINDS: dict[str, type[EdgewiseError]] = {
    **{kind.__name__: kind for kind in EdgewiseError.__subclasses__()},
    **{name: type(name, (CheckError, getattr(builtins, name)), {}) for name in RAISED.split()},
}

NUMBER_FORMAT = r"[-+ ]?\d{0,2}(?:\.\d{1,2})?[efg%]?"


def fill(template: str, values: Sequence[Any]) -> str:
    """Puts values in for `{0}`, `{1}`... Unlike `str.format`, it is safe on text from a file.

    `{0:float32:.3f}` takes an integer for the bits of a float64, and shows it in that type.
    """
    known = {str(position): value for position, value in enumerate(values)}

    def field(match: re.Match[str]) -> str:
        if match[1] not in known or not match[2]:
            return str(known.get(match[1], match[0]))
        (number,) = struct.unpack("d", struct.pack("q", known[match[1]]))
        return format(np.dtype(match[2]).type(number), match[3])

    return re.sub(rf"\{{(\d+)(?::(float(?:16|32|64)):({NUMBER_FORMAT}))?\}}", field, template)
