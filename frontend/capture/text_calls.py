"""`print` and `logging` in a trace, which wait for the values that they show."""

import functools
import io
import logging
import sys
import warnings
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from edgewise.frontend.capture.numpy_calls import is_traced
from edgewise.frontend.capture.printing import has_marker, refuse_text
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core import trees
from edgewise.frontend.core.observer import listening
from edgewise.frontend.core.tracer import Tracer

_FUNCTIONS = (BuiltinFunctionType, FunctionType, MethodType)
CALLS_FOR_USER = True
_LEVELS = {name.lower(): level for name, level in logging.getLevelNamesMapping().items()}


def stand_in(watch: Watch, fn: Any, owner: Any, args: Any, kwargs: Any) -> Any:
    """What to call in place of `fn`, if that prints or logs."""
    name = getattr(fn, "__name__", "") if type(fn) in _FUNCTIONS else ""
    if fn is print or (name == "write" and watch.printer.takes(owner)):
        return functools.partial(_print if fn is print else _write, watch, owner)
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


def _print(
    watch: Watch, _: Any, /, *args: Any, file: Any = None, flush: bool = False, **options: Any
) -> None:
    stream = sys.stdout if file is None else file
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
