"""Keeps executables on disk, so that another process need not compile them again.

An entry is machine code, so the folder is used only if it is the user's own and closed to others.
Whatever goes wrong here, the only loss is the caching.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

from edgewise.ir.errors import BackendError
from edgewise.runtime.files import atomic_write, remove_abandoned_drafts

DEFAULT_LIMIT_MB = 1024

_log = logging.getLogger("edgewise")
_ENTRY = re.compile(r"[0-9a-f]{64}\.xla")
_CHECKSUM_BYTES = 32


@functools.cache
def processor() -> str:
    """The model and the features that code compiled here may rely on."""
    found_by_numpy = np.show_config("dicts").get("SIMD Extensions")
    described = [platform.machine(), platform.processor(), str(found_by_numpy)]
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as info:
        first_core = info.read().partition("\n\n")[0]
        described += re.findall(r"^(?:model name|flags|Features|CPU part)\s*:.*", first_core, re.M)
    return " ".join(described)


def key_for(module: bytes, *circumstances: str) -> str:
    context = repr([processor(), os.environ.get("XLA_FLAGS", ""), *circumstances])
    return hashlib.sha256(hashlib.sha256(module).digest() + context.encode()).hexdigest()


@dataclass(frozen=True)
class DiskCache:
    folder: Path
    limit: int
    enabled: bool = True

    @staticmethod
    def from_environment() -> DiskCache:
        megabytes = os.environ.get("EDGEWISE_CACHE_MB") or str(DEFAULT_LIMIT_MB)
        if not re.fullmatch(r"[0-9]{1,9}", megabytes):
            raise BackendError(f"EDGEWISE_CACHE_MB is {megabytes!r}", "give a whole number of MiB")
        folder = os.environ.get("EDGEWISE_CACHE_DIR") or platformdirs.user_cache_dir("edgewise")
        is_off = os.environ.get("EDGEWISE_CACHE", "").lower() in ("0", "off", "false", "no")
        return DiskCache(Path(folder, "executables"), int(megabytes) * 2**20, not is_off)

    def is_private(self) -> bool:
        status = self.folder.stat()
        return os.name == "nt" or (status.st_uid == os.geteuid() and not status.st_mode & 0o077)

    def load(self, key: str) -> bytes | None:
        path = self.folder / f"{key}.xla"
        try:
            stored = path.read_bytes() if self.enabled and self.is_private() else b""
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != _checksum(key, payload):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return payload

    def store(self, key: str, payload: bytes) -> None:
        if not self.enabled or len(payload) + _CHECKSUM_BYTES > self.limit:
            return
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            if not self.is_private():
                raise PermissionError(f"{self.folder} is open to other users")
            with atomic_write(self.folder / f"{key}.xla") as file:
                file.write(_checksum(key, payload) + payload)
            self.trim(self.limit)
        except OSError as error:
            _log.info("an executable was not cached: %s", error)

    def entries(self) -> list[tuple[float, int, str]]:
        """The time of last use, the size and the path of each."""
        found = []
        with contextlib.suppress(FileNotFoundError), os.scandir(self.folder) as files:
            for file in filter(lambda file: _ENTRY.fullmatch(file.name), files):
                with contextlib.suppress(FileNotFoundError):  # Another process may be trimming.
                    found.append((file.stat().st_mtime, file.stat().st_size, file.path))
        return found

    def trim(self, limit: int) -> None:
        """Removes the entries that were used longest ago, until the rest fit."""
        remove_abandoned_drafts(self.folder)
        entries = self.entries()
        excess = sum(size for _, size, _ in entries) - limit
        for _, size, path in sorted(entries):
            if excess > 0 or limit == 0:
                Path(path).unlink(missing_ok=True)
                excess -= size


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
