"""Splits IR text into tokens, and points at them in errors."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from edgewise.ir.errors import ParseError
from edgewise.ir.location import Location

T = TypeVar("T")

_TOKEN = re.compile(
    r"""(?P<value>%[\w.]+) | (?P<symbol>@[\w.]+) | (?P<string>"(?:[^"\\]++|\\.)*+")
      | (?P<number>[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?) | (?P<word>[^\W\d]\w*)
      | (?P<mark>->|==|>=|//|\S)""",
    re.VERBOSE,
)
_LONGEST_SHOWN = 200
MAX_TEXT = 2**30


def too_long(file: str) -> ParseError:
    hint = "pass large arrays as arguments, or save the program as an .ewx file"
    return ParseError(f"{file} is over 1 GiB of text", hint)


def split_lines(text: str) -> list[str]:
    """`str.splitlines` would also break at characters that a quoted string may hold."""
    return re.split(r"\r\n|\r|\n", text)


class Token(NamedTuple):
    kind: str
    text: str
    line: int
    column: int


class Tokens:
    """A cursor over the tokens of a text."""

    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        if len(text) > MAX_TEXT:
            raise too_long(file)
        self._file = file
        self._first_line = first_line
        self._lines = split_lines(text.removeprefix("\ufeff").replace("\t", " "))
        self._stream = self._scan()
        self.next = next(self._stream)
        self.after_next = next(self._stream)

    def _scan(self) -> Iterator[Token]:
        end = Token("end", "", self._first_line, 1)
        for number, line in enumerate(self._lines, self._first_line):
            depth, previous = 0, ""
            for match in _TOKEN.finditer(line):
                text = match[0]
                depth += (text in ("(", "[")) - (text in (")", "]"))
                # `//` divides only between brackets that it shares with its left side.
                if text == "//" and (depth <= 0 or previous in ("(", "[", ",", "]")):
                    break
                previous = text
                yield Token(str(match.lastgroup), text, number, match.start() + 1)
                end = Token("end", "", number, match.end() + 1)
        while True:
            yield end

    def take(self) -> Token:
        token, self.next, self.after_next = self.next, self.after_next, next(self._stream)
        return token

    def accept(self, text: str) -> bool:
        return self.next.text == text and bool(self.take())

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(f"'{text}'")

    def expect_kind(self, kind: str, described: str) -> Token:
        if self.next.kind != kind:
            raise self.unexpected(described)
        return self.take()

    def separated(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, brackets: str, item: Callable[[], T]) -> list[T]:
        self.expect(brackets[0])
        items = [] if self.next.text == brackets[1] else self.separated(item)
        self.expect(brackets[1])
        return items

    def integer(self) -> int:
        sign = -1 if self.accept("-") else 1
        token = self.expect_kind("number", "an integer")
        if not token.text.isdigit() or len(token.text) > 19 or int(token.text) >= 2**63:
            raise self.error(
                token, "this is not a 64-bit integer", "write a whole number below 2**63"
            )
        return sign * int(token.text)

    def string(self) -> str:
        token = self.expect_kind("string", "a quoted string")
        try:
            return str(json.loads(token.text).encode().decode())  # Refuses lone surrogates.
        except ValueError:
            raise self.error(token, "this string is malformed", "escape it as in JSON") from None

    def location(self, token: Token) -> Location:
        text = self._lines[token.line - self._first_line]
        return Location(
            self._file, token.line, token.column, text if len(text) <= _LONGEST_SHOWN else ""
        )

    def error(self, token: Token, message: str, hint: str) -> ParseError:
        return ParseError(message, hint, self.location(token))

    def unexpected(self, wanted: str) -> ParseError:
        found = repr(self.next.text[:40]) if self.next.text else "the end of the text"
        hint = "an op reads like: %1 = argmax %0 {axes = [1]} : i64[batch]"
        return self.error(self.next, f"expected {wanted}, but found {found}", hint)
