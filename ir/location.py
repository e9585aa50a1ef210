"""Source locations, and finding the user's line on the stack."""

import functools
import linecache
import os
import sys
import warnings
from dataclasses import dataclass, field
from types import FrameType

from edgewise.ir.context import context

_LIBRARIES = frozenset(
    {"edgewise", "numpy", "jax", "torch", "cachetools", "contextlib", "functools", "runpy"}
)


@dataclass(frozen=True, slots=True)
class Location:
    """A line of a Python file or, with a column, a place in IR text."""

    file: str
    line: int
    column: int | None = None
    text: str = field(default="", compare=False)
    origin: str = field(default="", compare=False)
    """The function that the user called there, such as "softmax" or "relu gradient"."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f":{self.column}" if self.column else "")

    def without_folder(self) -> "Location":
        """As it is written to files. Folders tell of the author's machine, and not the program."""
        return Location(os.path.basename(self.file), self.line, self.column)


def is_user_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES


def in_standard_library(path: str) -> bool:
    """By place, since a user's module may well be called `profile` or `code`."""
    return path.startswith(os.path.dirname(os.__file__) + os.sep) and "-packages" not in path


def user_location(origin: str = "") -> Location | None:
    """The innermost line on the stack that belongs to the user."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_user_frame(frame):
        # What started the command is no part of the user's program.
        frame = None if frame.f_globals.get("__name__") == "edgewise.cli" else frame.f_back
    return None if frame is None else line_of(frame.f_code.co_filename, frame.f_lineno, origin)


def line_of(path: str, line: int, origin: str = "") -> Location:
    file, text = _describe(path, line)
    return Location(file, line, text=text, origin=origin)


@functools.lru_cache(maxsize=4096)
def _describe(path: str, line: int) -> tuple[str, str]:
    return shortened(path), linecache.getline(path, line).strip()


def shortened(path: str) -> str:
    """Without the current folder, which may have been deleted."""
    try:
        return path.removeprefix(os.getcwd() + os.sep)
    except OSError:
        return path


def warn_at(location: Location | None, message: str) -> None:
    place = (location.file, location.line) if location else ("", 0)
    warnings.warn_explicit(message, UserWarning, *place)


class located:
    """Attributes the ops built and the errors raised in a `with` block to one place."""

    def __init__(self, location: Location | None) -> None:
        self._location = location

    def __enter__(self) -> None:
        self._outer, context.location = context.location, self._location

    def __exit__(self, *_: object) -> None:
        context.location = self._outer
