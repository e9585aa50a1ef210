"""Reads and writes the command's text files."""

import os
import sys
from contextlib import nullcontext

import webencodings

from edgewise.driver.formats.files import opened, read_up_to, writing
from edgewise.ir.errors import ParseError
from edgewise.ir.lexer import MAX_TEXT, too_long
from edgewise.ir.location import Location
from edgewise.runtime.files import atomic_write


def name_of(path: str) -> str:
    return "<stdin>" if path == "-" else path


def read_bytes(path: str) -> bytes:
    """`-` is the standard input."""
    if path != "-" and os.path.isfile(path) and os.path.getsize(path) > MAX_TEXT:
        raise too_long(path)
    with nullcontext(sys.stdin.buffer) if path == "-" else opened(path) as file:
        data = read_up_to(file, MAX_TEXT + 1)
    if len(data) > MAX_TEXT:
        raise too_long(name_of(path))
    return bytes(data)


def read_text(path: str) -> str:
    """A file in UTF-8, or in UTF-16 as PowerShell writes it."""
    data = read_bytes(path)
    try:
        return webencodings.decode(data, "utf-8", "strict")[0]
    except UnicodeDecodeError as error:
        place = Location(name_of(path), data.count(b"\n", 0, error.start) + 1)
        raise ParseError("this is not UTF-8 text", "save the file as UTF-8", place) from None


def write_text(path: str, text: str) -> None:
    with writing(path), atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))
