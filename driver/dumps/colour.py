"""Syntax colours for IR, StableHLO and HLO, on a terminal or in a page."""

import os
import re
from collections.abc import Iterator
from typing import TextIO

_TOKEN = re.compile(
    r"""(?P<place>\bloc\(.*|metadata=\{.*)
      | (?P<string>"(?:[^"\\\n]++|\\.)*+")
      | (?P<value>[%@][\w.\-#]+)
      | (?P<type>\btensor<[\w?<]*>+|\b(?:b?f|[iusc]|bool|pred)[0-9]*\[[^\]\n]*\])
      | (?P<op>(?<==\ )[a-z][\w.]*(?=\ [%{:]|\()|\bstablehlo\.\w+|(?<=[\]})]\ )[a-z][\w-]*(?=\()
             |\b(?:func|return|require|check)\b)""",
    re.VERBOSE,
)
_ANSI = {"place": "2", "string": "33", "value": "34", "type": "32", "op": "1;35"}


def pieces(text: str) -> Iterator[tuple[str, str]]:
    """The whole text in pieces, each with its kind, which is empty for plain ones."""
    end = 0
    for match in _TOKEN.finditer(text):
        yield "", text[end : match.start()]
        yield str(match.lastgroup), match[0]
        end = match.end()
    yield "", text[end:]


def for_stream(text: str, stream: TextIO) -> str:
    """The text in colour if the stream is a terminal and NO_COLOR is not set."""
    if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return "".join(f"\x1b[{_ANSI[kind]}m{x}\x1b[0m" if kind else x for kind, x in pieces(text))
