"""Reads and writes the command's .npy and .npz files."""

import io
import math
import re
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from edgewise.driver.formats.files import check_claims, entry_name, opened, read_up_to, writing
from edgewise.frontend.core.host import host_array
from edgewise.ir import dtypes
from edgewise.ir.errors import EdgewiseError, ParseError
from edgewise.ir.ops.rules import check_shape
from edgewise.runtime.files import atomic_write

_LONGEST_HEADER = 10_000  # NumPy's own limit, which it applies only after reading the header.
_SAVE_HINT = "save an array of numbers with np.save, or several with np.savez"
_DAMAGED = (
    *(ValueError, TypeError, LookupError, EOFError, SyntaxError, OverflowError, RuntimeError),
    *(tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


def read_arrays(path: str) -> list[tuple[str, np.ndarray]]:
    """The arrays of an .npy or .npz file, each with its name, which is empty if it has none."""
    with opened(path) as file:
        try:
            if file.peek(2)[:2] != b"PK":  # type: ignore[attr-defined]
                return [("", _read_npy(file, path))]
            with zipfile.ZipFile(file) as archive:
                check_claims(archive, file)
                members = sorted(archive.infolist(), key=lambda member: _position(member) or 0)
                return [_read_member(archive, member, path) for member in members]
        except EdgewiseError:
            raise
        except _DAMAGED as error:
            message = f"{path} is not a sound .npy or .npz file ({error!s:.200})"
            raise ParseError(message, _SAVE_HINT) from None


def _position(member: zipfile.ZipInfo) -> int | None:
    """np.savez calls the arrays that it is given by position arr_0, arr_1..."""
    match = re.fullmatch(r"(?:arr_)?([0-9]{1,18})(?:\.npy)?", member.filename)
    return int(match[1]) if match else None


def _read_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: str
) -> tuple[str, np.ndarray]:
    name = member.filename.removesuffix(".npy")
    # zipfile expands the other methods without a bound, however little is asked for.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name:.80} is compressed in a way that NumPy does not use")
    with archive.open(member) as file:
        array = _read_npy(file, f"{name:.80} in {path}")
        if file.read(1):  # The checksum is compared only at an entry's end.
            raise ValueError(f"{name:.80} is longer than its header says")
    return name if _position(member) is None else "", array


def _read_npy(file: IO[bytes], name: str) -> np.ndarray:
    """np.load would allocate whatever the header declares."""
    shape, fortran_order, dtype = _read_header(file)
    if dtype.hasobject:
        raise ParseError(f"{name} holds pickled objects, which could run code", _SAVE_HINT)
    if dtype == np.dtype("V2"):
        dtype = dtypes.bf16  # The format has no name for bfloat16, and np.save writes this.
    check_shape(name, shape)
    wanted = math.prod(shape) * dtype.itemsize
    data = read_up_to(file, wanted)
    if len(data) != wanted:
        raise ParseError(f"{name} is cut short: {len(data)} of {wanted} bytes", "save it again")
    array = np.frombuffer(data, dtype).reshape(shape, order="F" if fortran_order else "C")
    return host_array(array, name)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Version 2 has a wider length than 1. Version 3 differs from 2 only in records' names."""
    major, minor = npy.read_magic(file)
    if (major, minor) not in ((1, 0), (2, 0), (3, 0)):
        raise ValueError(f"it has the unknown format version {major}.{minor}")
    prefix = file.read(2 if major == 1 else 4)
    if (length := int.from_bytes(prefix, "little")) > _LONGEST_HEADER:
        raise ValueError(f"its header claims {length} bytes, and the limit is {_LONGEST_HEADER}")
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as that Python 2 wrote the file.
            return read(io.BytesIO(prefix + file.read(length)))
    except MemoryError:  # This is how Python's parser gives up.
        raise ValueError("its header is nested too deeply") from None


def write_arrays(path: str, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """An .npz file, or an .npy file of the only array if the name ends so."""
    entries: dict[str, Any] = {}
    for name, array in arrays:
        entries[entry_name(name, entries)] = array
    with writing(path), atomic_write(path) as file:
        if path.lower().endswith(".npy"):
            np.save(file, *entries.values())
        else:
            np.savez(file, **entries)
