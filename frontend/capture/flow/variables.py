"""The variables of one running function, and the jumps that it has yet to make."""

import sys
from collections.abc import Collection
from types import FrameType
from typing import Any

from edgewise.frontend.capture.facts import MISSING, Place
from edgewise.frontend.capture.rewriting.liveness import Site

CONTINUE, BREAK, RETURN, DONE = FLAGS = ".continue", ".break", ".return", ".done"
"""Each is False, True or traced. The last says that the test of a `while` has failed."""
RESULT, VALUE = ".result", ".value"
"""Of the function, and of an expression."""


class Variables:
    UNBOUND = MISSING

    def __init__(self, frame: FrameType) -> None:
        self._frame = id(frame)  # The frame holds this, and a cycle would keep its arrays alive.
        self.own: dict[str, Any] = dict.fromkeys(FLAGS, False)
        self.to_restore: dict[str, Any] = {}
        """Python has no way to set another frame's variables, so that frame fetches them."""
        self.has_left = False
        """Whether one of the flags is sure to be set."""
        self.constructs: list[Any] = []
        """The loops and the traced branches that are open."""

    @property
    def frame(self) -> FrameType:
        frame: Any = sys._getframe(1)
        while id(frame) != self._frame:
            frame = frame.f_back
        return frame

    def get(self, name: str) -> Any:
        if name.startswith("."):
            return self.own.get(name, MISSING)
        if name in self.to_restore:
            return self.to_restore[name]
        return self.frame.f_locals.get(name, MISSING)

    def values_of(self, names: Collection[str]) -> list[Any]:
        known = {**self.frame.f_locals, **self.to_restore}
        return [known[name] for name in names if name in known]

    def restored(self, site: Any) -> list[Any]:
        values = list(map(self.get, Site(*site).assigned))
        self.to_restore = {}
        return values

    @property
    def returned_value(self) -> Any:
        return self.own.get(RESULT)

    def pending_jumps(self) -> list[str]:
        return [flag for flag in FLAGS if self.own[flag] is not False]

    def needed(self, site: Site) -> set[str]:
        """The variables that later code may read, if a branch or an iteration ends here."""
        targets = {
            CONTINUE: site.at_continue,
            BREAK: site.at_break,
            RETURN: {*site.at_return, RESULT},
        }
        ways = [targets.get(flag, site.live) for flag in self.pending_jumps()]
        return {*FLAGS, VALUE}.union(*ways, () if self.has_left else site.live)

    def needed_by_next_step(self, loop: Site) -> set[str]:
        return self.needed(loop._replace(live=loop.at_continue | loop.at_body))


class Variable(Place):
    @staticmethod
    def read(holder: Any, key: Any) -> Any:
        return holder.get(key)

    def write(self, value: Any) -> None:
        (self.holder.own if self.key.startswith(".") else self.holder.to_restore)[self.key] = value
