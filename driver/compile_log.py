"""Tells the "edgewise" logger what is compiled, how long that takes, and why it happens again."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from edgewise.ir.location import Location

WARN_AT = 16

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
def timing() -> Iterator[list[str]]:
    """Gathers the stages of a block."""
    stages: list[str] = []
    token = _stages.set(stages)
    try:
        yield stages
    finally:
        _stages.reset(token)


class CompileLog:
    """The compiles of one function."""

    def __init__(self, name: str, warns: bool = True) -> None:
        self._name = name
        self._warns = warns
        self._count = 0
        self._has_explained = False
        self._last: Mapping[str, str] = {}

    def traces_again(self, what: str, location: Location | None) -> None:
        if not self._has_explained:
            self._has_explained = True
            place = f"{location}: " if location else ""
            _log.info("%s%s %s, so its Python runs at each call", place, self._name, what)

    def compiled(self, arguments: Mapping[str, str], stages: Sequence[str]) -> None:
        """`arguments` describes, by name, whatever the executable depends on."""
        self._count += 1
        changes = [
            f"{name} was {self._last.get(name, 'absent')} and is {arguments.get(name, 'absent')}"
            for name in {**self._last, **arguments}
            if self._last.get(name) != arguments.get(name)
        ]
        reason = "; ".join(changes[:4]) or "its arguments' nesting, or what it reads, changed"
        again = f" again, because {reason}" if self._count > 1 else ""
        self._last = arguments
        _log.info("compiled %s%s: %s", self._name, again, ", ".join(stages))
        if self._warns and self._count == WARN_AT:
            _log.warning(
                "%s has been compiled %d times, now because %s. Pad arrays to a few sizes, "
                "and keep values that change out of static_argnames, shapes and slices.",
                *(self._name, self._count, reason),
            )
