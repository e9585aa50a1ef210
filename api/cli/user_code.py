"""Imports the user's Python, and reports its exceptions at the user's line."""

import importlib
import inspect
import linecache
import os
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from edgewise.driver.formats.files import opened
from edgewise.ir.errors import EdgewiseError, ParseError, TraceError
from edgewise.ir.location import Location, in_standard_library, is_user_frame, shortened


@contextmanager
def reported(source: str) -> Iterator[None]:
    """Makes whatever the block raises an EdgewiseError, and keeps its prints out of the output."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except EdgewiseError:
        raise
    except SyntaxError as error:
        place = _place(error.filename or source, error.lineno or 1)
        raise ParseError(f"SyntaxError: {error.msg}", "this is not valid Python", place) from error
    except SystemExit as error:
        hint = 'put what the script does under `if __name__ == "__main__":`'
        raise TraceError(f"{source} exits instead of returning", hint, _raised_at(error)) from error
    except Exception as error:
        hint = f"{source} raised this; --traceback shows the calls that led to it"
        raise TraceError(f"{type(error).__name__}: {error}", hint, _raised_at(error)) from error


def _raised_at(error: BaseException) -> Location | None:
    """The innermost line that is the user's own, and not Python's or an installed package's."""
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_user_frame(frame) and not frame.f_code.co_filename.startswith("<")
    ]
    own = [x for x in lines if "site-packages" not in x[0] and not in_standard_library(x[0])]
    return _place(*own[-1]) if own else None


def _place(path: str, line: int) -> Location:
    text = linecache.getline(path, line).strip()
    return Location(shortened(path), line, text=text)


def find(where: str, name: str) -> Callable[..., Any]:
    """The function with this dotted name in a file or a module."""
    is_file = where.lower().endswith(".py") or os.sep in where
    found: Any = _run_file(where) if is_file else _import(where)
    for part in name.split("."):
        if not hasattr(found, part):
            own = [
                label
                for label, x in getattr(found, "__dict__", {}).items()
                if callable(x) and getattr(x, "__module__", None) == getattr(found, "__name__", "")
            ]
            hint = f"it defines {', '.join(own[:20])}" if own else "check the spelling"
            raise TraceError(f"{where} has no function {name}", hint)
        found = getattr(found, part)
    if not callable(found):
        raise TraceError(f"{name} in {where} is a {type(found).__name__}", "name a function")
    return found


def _run_file(path: str) -> types.ModuleType:
    """Runs a file as `python` would, with its folder on the path, but not as `__main__`."""
    with opened(path) as file:
        code = compile(file.read(), os.path.abspath(path), "exec", dont_inherit=True)
    name = Path(path).stem
    if name in sys.modules or name in sys.stdlib_module_names:
        name = f"{name}_source"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = code.co_filename
    sys.path.insert(0, os.path.dirname(code.co_filename))
    exec(code, module.__dict__)
    return module


def _import(name: str) -> types.ModuleType:
    sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise ParseError(f"there is no module {name}", f"for a file, write {name}.py") from None


def signature(fn: Callable[..., Any]) -> inspect.Signature:
    """Some of NumPy's functions have none, and take arrays by position."""
    try:
        return inspect.signature(fn)
    except ValueError:
        return inspect.signature(lambda *x, **options: None)
