"""What the driver needs to know to make text of the results that prints have become."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from edgewise.ir import ops
from edgewise.ir.core import Op
from edgewise.ir.fields import escaped, pieces_of
from edgewise.ir.location import Location
from edgewise.passes.transforms.transcript.room import MOST_LINES


class Line(NamedTuple):
    """What one op says, each time that it runs."""

    format: str
    results: slice
    """Its values. For a log: its count, each line's turn in the passage, and the values' arrays."""
    log: int | None = None
    """The number of its log, which is the same in a replay."""
    stderr: bool = False
    failure: tuple[str, str, Location | None] | None = None
    """For a check: its error, hint and location."""


class Transcript(NamedTuple):
    """How to read the last results."""

    passages: Sequence[Sequence[Line]] = ()
    """The lines of each op of the function's own, which may be a loop or a branch."""
    first_result: int = 0
    may_overflow: bool = False
    has_long_messages: bool = False
    """Whether it takes a replay to fill in the message of some check."""

    def wording(self) -> set[tuple[str, bool]]:
        """The lines but for their numbers, which another trace may have as text or as values."""

        def masked(format: str) -> str:
            text = "".join(x if isinstance(x, str) else "0" for x in pieces_of(format))
            return re.sub(r"\d+", "0", text)

        return {(masked(x.format), x.stderr) for passage in self.passages for x in passage}


def line_of(op: Op, results: slice, log: int | None) -> Line:
    if op.kind is ops.print_:
        return Line(op.attrs["format"], results, log, op.attrs["stderr"])
    if op.kind is ops.check:
        failure = op.attrs["error"], op.attrs["hint"], op.location
        return Line(op.attrs["message"], results, log, failure=failure)
    place = escaped(f"{op.location.without_folder()}: ") if op.location else ""
    text = f"dropped {{0}} more lines; a loop without a bound keeps its first {MOST_LINES}"
    return Line(f"[{place}{text}]\n", results, log)
