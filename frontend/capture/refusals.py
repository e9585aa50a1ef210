"""Makes a refusal final: code that swallows one would compile a path that it never takes."""

import contextlib
from collections.abc import Iterator
from types import FrameType

from edgewise.frontend.core.origins import library_at
from edgewise.ir.context import context
from edgewise.ir.errors import (
    BoundsError,
    EdgewiseError,
    Misuse,
    NumericsError,
    ShapeError,
    TraceError,
)

_AS_IN_NUMPY = (BoundsError, Misuse, NumericsError, ShapeError, OSError)
"""NumPy raises in these cases too, so the function is right to catch them."""

_CONVERSIONS = ("__int__", "__array__")


def as_refusal(error: BaseException | None) -> TraceError | None:
    """For what compiled code raises when it is given a tracer, and wants something else."""
    if isinstance(error, EdgewiseError):
        return None
    if type(error) is ValueError and isinstance(error.__cause__, TraceError):
        return error.__cause__  # NumPy wraps that of a tracer stored into one of its elements.
    if isinstance(error, TypeError) and "Tracer" in str(error):
        hint = "write it with NumPy's functions, or call this outside the compiled function"
        return TraceError(f"this cannot take a traced value: {error}", hint)
    return None


def _catcher(error: EdgewiseError) -> FrameType | None:
    """A traceback starts at the last frame that the error reached."""
    if error.__traceback__ is None:
        return None
    frame = error.__traceback__.tb_frame
    # Compiled code has no frame. It may probe with `__index__` or an attribute, but not so.
    return frame.f_back if frame.f_code.co_name in _CONVERSIONS else frame


def _is_swallowed(error: EdgewiseError) -> bool:
    frame = _catcher(error)
    if frame is None or isinstance(error, _AS_IN_NUMPY) or library_at(frame) == "edgewise":
        return False
    ours = {kind.__name__ for kind in type(error).__mro__ if issubclass(kind, EdgewiseError)}
    return ours.isdisjoint(frame.f_code.co_names)


@contextlib.contextmanager
def final_refusals() -> Iterator[None]:
    outer = context.errors
    errors: list[EdgewiseError] = []
    failure: EdgewiseError | None = None
    context.errors = errors
    try:
        yield
    except Exception as error:
        failure = as_refusal(error)
        if failure is None and not any(map(_is_swallowed, errors)):
            raise
    finally:
        context.errors = outer
    if failure := next(filter(_is_swallowed, errors), failure):
        raise failure from None
