"""How much more memory Linux's control groups let this process touch.

A container's limit refuses no allocation. The process is killed when it touches the pages.
"""

import contextlib
import math
import re
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_FRESH_FOR = 0.1
"""Seconds."""
_UNLIMITED = 2**62
"""Version 1 spells no limit as a number above this."""


class _Version(NamedTuple):
    limit: str
    usage: str
    reclaimable: tuple[str, ...]
    """In memory.stat. Files in a tmpfs are not among them."""
    swap_limit: str
    swap_usage: str
    swap_counts_memory: bool


_VERSIONS = {
    "cgroup2": _Version(
        "memory.max",
        "memory.current",
        ("active_file", "inactive_file", "slab_reclaimable"),
        "memory.swap.max",
        "memory.swap.current",
        swap_counts_memory=False,
    ),
    "cgroup": _Version(
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
        "memory.memsw.limit_in_bytes",
        "memory.memsw.usage_in_bytes",
        swap_counts_memory=True,
    ),
}


class Limits:
    """Those of this process's group and of the groups above it."""

    def __init__(self, proc: Path = Path("/proc")) -> None:
        self._proc = proc
        self._groups: list[tuple[Path, _Version]] | None = None
        self._allowance, self._stale_at = 0.0, 0.0

    def allow(self, nbytes: int) -> bool:
        """The files are read again after a while, or when half of the room has been asked for."""
        self._allowance -= nbytes
        if self._allowance >= 0 and time.monotonic() < self._stale_at:
            return True
        left = self.room() - nbytes
        self._allowance, self._stale_at = left / 2, time.monotonic() + _FRESH_FOR
        return left >= 0

    def room(self) -> float:
        """In bytes. What cannot be read sets no limit."""
        if self._groups is None:
            try:
                self._groups = list(self._find_groups())
            except (OSError, ValueError):
                self._groups = []
        least = math.inf
        for folder, version in self._groups:
            with contextlib.suppress(OSError, ValueError):
                least = min(least, self._room_in(folder, version))
        return least

    def _room_in(self, folder: Path, version: _Version) -> float:
        unused = _unused(folder / version.limit, folder / version.usage)
        if unused == math.inf:
            return unused
        counts = _counts(folder / "memory.stat")
        swap: float = 1024 * _counts(self._proc / "meminfo").get("SwapFree", 0)
        if swap:
            with contextlib.suppress(OSError):  # Swap may not be accounted for.
                allowed = _unused(folder / version.swap_limit, folder / version.swap_usage)
                swap = min(swap, allowed - unused if version.swap_counts_memory else allowed)
        return unused + swap + sum(counts.get(name, 0) for name in version.reclaimable)

    def _find_groups(self) -> Iterator[tuple[Path, _Version]]:
        paths = {}
        for line in _text(self._proc / "self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
        for line in _text(self._proc / "self/mountinfo").splitlines():
            mount, _, system = line.partition(" - ")
            kind, *_, options = system.split(" ")
            if kind not in paths or (kind == "cgroup" and "memory" not in options.split(",")):
                continue
            root, place = map(_unescaped, mount.split(" ")[3:5])
            if paths[kind].is_relative_to(root) and ".." not in paths[kind].parts:
                own = paths[kind].relative_to(root)
                yield from ((Path(place, x), _VERSIONS[kind]) for x in (own, *own.parents))


def _text(path: Path) -> str:
    return path.read_text("utf-8", "surrogateescape")


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _unused(limit: Path, usage: Path) -> float:
    most = _text(limit).strip()
    return math.inf if most == "max" or int(most) > _UNLIMITED else int(most) - int(_text(usage))


def _counts(path: Path) -> dict[str, int]:
    return {name: int(n) for name, n in re.findall(r"^(\w+):? +(\d+)", _text(path), re.MULTILINE)}
