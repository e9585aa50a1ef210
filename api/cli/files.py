"""Reads and writes the files that the command is given."""

from __future__ import annotations

import codecs
import math
import os
import re
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from edgewise.frontend.host import host_array
from edgewise.ir import dtypes
from edgewise.ir.errors import EdgewiseError, ParseError
from edgewise.ir.location import Location
from edgewise.runtime.files import atomic_write

MAX_TEXT_BYTES = 2**30

_SAVE_HINT = "save an array of numbers with np.save, or several with np.savez"
_DAMAGED = (
    *(ValueError, TypeError, EOFError, SyntaxError, OverflowError, RuntimeError),
    *(tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


@contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        message = f"cannot read {path}: {error.strerror or error}"
        raise ParseError(message, f"check the path; the current folder is {os.getcwd()}") from None


@contextmanager
def created(path: str) -> Iterator[IO[bytes]]:
    try:
        with atomic_write(path) as file:
            yield file
    except OSError as error:
        message = f"cannot write {path}: {error.strerror or error}"
        raise EdgewiseError(message, "name a file in a folder that exists and has room") from None


def _read_up_to(file: IO[bytes], count: int) -> bytearray:
    """Allocates only for the bytes that are there."""
    data = bytearray()
    while len(data) < count and (more := file.read(min(count - len(data), 2**24))):
        data += more
    return data


def read_text(path: str) -> str:
    """A file in UTF-8, or in UTF-16 as PowerShell writes it. `-` is the standard input."""
    with nullcontext(sys.stdin.buffer) if path == "-" else opened(path) as file:
        data = _read_up_to(file, MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise ParseError(f"{path} is larger than 1 GiB", "pass large arrays as arguments")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        # A dump that was captured from a terminal has colours.
        return re.sub(r"\x1b\[[0-9;]*[mK]", "", data.decode("utf-16" if is_wide else "utf-8"))
    except UnicodeDecodeError as error:
        place = Location(path, data.count(b"\n", 0, error.start) + 1)
        raise ParseError("this is not UTF-8 text", "save the file as UTF-8", place) from None


def read_arrays(path: str) -> list[tuple[str, np.ndarray]]:
    """The arrays of an .npy or .npz file, each with its name, which is empty if it has none."""
    with opened(path) as file:
        try:
            if file.peek(2)[:2] != b"PK":  # type: ignore[attr-defined]
                return [("", _read_npy(file, path))]
            with zipfile.ZipFile(file) as archive:
                return [_read_member(archive, name, path) for name in archive.namelist()]
        except EdgewiseError:
            raise
        except _DAMAGED as error:
            message = f"{path} is not a sound .npy or .npz file ({error})"
            raise ParseError(message, _SAVE_HINT) from None


def _read_member(archive: zipfile.ZipFile, member: str, path: str) -> tuple[str, np.ndarray]:
    name = member.removesuffix(".npy")
    with archive.open(member) as file:
        array = _read_npy(file, f"{name} in {path}")
    # np.savez calls the arrays that it is given by position arr_0, arr_1...
    return "" if name.removeprefix("arr_").isdigit() else name, array


def _read_npy(file: IO[bytes], name: str) -> np.ndarray:
    """np.load would allocate whatever the header declares."""
    major, _ = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    if dtype.hasobject:
        raise ParseError(f"{name} holds pickled objects, which could run code", _SAVE_HINT)
    if dtype == np.dtype("V2"):
        dtype = dtypes.bf16  # The format has no name for bfloat16, and np.save writes this.
    wanted = math.prod(shape) * dtype.itemsize
    data = _read_up_to(file, wanted)
    if len(data) != wanted:
        raise ParseError(f"{name} is cut short: {len(data)} of {wanted} bytes", "save it again")
    array = np.frombuffer(data, dtype).reshape(shape, order="F" if fortran_order else "C")
    return host_array(array, name)


def write_arrays(path: str, arrays: Mapping[str, Any]) -> None:
    """An .npz file, or an .npy file of the only array if the name ends so."""
    with created(path) as file:
        if path.lower().endswith(".npy"):
            (array,) = arrays.values()
            np.save(file, array)
        else:
            np.savez(file, **arrays)
