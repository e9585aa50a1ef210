"""What a check found, as a table for people and as JSON for programs."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgewise.ir.core import Op
from edgewise.ir.errors import EdgewiseError
from edgewise.ir.types import TensorType
from edgewise.testing._compare import Outcome, Tolerance


@dataclass
class Row:
    """How one backend did. Each case is counted once."""

    backend: str
    agree: int = 0
    same_error: int = 0
    allowed: int = 0
    not_run: int = 0
    disagree: int = 0

    @property
    def ran(self) -> int:
        return self.agree + self.same_error + self.allowed + self.disagree


@dataclass
class Disagreement:
    backend: str
    case: str
    op: str | None
    location: str | None
    source: str
    where: str
    """The first element that differs."""
    expected: str
    got: str
    inputs: dict[str, str]
    reproducer: str | None
    commands: list[str]

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        at = f"at {self.op}" if self.op else "in its results, though at no single op"
        lines = [f"{place}{self.backend} parts from the reference {at} (input: {self.case})"]
        lines += [f"    {self.source}"] if self.source else []
        lines += [f"  {self.where}", f"    reference: {self.expected}"]
        lines += [f"    {self.backend}: {self.got}", "  smallest input found:"]
        lines += [f"    {name} = {shown}" for name, shown in self.inputs.items()]
        lines += ["  to reproduce:"] * bool(self.commands) + [f"    {x}" for x in self.commands]
        return "\n".join(lines)


@dataclass
class Report:
    function: str
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    disagreements: list[Disagreement] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.disagreements

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **dataclasses.asdict(self)}

    def __str__(self) -> str:
        header = [column.name.replace("_", " ") for column in dataclasses.fields(Row)]
        table = [header, *(list(map(str, dataclasses.astuple(row))) for row in self.rows)]
        first = max(len(line[0]) for line in table)
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, counts, map(len, header[1:]))])
            for name, *counts in table
        ]
        lines += [f"note: {note}" for note in self.notes]
        verdict = "no disagreement" if self.ok else "the backends disagree"
        return "\n\n".join(
            [f"{self.function}: {verdict}", "\n".join(lines), *map(str, self.disagreements)]
        )

    __repr__ = __str__


def op_name(op: Op) -> str:
    """With the function that the user called, where that is another."""
    origin = op.location.origin if op.location else ""
    return op.kind.name + (f" (in {origin})" if origin not in ("", op.kind.name) else "")


def shown(array: np.ndarray) -> str:
    text = np.array2string(array, separator=", ", threshold=24, edgeitems=3, floatmode="unique")
    return f"{TensorType(array.shape, array.dtype)} {' '.join(text.split())}"


def first_difference(expected: Outcome, got: Outcome, tolerance: Tolerance) -> tuple[str, str, str]:
    """Where two outcomes differ, and what each has there."""
    if not isinstance(expected, EdgewiseError) and not isinstance(got, EdgewiseError):
        for number, (a, b) in enumerate(zip(expected, got, strict=False)):
            apart = tolerance.apart(a, b)
            if (a.shape, a.dtype) != (b.shape, b.dtype):
                return f"the type of result {number}", shown(a), shown(b)
            if apart.any():
                at = tuple(map(int, np.argwhere(apart)[0]))
                count = f" ({apart.sum()} of {apart.size} elements differ)"
                where = f"result {number}" + (f" at {list(at)}{count}" if at else "")
                return where, str(a[at]), str(b[at])
    return "the outcome", _summary(expected), _summary(got)


def _summary(outcome: Outcome) -> str:
    if isinstance(outcome, EdgewiseError):
        return f"{type(outcome).__name__}: {outcome.message}"
    return "; ".join(map(shown, outcome)) or "no error"
