"""`print` and `logging` in a trace, which wait for the values that they show."""

import functools
import io
import logging
import re
import sys
import warnings
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from edgewise.frontend.capture.numpy_calls import is_traced
from edgewise.frontend.capture.printing import has_marker, refuse_text
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core import trees
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.observer import listening
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir.dims import Symbolic

_FUNCTIONS = (BuiltinFunctionType, FunctionType, MethodType)
CALLS_FOR_USER = True
_LEVELS = {name.lower(): level for name, level in logging.getLevelNamesMapping().items()}


def stand_in(watch: Watch, fn: Any, owner: Any, args: Any, kwargs: Any) -> Any:
    """What to call in place of `fn`, if that prints, logs or pads the text of a traced value."""
    name = getattr(fn, "__name__", "") if type(fn) in _FUNCTIONS else ""
    if fn is print or (name == "write" and watch.printer.takes(owner)):
        return functools.partial(_print if fn is print else _write, watch, owner)
    if name == "format" and type(owner) is str and re.search("![sra]:", owner):
        return functools.partial(formatted, watch, owner)
    if fn is warnings.warn:
        watch.did("warns", can_repeat=True)
        watch.printer.refuse_markers(args[0] if args else None)
        return fn if watch.printer.is_due() else lambda *args, **kwargs: None
    logger = logging.root if name and fn is getattr(logging, name, None) else owner
    if not (name in (*_LEVELS, "log") and isinstance(logger, logging.Logger)):
        return None
    if kwargs:
        if traced := [x for x in trees.outer_leaves([args, kwargs]) if isinstance(x, Tracer)]:
            raise refuse_text(traced[0])
        return None
    if owner is None and not logger.handlers:
        logging.basicConfig()  # As that function of the module's would.
    return functools.partial(_log, watch, logger, *([] if name == "log" else [_LEVELS[name]]))


def untraced(shown: list[Any]) -> list[Any]:
    """What to note as read. To note a traced value would fail the call where that is None."""
    return [x for x in shown if not isinstance(x, Tracer)]


def _with_traced_sizes(tree: Any) -> Any:
    """A named size waits for its number, as a traced value does."""
    with on_behalf_of("format"):
        if Symbolic not in map(type, trees.leaves(tree)):
            return tree
        return trees.map_leaves(lambda x: x.as_number() if type(x) is Symbolic else x, tree)


def converted(watch: Watch | None, x: Any, conversion: str) -> str:
    """The text of `!s` or `!r` where a format may follow, which must not pad a marker."""
    convert = {"s": str, "r": repr, "a": ascii}[conversion]
    if watch is None:
        return convert(x)
    return watch.printer.paddable(
        watch.formatted(functools.partial(convert, _with_traced_sizes(x)))
    )


class _Argument:
    """Stands in for one of `str.format`'s, and for each part of it that a field names."""

    def __init__(self, watch: Watch, x: Any) -> None:
        self.held = watch, x

    def __getattribute__(self, name: str) -> Any:
        watch, x = _held(self)
        return _Argument(watch, getattr(x, name))

    def __getitem__(self, key: Any) -> "_Argument":
        watch, x = _held(self)
        return _Argument(watch, x[key])

    def __format__(self, spec: str) -> str:
        watch, x = _held(self)
        watch.printer.refuse_markers(spec and x)
        return format(_with_traced_sizes(x), spec)

    def __str__(self) -> str:
        return converted(*_held(self), "s")

    def __repr__(self) -> str:
        return converted(*_held(self), "r")


def _held(argument: _Argument) -> tuple[Watch, Any]:
    return object.__getattribute__(argument, "held")  # type: ignore[no-any-return]


def formatted(watch: Watch, template: str, /, *args: Any, **kwargs: Any) -> str:
    """`str.format`, for text that may hold traced values."""
    given = [_Argument(watch, x) for x in args]
    named = {name: _Argument(watch, x) for name, x in kwargs.items()}
    return watch.formatted(functools.partial(template.format, *given, **named))


def _print(
    watch: Watch, _: Any, /, *args: Any, file: Any = None, flush: bool = False, **options: Any
) -> None:
    stream = sys.stdout if file is None else file
    if watch.is_traced_once or watch.printer.is_waiting:
        args = _with_traced_sizes(args)
    text = watch.formatted(functools.partial(_as_printed, *args, **options))
    if watch.printer.takes(stream):
        watch.prints(stream, text, flush)
    else:
        watch.did("prints")
        watch.printer.refuse_markers(text)
        print(text, end="", file=stream, flush=flush)


def _log(watch: Watch, logger: logging.Logger, level: int, /, message: Any, *args: Any) -> None:
    if not logger.isEnabledFor(level):
        watch.asks(logger.isEnabledFor, level)
        watch.printer.fields_in(" ".join(x for x in (message, *args) if type(x) is str))
        return
    watch.did("logs", can_repeat=True)
    caller, printer = sys._getframe(1), watch.printer
    if (
        has_to_wait := printer.records
        or is_traced(args, message)
        or any(map(has_marker, (message, *args)))
    ):
        fill = functools.partial(printer.percent, given=args) if args else str
        message, args = watch.formatted(lambda: fill(str(message))), ()
    with listening(False):
        code = caller.f_code
        where = code.co_filename, caller.f_lineno
        record = logger.makeRecord(logger.name, level, *where, message, args, None, code.co_name)
        if has_to_wait:
            printer.records.append((logger, record))
        elif printer.is_due():
            logger.handle(record)


def _as_printed(*args: Any, **options: Any) -> str:
    print(*args, **options, file=(text := io.StringIO()))
    return text.getvalue()


def _write(watch: Watch, stream: Any, text: str, /) -> int:
    _print(watch, None, text, end="", file=stream)
    return len(text)
