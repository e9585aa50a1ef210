"""Writes files so that a crash, a kill or a full disk loses nothing that was there before.

A file is written as a draft in a hidden folder beside its place, and then renamed. The writer holds
a lock there, so the next one can tell which folders were left by a killed process.
"""

import os
import platform
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from edgewise.runtime.permissions import copy_permissions, require_writable

PathLike: TypeAlias = str | os.PathLike[str]

_PREFIX = f".edgewise-{zlib.crc32(os.fsencode(platform.node())):08x}-"
_DAY = 24 * 3600


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` when the block ends without an error.

    A symbolic link is followed. Raises OSError where `open` would, and where a replaced file's
    permissions cannot be kept.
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
            require_writable(path)
            target = os.path.realpath(path)
            remove_abandoned_drafts(os.path.dirname(target))
            files.append(draft := _new_draft(os.path.dirname(target), stack))
            drafts[draft] = target
        yield files
        for draft, target in drafts.items():
            draft.flush()
            copy_permissions(target, draft.name)
            os.fsync(draft.fileno())
        for draft, target in drafts.items():
            draft.close()
            os.replace(draft.name, target)


def _new_draft(beside: str, cleanup: ExitStack) -> IO[bytes]:
    """It has a folder of its own, since `tempfile` would make a file that ignores the umask."""
    from filelock import FileLock  # 20 ms, which only a writer should pay.

    folder = cleanup.enter_context(tempfile.TemporaryDirectory(".partial", _PREFIX, beside, True))
    # A umask that is meant for files, such as 177, would shut us out. A needless chmod could clear
    # the bit by which a shared folder hands on its group.
    with suppress(OSError):
        if ~(mode := os.stat(folder).st_mode) & 0o700:
            os.chmod(folder, mode | 0o700)
    with suppress(OSError, NotImplementedError):  # Some file systems have no locks.
        cleanup.enter_context(FileLock(os.path.join(folder, "lock")))
    return cleanup.enter_context(open(os.path.join(folder, "draft"), "xb"))


def remove_abandoned_drafts(beside: PathLike) -> None:
    """Removes what killed writers left. Another host's lock may not show, so it gets a day."""
    from filelock import FileLock

    for folder in Path(beside).glob(".edgewise-*.partial"):
        with suppress(OSError, NotImplementedError):  # It is locked, gone, or another user's.
            if time.time() - folder.lstat().st_mtime > _DAY:
                shutil.rmtree(folder)
            # A draft is made only after its lock is held.
            elif folder.name.startswith(_PREFIX) and (folder / "draft").exists():
                with FileLock(folder / "lock", timeout=0):
                    shutil.rmtree(folder)
