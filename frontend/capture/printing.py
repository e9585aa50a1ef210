"""Text that holds traced values. Each is a marker in the string, until a print gives it an op."""

import logging
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.foreign import ForeignTracer
from edgewise.frontend.mutation.memory import InMemory
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.ir.dims import depends_on_data
from edgewise.ir.errors import TraceError
from edgewise.ir.fields import escaped, filled_in
from edgewise.ir.location import Location, user_location

_MARKER = re.compile(r"<traced [^<>#]* #(\d+)>")
_WAYS_OUT = (
    "return it and make the text outside. Inside, use edgewise.debug.print; in code with source, "
    "such text can also be stored, logged, or printed to the standard streams"
)
_CONVERSION = re.compile(r"%(?:\((\w+)\))?([-+ #0-9.]*[a-zA-Z%])")


class _Field(NamedTuple):
    x: Tracer
    format: str
    location: Location | None
    flags: Mapping[str, Tracer]
    """The bools that decide how it is shown, by their signs in an op's format."""

    @property
    def tracers(self) -> list[Tracer]:
        return [self.x, *self.flags.values()]

    def numbered(self, first: int) -> str:
        """As an op has it, with its tracers as the operands from `first` on."""
        flags = "".join(f"{sign}{i}" for i, sign in enumerate(self.flags, first + 1))
        return f"{{{first}{flags}{self.format}}}"


def has_marker(x: Any) -> bool:
    return type(x) is str and "<traced " in x and bool(_MARKER.search(x))


def refuse_text(x: Tracer, location: Location | None = None) -> TraceError:
    error = x._refusal("cannot make text of", _WAYS_OUT)
    error.location = location or error.location
    return error


class _Paddable(str):
    """Text with markers, on which a format acts only when the values are there."""

    pad: Callable[[str], str]

    def __format__(self, spec: str) -> str:
        return self.pad(spec) if spec else str(self)


class Printer:
    def __init__(self, done: Mapping[str, int]) -> None:
        """An earlier attempt at this trace has written the first `done` pieces of each kind."""
        self.done, self.counts = Counter(done), Counter[str]()
        self.records: list[tuple[logging.Logger, logging.LogRecord]] = []
        self._fields: list[_Field] = []
        self._printed: set[int] = set()
        self.is_waiting = False
        self._streams = sys.stdout, sys.stderr
        self._options = np.get_printoptions()

    def marker(self, x: Tracer, field: str) -> str:
        if np.get_printoptions() != self._options:
            raise TraceError(
                "cannot print a traced value with print options that the function has set",
                "set them outside the compiled function",
            )
        if isinstance(x, ForeignTracer):
            x._meaning.refuse("to print it")
        if x._weak:  # It leaves as one of NumPy's scalars.
            field = re.sub(r"(!|%[-0-9.]*)r$", r"\1s", field)
        elif field == "!r" and isinstance(x, InMemory) and not (x.ndim or x._is_scalar):
            field = "[]!r"  # An array without axes.
        flags = {}
        if isinstance(x, InMemory):
            if x._is_integer:
                flags["?"] = Tracer(x._is_integer)
            if x._unsure and x._unsure.is_none and not (x._view or field.startswith(":")):
                flags["|"] = Tracer(x._unsure.is_set)
        shown = Tracer(x._held if "|" in flags else x._value)
        self._fields.append(_Field(shown, field, user_location(), flags))
        return f"<traced {x._type} #{len(self._fields) - 1}>"

    def paddable(self, text: str) -> str:
        def pad(spec: str) -> str:
            field = self._fields[number := int(_MARKER.findall(text)[0])]
            if not (_MARKER.fullmatch(text) and field.format.endswith(("!s", "!r"))):
                raise refuse_text(field.x)
            self._fields[number] = field._replace(format=f"{field.format}:{spec}")
            return text

        if not has_marker(text):
            return text
        (result := _Paddable(text)).pad = pad
        return result

    def refuse_markers(self, text: Any) -> None:
        if has_marker(text):
            raise refuse_text(self._fields[int(_MARKER.findall(text)[0])].x)

    def fields_in(self, text: str) -> list[Tracer]:
        """For text that is kept until the values are there."""
        numbers = list(map(int, _MARKER.findall(text)))
        self._printed.update(numbers)
        return [x for number in numbers for x in self._fields[number].tracers]

    def filled(self, text: str, real: Callable[[Tracer], Any]) -> str:
        def shown(match: re.Match[str]) -> str:
            field = self._fields[int(match[1])]
            return filled_in(field.numbered(0), list(map(real, field.tracers)))

        return _MARKER.sub(shown, text)

    def template(self, text: str) -> tuple[str, list[Value]]:
        """The format of an op that shows this text, and its values."""
        pieces = _MARKER.split(escaped(text))
        values: list[Value] = []
        for position in range(1, len(pieces), 2):
            self._printed.add(number := int(pieces[position]))
            pieces[position] = self._fields[number].numbered(len(values))
            values += (x._value for x in self._fields[number].tracers)
        return "".join(pieces), values

    def count_fields(self) -> int:
        return len(self._fields)

    def refuse_unprinted(self, start: int = 0) -> None:
        for number, field in enumerate(self._fields[start:], start):
            if number not in self._printed:
                raise refuse_text(field.x, field.location)

    def percent(self, template: str, given: Any) -> str:
        """`template % given`, which would make a float of a tracer."""
        values = iter(given if isinstance(given, tuple) else [given])

        def converted(match: re.Match[str]) -> str:
            key, how = match.groups()
            x: Any = "" if how == "%" else given[key] if key else next(values)
            x = x.as_number() if depends_on_data(x) else x
            if isinstance(x, Tracer):
                return self.marker(x, f":%{how}")
            return "%" if how == "%" else f"%{how}" % (x,)

        return _CONVERSION.sub(converted, template)

    def takes(self, stream: Any) -> bool:
        """Any other stream may be closed, or have been read, by the time that the call ends."""
        return any(stream is x for x in self._streams)

    def is_due(self, kind: str = "records") -> bool:
        """Counts one more of those, or of "lines". False if an earlier attempt has written it."""
        self.counts[kind] += 1
        was_done = self.counts[kind] <= self.done[kind]
        self.done |= self.counts
        return not was_done

    def write(self, stream: Any, text: str, *, flush: bool, is_traced_once: bool) -> None:
        """Now, unless it or something before it has to wait for values."""
        was_written = self.counts["lines"] < self.done["lines"]
        if was_written and is_traced_once:
            raise TraceError(
                "this print has run as Python's, and a loop or a branch around it is now compiled",
                "use edgewise.debug.print",
            )
        if not was_written and (self.is_waiting or is_traced_once or has_marker(text)):
            self.write_later(text, stderr=stream is not self._streams[0])
        elif self.is_due("lines"):
            print(text, end="", file=stream, flush=flush)
        else:
            self.fields_in(text)

    def write_later(self, text: str, **attrs: bool) -> None:
        self.is_waiting = True
        format, values = self.template(text)
        with on_behalf_of("print"):
            ops.print_.many(*values, format=format, **attrs)
