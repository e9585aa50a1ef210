"""Writes files so that a crash, a kill or a full disk loses nothing that was there before.

A file is written as a hidden draft beside its place, and then renamed. The writer locks its draft,
so the next one in that folder can tell which drafts were left by a killed process.
"""

from __future__ import annotations

import os
import platform
import re
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, TypeAlias

if sys.platform != "win32":
    import fcntl

PathLike: TypeAlias = str | os.PathLike[str]

_DRAFT = re.compile(r"\.edgewise-(?P<host>[0-9a-f]{8})-[0-9a-f]{16}\.partial")
_HOST = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
_DAY = 24 * 3600


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` when the block ends without an error.

    A link is followed, and a replaced file's permissions are kept. Raises OSError.
    """
    with atomic_writes(path) as (file,):
        yield file


@contextmanager
def atomic_writes(*paths: PathLike) -> Iterator[list[IO[bytes]]]:
    """The same for files that belong together: none is replaced until all are on the disk."""
    with ExitStack() as stack:
        files: list[IO[bytes]] = []
        drafts: dict[IO[bytes], str] = {}
        for path in paths:
            if not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
                # A device or a pipe is not ours to replace, and `open` refuses a folder's name.
                files.append(stack.enter_context(open(path, "wb")))
                continue
            target = os.path.realpath(path)
            remove_abandoned_drafts(os.path.dirname(target))
            files.append(draft := _new_draft(os.path.dirname(target), stack))
            drafts[draft] = target
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft.name)
        yield files
        for draft in drafts:
            draft.flush()
            os.fsync(draft.fileno())
        for draft, target in drafts.items():
            if sys.platform == "win32":  # It renames no open file. Elsewhere the lock must last.
                draft.close()
            os.replace(draft.name, target)


def _new_draft(folder: str, cleanup: ExitStack) -> IO[bytes]:
    while True:
        path = os.path.join(folder, f".edgewise-{_HOST}-{secrets.token_hex(8)}.partial")
        cleanup.callback(_remove, path)
        draft = cleanup.enter_context(open(path, "xb"))  # noqa: SIM115
        if sys.platform != "win32":
            with suppress(OSError):  # Some file systems have no locks.
                fcntl.flock(draft, fcntl.LOCK_EX)
        if os.path.exists(path):  # Until it was locked, it looked abandoned.
            return draft


def remove_abandoned_drafts(folder: PathLike) -> None:
    """Removes what killed writers left. Another host's lock may not show, so it gets a day."""
    with suppress(OSError):
        for match in filter(None, map(_DRAFT.fullmatch, os.listdir(folder))):
            path = os.path.join(folder, match[0])
            with suppress(OSError):  # It is locked, gone, or another user's.
                if time.time() - os.lstat(path).st_mtime > _DAY:
                    os.unlink(path)
                elif match["host"] == _HOST:
                    _remove_unless_locked(path)


def _remove_unless_locked(path: str) -> None:
    if sys.platform != "win32":
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as draft:
            fcntl.flock(draft, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.unlink(path)


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
