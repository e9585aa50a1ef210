"""Tells the "edgewise" logger what is compiled, how long that takes, and why it happens again."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from edgewise.ir.location import Location

WARN_AT = 16
_ADVICE = (
    "Name the axes that change in jit's dynamic=, "
    "and keep values that change out of static_argnames, shapes and slices."
)

_log = logging.getLogger("edgewise")
_stages: ContextVar[list[str] | None] = ContextVar("stages", default=None)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Times one stage of the compile that is going on."""
    start = time.perf_counter()
    yield
    if (stages := _stages.get()) is not None:
        stages.append(f"{name} {(time.perf_counter() - start) * 1e3:.1f} ms")


@contextmanager
def timing() -> Iterator[None]:
    """Gathers the stages of a block, for the compile that is logged in it."""
    token = _stages.set([])
    try:
        yield
    finally:
        _stages.reset(token)


class Reason(NamedTuple):
    what: str
    location: Location | None = None

    def __str__(self) -> str:
        return f"{self.what} ({self.location})" if self.location else self.what


class CompileLog:
    """The compiles of one function."""

    def __init__(self, name: str, warns: bool = True) -> None:
        self._name = name
        self._warns = warns
        self._count = self._unplanned = 0
        self._change = ""
        self._why_exact: Reason | None = None
        self._has_explained = False
        self._last: Mapping[str, str] = {}

    def traces_again(self, what: str, location: Location | None) -> None:
        if not self._has_explained:
            self._has_explained = True
            place = f"{location}: " if location else ""
            _log.info("%s%s %s, so its Python runs at each call", place, self._name, what)

    def stays_exact(self, reason: Reason) -> None:
        """For a function with dynamic axes."""
        if reason != self._why_exact:
            self._why_exact = reason
            _log.info("%s is compiled for exact sizes, because %s", self._name, reason)

    def warn_if_exact(self) -> None:
        if self._why_exact:
            message = "%s is precompiled for some sizes only, because %s"
            _log.warning(message, self._name, self._why_exact)

    def compiled(self, arguments: Mapping[str, str]) -> None:
        """`arguments` describes, by name, whatever the executable depends on."""
        self._count += 1
        changes = [
            f"{name} was {self._last.get(name, 'absent')} and is {arguments.get(name, 'absent')}"
            for name in {**self._last, **arguments}
            if self._last.get(name) != arguments.get(name)
        ]
        self._change = "; ".join(changes[:4]) or "its arguments' nesting, or what it reads, changed"
        again = f" again, because {self._change}" if self._count > 1 else ""
        self._last = arguments
        _log.info("compiled %s%s: %s", self._name, again, ", ".join(_stages.get() or ()))

    def count_unplanned(self) -> None:
        """For a compile that is neither for one more bucket, nor asked for in advance."""
        self._unplanned += 1
        if self._warns and self._unplanned == WARN_AT:
            advice = f"It needs exact sizes: {self._why_exact}." if self._why_exact else _ADVICE
            message = "%s has been compiled %d times, now because %s. %s"
            _log.warning(message, self._name, self._count, self._change, advice)
