"""Finds the user's line behind each line of each stage."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edgewise.driver.dumps.page.source import excerpt
from edgewise.ir.core import Function
from edgewise.ir.literals import format_literal
from edgewise.ir.location import Location
from edgewise.ir.printer import annotated_lines

MOST_NUMBERS = 10
"""Of a constant that is shown, as in XLA's text. The page is for code, and not for data."""
_QUOTED = r'"((?:[^"\\]++|\\.)*+)"'
_MLIR_PLACE = re.compile(rf" loc\((?:unknown|{_QUOTED}\({_QUOTED}:(\d+):\d+\))\)")
_HLO_METADATA = re.compile(rf', metadata=\{{(?:{_QUOTED}|[^"}}])*\}}')
_HLO_TABLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")


class Line(NamedTuple):
    text: str
    place: int | None = None


class Places:
    """Numbers the lines that a traced function's ops came from."""

    def __init__(self, function: Function, traced_at: Location | None = None) -> None:
        self._name, self._traced_at = function.name, traced_at
        self._files: dict[str, dict[int, Location]] = {}
        self._numbers: dict[tuple[str, int], int] = {}
        for at in (op.location for op in function.walk() if op.location):
            self._files.setdefault(at.file, {})[at.line] = at
            self._numbers.setdefault(_key(at), len(self._numbers))

    def of(self, location: Location | None) -> int | None:
        return self._numbers.get(_key(location)) if location else None

    def source(self) -> Iterator[Line]:
        """Those lines, with a few of the same function around them."""
        if not self._files:
            yield Line("no op has a source line")
        for file, used in self._files.items():
            yield Line(os.path.basename(file))
            texts = {line: at.text for line, at in used.items()}
            untraced = [at.line for at in [self._traced_at] if at and at.file == file]
            previous = None
            for line, text in sorted(excerpt(file, texts, self._name, untraced).items()):
                if previous not in (None, line - 1):
                    yield Line("   ⋮")
                yield Line(f"{line:4}  {text}", self.of(used.get(line)))
                previous = line

    def of_rewrites(
        self, heading: str, applied: Iterable[tuple[str, Location | None]]
    ) -> Iterator[Line]:
        counts = Counter((name, self.of(at), at.line if at else None) for name, at in applied)
        yield Line(heading + ": none" * (not counts))
        for (name, place, line), count in counts.items():
            yield Line(f"{line or '':4}  {name}" + f" ({count} times)" * (count > 1), place)

    def in_stablehlo(self, text: str) -> list[Line]:
        """An op with a region has its location after the closing brace, so this reads upward."""
        lines, by_indent = [], dict[int, int | None]()
        for line in reversed(text.rstrip("\n").split("\n")):
            indent = len(line) - len(line.lstrip())
            if match := _MLIR_PLACE.search(line):
                file = _unescaped(re.sub(r"\\(\\|[0-9A-F]{2})", _as_python_escape, match[2] or ""))
                by_indent[indent] = self._numbers.get((file, int(match[3] or 0)))
            code = _MLIR_PLACE.sub("", line).replace("dense_resource<__elided__>", "dense<…>")
            lines.append(Line(code, by_indent.get(indent)))
        return lines[::-1]

    def in_hlo(self, text: str) -> Iterator[Line]:
        """An instruction names a stack frame, which tables above the code resolve."""
        parts = [part.strip("\n") for part in text.split("\n\n")]
        tables = {name: rows for name, _, rows in (part.partition("\n") for part in parts)}

        def table(name: str, row: str) -> dict[str, list[str]]:
            return {n: rest for n, *rest in re.findall(rf"(?m)^(\d+) {row}", tables.get(name, ""))}

        files = table("FileNames", _QUOTED)
        lines = table("FileLocations", r"\{file_name_id=(\d+) .*?\bline=(\d+)")
        frames = table("StackFrames", r"\{file_location_id=(\d+)")
        code = "\n\n".join(x for x in parts if x and not x.startswith(_HLO_TABLES))
        for line in code.split("\n"):
            place = None
            frame = re.search(r"stack_frame_id=(\d+)", line)
            if frame and frame[1] in frames and frames[frame[1]][0] in lines:
                file, number = lines[frames[frame[1]][0]]
                place = self._numbers.get((_unescaped(files.get(file, [""])[0]), int(number)))
            yield Line(_HLO_METADATA.sub("", line), place)


def ir_lines(function: Function, places: Places) -> Iterator[Line]:
    def literal(value: np.ndarray) -> str:
        return format_literal(value) if value.size <= MOST_NUMBERS else "…"

    for text, op in annotated_lines(function, locations=False, literal=literal):
        yield Line(text, places.of(op.location) if op else None)


def _key(location: Location) -> tuple[str, int]:
    """As StableHLO and XLA know a line."""
    return location.without_folder().file, location.line


def _as_python_escape(match: re.Match[str]) -> str:
    return match[0] if match[1] == "\\" else f"\\x{match[1]}"


def _unescaped(text: str) -> str:
    """UTF-8 text from its bytes, written with C's escapes."""
    data = codecs.decode(text.encode(), "unicode_escape").encode("latin-1", "replace")
    return data.decode(errors="replace")
