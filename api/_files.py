"""Writes a file so that a kill or an error leaves the old one whole."""

from __future__ import annotations

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a new file beside `path`, which takes its place if the block ends without error."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{target.name[:64]}.{secrets.token_hex(4)}.tmp"
    try:
        draft.touch(exist_ok=False)
        mode = stat.S_IMODE((target if target.exists() else draft).stat().st_mode)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.chmod(mode)
        draft.replace(target)
    except OSError as error:
        if error.filename != str(draft):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_atomically(path: PathLike, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)
