"""Which of Python's compiled functions reach the world: the clock, files, sockets, the terminal."""

import io
import sys
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from edgewise.frontend.core.origins import library_at, library_in
from edgewise.ir.location import Location


class Effect(NamedTuple):
    what: str
    """It follows "the function"."""
    location: Location | None
    can_repeat: bool = False
    """Whether it does no harm to start the trace again after it."""


_WORLD = frozenset(
    [
        "posix",
        "nt",
        "io",
        "_io",
        "time",
        "_socket",
        "select",
        "_ssl",
        "_sqlite3",
        "sqlite3",
        "_posixsubprocess",
        "_queue",
        "_signal",
        "resource",
        "fcntl",
        "mmap",
        "_uuid",
        "_multiprocessing",
    ]
)
_ELSEWHERE = {
    "builtins": {"print", "input", "open"},
    "datetime": {"now", "utcnow", "today"},
    "numpy": {"fromfile", "tofile"},
    "_thread": {"start_new_thread", "start_joinable_thread"},
    "_warnings": {"warn", "warn_explicit"},
}
_HARMLESS = frozenset({"fspath", "_path_normpath", "text_encoding", "cpu_count", "getpid"})
_READING: tuple[str, ...] = (
    "open",
    "read",
    "peek",
    "seek",
    "tell",
    "close",
    "__e",
    "fileno",
    "stat",
    "fstat",
)
_READING += ("lstat", "get", "listdir", "scandir", "urandom", "fromfile", "isatty", "flush")
HOOKS = f"{__package__}.hooks"
_HANDING_ON = {f"{__package__}.{x}" for x in ("hooks", "interception", "numpy_calls", "text_calls")}
"""These modules of ours only hand the user's calls on."""
_BOOKKEEPING = frozenset({"importlib", "linecache", "warnings", "_py_warnings", "traceback"})


def _module_of(fn: Any) -> str:
    owner = fn.__self__
    if owner is None or isinstance(owner, ModuleType):
        return str(getattr(owner, "__name__", fn.__module__))
    kind = owner if isinstance(owner, type) else type(owner)
    return str(next((x for x in kind.__mro__ if fn.__name__ in vars(x)), kind).__module__)


def effect_of(fn: Any) -> tuple[str, bool] | None:
    """What a built-in function or method does to the world, and whether it can do so twice."""
    name, module, owner = fn.__name__, _module_of(fn).partition(".")[0], fn.__self__
    if name in _HARMLESS or not (module in _WORLD or name in _ELSEWHERE.get(module, ())):
        return None
    if isinstance(owner, io.StringIO | io.BytesIO) and owner not in (sys.stdout, sys.stderr):
        return None
    if module in ("time", "datetime"):
        return "reads the clock", True
    if name == "urandom":
        return "draws random numbers", True
    return f"calls {name}", name.startswith(_READING)


def is_unknown(fn: Any) -> bool:
    """Whether a built-in is from an extension module, which may keep any state."""
    name = _module_of(fn)
    return not library_in(vars(sys.modules[name]) if name in sys.modules else {"__name__": name})


def is_on_behalf_of_user(frame: FrameType | None) -> bool:
    """Not so our own reads of source, an import's, or those that show one of NumPy's warnings."""
    while frame is not None and (library := library_at(frame)):
        is_ours = library == "edgewise" and frame.f_globals["__name__"] not in _HANDING_ON
        if is_ours or library in _BOOKKEEPING:
            return False
        frame = frame.f_back
    return True
