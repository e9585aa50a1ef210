"""What one attempt at a trace knows of its branches and loops, and what later attempts learn."""

import traceback
from collections.abc import Hashable, Iterable
from typing import Any, NoReturn

from edgewise.frontend.capture.effects import Effect
from edgewise.frontend.capture.facts import Fact
from edgewise.frontend.core.origins import library_at
from edgewise.frontend.mutation import buffers
from edgewise.frontend.numpy.indexing.analysis import uncaptured
from edgewise.ir.core import Value
from edgewise.ir.errors import EdgewiseError, ShapeError, TraceError
from edgewise.ir.location import Location, line_of


class Lessons:
    """By the place of each loop. They outlive an attempt, like the places of buffers."""

    def __init__(self) -> None:
        self.avoids_checks = False
        """For a program in which nothing can raise."""
        self.unrolled: dict[Hashable, str] = {}
        """Why it could not be rolled."""
        self.demands: dict[Hashable, set[Hashable]] = {}
        """The places that give a tracer only so that it can be rolled."""
        self.peeled: dict[Hashable, str] = {}
        """Why it has to take a first step, though only the data can tell whether it does."""
        self.warned: set[Location] = set()
        self.lists: dict[Hashable, Any] = {}
        """How to make a traced list, by the place of Python's."""


class Choice:
    """A loop that is being rolled, though Python could run it."""

    def __init__(self, place: Hashable, traced: set[Hashable]) -> None:
        self.place, self.traced_before = place, set(traced)
        self.inexact = ""
        """How Python's own numbers might make a difference."""


class Conversion:
    def __init__(self, lessons: Lessons, traced: set[Hashable]) -> None:
        self.lessons, self.traced = lessons, traced
        self.tries = 0
        """How many `try` statements are waiting for an exception."""
        self.expressions: list[Any] = []
        """The open branches that are part of an expression."""
        self.choices: list[Choice] = []
        self.nested_ops = 0
        """Of all the regions so far. With the builder's own, they measure a stretch of code."""
        self.counters: set[Value] = set()
        """Parameters that would be Python's numbers if their loops were unrolled."""
        self.suspects: list[Hashable] = []
        """The rolled loops that may be the cause of a later refusal."""
        self.frozen: dict[int, list[Fact]] = {}
        """By the id of an object that may be the same as others: what all of those must keep."""
        self.trips: list[int | None] = []
        """The most iterations of each loop that is being rolled."""
        self.has_rows = False
        """Whether a `scan` has appended to a list."""
        self.made_lists: dict[int, tuple[list[Any], Hashable]] = {}
        """Python's own, each with its place."""
        self.lists: list[Any] = []
        """Those that stand in for one."""

    def unroll(self, places: Iterable[Hashable], reason: str) -> NoReturn:
        for place in places:
            self.lessons.unrolled[place] = reason
            self.traced -= self.lessons.demands.pop(place, set())
        buffers.start_again()

    @property
    def depth(self) -> int:
        return len(self.expressions) + len(self.trips)

    def require_depth(self, depth: int, error: BaseException | None) -> None:
        """An exception has left code that may not run at all. Nothing may go on after that."""
        if self.depth > depth:
            raise TraceError(
                f"{reason_in(error) if error else 'an exception'} is raised in a compiled loop, "
                "or on one side of an expression, while it is traced",
                "raise it under an if statement, with no handler around it",
                origin_of(error) if error else None,
            ) from error

    def note_demands(self) -> None:
        for choice in self.choices:
            demands = self.lessons.demands.setdefault(choice.place, set())
            demands |= self.traced - choice.traced_before

    def blame(self, error: BaseException) -> None:
        """The trace has failed. It starts again if Python's own loops might get further."""
        if self.choices:
            self.unroll([self.choices[-1].place], reason_in(error))
        if self.suspects and isinstance(error, TypeError | AttributeError | ShapeError):
            self.unroll(self.suspects, f"later code needs its results: {reason_in(error)}")

    def note_inexact(self, values: Iterable[Value], reason: str) -> None:
        """Python would differ, or get further, if it had these values as numbers of its own."""
        if self.is_counted(*values) and not self.choices[-1].inexact:
            self.choices[-1].inexact = reason

    def is_counted(self, *values: Value) -> bool:
        """Whether they are traced only because a loop is being rolled by choice."""
        if not self.choices:
            return False
        pending, seen = list(values), set()
        for x in map(uncaptured, pending):
            if x.op is None and x not in self.counters:
                return False
            if x.op is not None and x.op not in seen:
                seen.add(x.op)
                pending += x.op.operands
        return True

    def freeze(self, group: list[Fact]) -> None:
        for fact in group:
            self.frozen.setdefault(id(fact.holder), []).extend(group)

    def check_frozen(self, *used: Any) -> None:
        """For these objects, or for all."""
        groups = (self.frozen.get(id(x), ()) for x in used) if used else self.frozen.values()
        for fact in {fact for group in groups for fact in group}:
            if not fact.holds():
                kind = type(fact.holder).__name__.removeprefix("nd")
                raise TraceError(
                    f"this branch or loop decides which {kind} a name has, and one is then changed",
                    "make a copy first",
                    fact.location,
                )

    def before_effect(self, effect: Effect) -> None:
        """After this one, it would be too late to start again."""
        if self.suspects and not effect.can_repeat:
            self.unroll(self.suspects, f"the function then {effect.what}")


def origin_of(error: BaseException) -> Location | None:
    """The user's last line before an exception."""
    steps = [(x, line) for x, line in traceback.walk_tb(error.__traceback__) if not library_at(x)]
    return line_of(steps[-1][0].f_code.co_filename, steps[-1][1]) if steps else None


def reason_in(error: BaseException) -> str:
    if not isinstance(error, EdgewiseError):
        return repr(error)
    return f"{error.location}: {error.message}" if error.location else error.message
