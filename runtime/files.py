"""Writes files so that a crash, a kill or a full disk loses nothing that was there before."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` when the block ends without an error.

    A link is followed, and a replaced file's permissions are kept. Raises OSError.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:  # A device or a pipe is not ours to replace.
            yield stream
        return
    target = os.path.realpath(path)
    partial = os.path.join(os.path.dirname(target), f".{secrets.token_hex(8)}.partial")
    try:
        with open(partial, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        with suppress(OSError):
            os.unlink(partial)
