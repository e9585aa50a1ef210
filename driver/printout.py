"""Writes a call's lines when it ends, and fills in the message of the check that ended it."""

import copy
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from edgewise.driver.arguments import Argument, key_of, type_of
from edgewise.driver.array import DeviceArray, whole_on_host
from edgewise.driver.runner import Run
from edgewise.ir.core import Function
from edgewise.ir.errors import ERROR_KINDS, BackendError, EdgewiseError
from edgewise.ir.fields import joined, pieces_of
from edgewise.ir.interpreter import sizes_for
from edgewise.passes.transforms.specialize import specialize
from edgewise.passes.transforms.transcript import replay
from edgewise.passes.transforms.transcript.lines import Line, Transcript
from edgewise.runtime.cache import bounded_cache

_MOST_REPLAYS = 16


class Printout:
    def __init__(
        self,
        transcript: Transcript,
        whole: Callable[[], Function],
        compile: Callable[[Function, Sequence[Argument]], Run],
        donated: Collection[int],
    ) -> None:
        """`whole` gives the function with its prints, from which a replay is made."""
        self._transcript, self._whole, self._compile = transcript, whole, compile
        self._needed_again = donated if transcript.may_overflow else ()
        self._replays = bounded_cache(_MOST_REPLAYS)

    def run(self, runner: Run, arguments: Sequence[Argument]) -> list[Any]:
        """Gives the function's own results."""
        transcript, again = self._transcript, list(arguments)
        for position in self._needed_again:
            if type(x := again[position]) is DeviceArray and x._buffer is not None:
                again[position] = copy.copy(x)
        try:
            results = runner(arguments)
        except BackendError:
            raise
        except EdgewiseError as error:
            if (fuller := self._replay(arguments, {})) is None:
                raise
            raise fuller.with_traceback(error.__traceback__) from None
        logs = list(map(whole_on_host, results[transcript.first_result :]))
        if room := _lacking(transcript, logs):
            self._replay(again, room)
        else:
            _write(transcript, logs)
        return results[: transcript.first_result]

    def _replay(
        self, arguments: Sequence[Argument], room: Mapping[int, int]
    ) -> EdgewiseError | None:
        def make() -> tuple[Run, Transcript]:
            whole = self._whole()
            sizes = sizes_for(whole, list(map(type_of, arguments)))
            function, transcript = replay(specialize(whole, sizes), room)
            return self._compile(function, arguments), transcript

        runner, transcript = self._replays((*map(key_of, arguments), *room.items()), make)
        logs = list(map(whole_on_host, runner(arguments))) if transcript.passages else []
        if more := _lacking(transcript, logs):
            return self._replay(arguments, {**room, **more})
        return _write(transcript, logs)


def _lacking(transcript: Transcript, logs: Sequence[Any]) -> dict[int, int]:
    """The room that each log would need that had too little. Powers of two compile less often."""
    found = {}
    for line in (x for passage in transcript.passages for x in passage):
        if line.log is not None:
            count, turns, *_ = logs[line.results]
            if count > len(turns):
                found[line.log] = 1 << (int(count) - 1).bit_length()
    return found


def _write(transcript: Transcript, logs: Sequence[Any]) -> EdgewiseError | None:
    """Gives the error, if the logs hold its message."""
    error = None
    for passage in transcript.passages:
        entries = (entry for line in passage for entry in _entries(line, logs[line.results]))
        for _, line, text in sorted(entries, key=lambda entry: entry[0]):
            if line.failure is None:
                (sys.stderr if line.stderr else sys.stdout).write(text)
            else:
                kind, hint, location = line.failure
                error = ERROR_KINDS[kind](text, hint, location)
    return error


def _entries(line: Line, results: Sequence[Any]) -> Iterator[tuple[int, Line, str]]:
    """The turn and the text of each time that it was said."""
    pieces = pieces_of(line.format)
    if line.log is None:
        yield 0, line, joined(pieces, results)
        return
    count, *arrays = results
    for turn, *values in zip(*(x[: int(count)] for x in arrays), strict=True):
        yield turn, line, joined(pieces, values)
