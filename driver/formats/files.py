"""What the readers and writers of every format share."""

import os
import zipfile
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from edgewise.frontend.core.observer import watching
from edgewise.ir.errors import EdgewiseError, TraceError


class FileError(EdgewiseError, OSError):
    """The system refused to read or write a file."""


class MissingFileError(FileError, FileNotFoundError):
    """So that `except FileNotFoundError` can start afresh when there is no checkpoint."""


FORMATS = {
    ".py": "Python source",
    ".ewir": "IR text",
    ".ewx": "an export",
    ".mlir": "StableHLO text",
    ".mlirbc": "MLIR's bytecode",
    ".safetensors": "a checkpoint",
    ".index.json": "the index of a sharded checkpoint",
    ".npy": "a NumPy array",
    ".npz": "NumPy arrays",
}


def check_suffix(path: str, what: str, *own: str) -> None:
    """A name that promises another format is a slip, and its file may be the user's only copy."""
    suffix = next(filter(path.lower().endswith, FORMATS), None)
    if suffix and suffix not in own:
        raise TraceError(
            f"{path} is named like {FORMATS[suffix]}, which {what} is not",
            f"end the name in {' or '.join(own)}",
        )


def path_text(path: object) -> str:
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in os.fsdecode(path):
        shown = repr(path) if isinstance(path, str) else f"a value of type {type(path).__name__}"
        raise TraceError(f"{shown:.80} is not a path", "give a string or a pathlib.Path first")
    return os.fsdecode(path)


@contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    with reading(path), open(path, "rb") as file:
        yield file


@contextmanager
def reading(path: str) -> Iterator[None]:
    """The system's errors in the block become ours, and name `path`."""
    watching.observer.did("reads a file", can_repeat=True)
    try:
        yield
    except OSError as error:
        hint = "check the path"
        with suppress(OSError):  # The folder may be gone too.
            hint += f"; the current folder is {os.getcwd()}"
        raise _refused(f"cannot read {path}", hint, error) from None


@contextmanager
def writing(path: str) -> Iterator[None]:
    """Errors in the block name `path`, and not the draft that takes its place."""
    watching.observer.did("writes a file", can_repeat=True)
    try:
        yield
    except OSError as error:
        hint = "name a file in a folder that exists and has room"
        if isinstance(error, PermissionError):
            hint = "choose another name, or change the permissions of the file or its folder"
        raise _refused(f"cannot write {path}", hint, error) from None


def _refused(action: str, hint: str, cause: OSError) -> FileError:
    kind = MissingFileError if isinstance(cause, FileNotFoundError) else FileError
    error = kind(f"{action}: {cause.strerror or cause}", hint)
    error.errno = cause.errno
    return error


def read_up_to(file: IO[bytes], count: int) -> bytearray:
    """`file.read(count)` allocates for `count`, and this only for the bytes that are there."""
    data = bytearray()
    while len(data) < count and (more := file.read(min(count - len(data), 2**24))):
        data += more
    return data


def check_claims(archive: zipfile.ZipFile, file: IO[bytes]) -> None:
    """Entries that overlap or overstate would cost more than the file holds. Raises ValueError."""
    size = file.seek(0, os.SEEK_END)
    if sum(entry.compress_size for entry in archive.infolist()) > size:
        raise ValueError(f"its entries claim more than its {size} bytes")


def entry_name(name: str, taken: Container[str]) -> str:
    """A name for an array that any archive can hold, and that replaces no other array."""
    name = name.encode(errors="backslashreplace").decode().replace("\0", "\\0")
    while name in taken or name == "__metadata__":  # safetensors keeps that one for itself.
        name += "_"
    return name
