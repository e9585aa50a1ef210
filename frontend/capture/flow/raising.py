"""An exception on one side of a traced branch becomes a check, which fails on that side."""

import dis
from typing import Any, NamedTuple

from edgewise.frontend.capture.conversion import origin_of
from edgewise.frontend.capture.refusals import as_refusal
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core.origins import library_at
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.ir.errors import (
    RAISED,
    BoundsError,
    EdgewiseError,
    NumericsError,
    ShapeError,
    TraceError,
)
from edgewise.ir.location import Location, located

_OF_DATA = (ArithmeticError, LookupError, ValueError)
"""Python raises these for a value, and not for a tracer in its place."""


class Failure(NamedTuple):
    error: str
    message: str
    hint: str
    details: list[Value]
    location: Location | None

    def check(self, ok: Value) -> None:
        with located(self.location):
            texts = {"error": self.error, "message": self.message, "hint": self.hint}
            ops.check.many(ok, *self.details, **texts, formatted=bool(self.details))


def as_failure(watch: Watch, error: BaseException) -> Failure | None:
    """None for what has to end the trace."""
    if isinstance(error, EdgewiseError):
        is_numpys = isinstance(error, BoundsError | NumericsError | ShapeError)
        if not is_numpys or watch.conversion.tries:
            return None
        return Failure(type(error).__name__, error.message, error.hint, [], error.location)
    if not isinstance(error, Exception) or as_refusal(error):
        return None
    location = origin_of(error)
    if watch.conversion.tries:
        raise TraceError(
            f"a traced condition decides whether {error!r} is raised, so no handler can catch it",
            "test the condition with if, or move the try statement outside the compiled function",
            location,
        ) from error
    if not (_is_explicit(error) or isinstance(error, _OF_DATA)):
        message = f"one side of a traced branch fails with {error!r}"
        raise TraceError(message, "both sides are traced, whichever is taken", location) from error
    names = [kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins"]
    name = next((x for x in names if x in RAISED.split()), "CheckError")
    own, text = type(error).__name__, str(error)
    message = text if own == name and text else f"{own}: {text}".rstrip(": ")
    format, details = watch.printer.template(message)
    return Failure(name, format if details else message, "", details, location)


def _is_explicit(error: BaseException) -> bool:
    """Whether it comes from a `raise` or an `assert` of the user's."""
    step: Any = error.__traceback__
    while step.tb_next is not None:
        step = step.tb_next
    code = step.tb_frame.f_code.co_code
    return not library_at(step.tb_frame) and dis.opname[code[step.tb_lasti]] == "RAISE_VARARGS"
