"""Compares an error with the `// expected-error @+1 {{words}}` comments of IR text, as in MLIR."""

import re

from edgewise.ir.errors import EdgewiseError
from edgewise.ir.lexer import split_lines

_EXPECTED = re.compile(
    r"//\s*expected-error\s*(?:@(?P<offset>[-+][0-9]{1,9}|below|above))?\s*\{\{(?P<words>.*)\}\}"
)
_OFFSETS = {None: 0, "below": 1, "above": -1}


def mismatches(text: str, file: str, first_line: int, error: EdgewiseError | None) -> list[str]:
    """What to tell the user. The words are sought in "Kind: message hint: hint"."""
    complaints = []
    for number, line in enumerate(split_lines(text), first_line):
        if not (comment := _EXPECTED.search(line)):
            continue
        offset, words = comment["offset"], comment["words"]
        meant = number + (_OFFSETS[offset] if offset in _OFFSETS else int(offset))
        if error and _is_at(error, file, meant) and words in _described(error):
            error = None
        else:
            complaints.append(f'{file}:{meant}: the expected error "{words}" was not produced')
    if error:
        complaints.append(f"unexpected {type(error).__name__}: {error}")
    return complaints


def _is_at(error: EdgewiseError, file: str, line: int) -> bool:
    """An error that points elsewhere, as through a `loc`, has no line here to be compared."""
    return error.location is None or error.location.file != file or error.location.line == line


def _described(error: EdgewiseError) -> str:
    return f"{type(error).__name__}: {error.message} hint: {error.hint}"
