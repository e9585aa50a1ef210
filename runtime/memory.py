"""Keeps large blocks of CPU memory warm.

Touching fresh pages costs several times more than the arithmetic on them. So dead results become
the memory of later ones, and NumPy arguments are copied into memory that has been used before.
"""

import ctypes
import functools
import gc
import math
import mmap
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from edgewise.ir.errors import BackendError
from edgewise.runtime import cgroups

SMALLEST_KEPT = 2**20
ALIGNMENT = 64
"""XLA uses a NumPy array in place only if it starts at a multiple of this."""
SMALLEST_IN_HUGE_PAGES = 2**23
_MADV_COLLAPSE = 25


class Pool:
    """Idle blocks, up to a limit in bytes. The longest idle are freed first."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._idle: list[tuple[Hashable, int, Any]] = []
        self._returned: deque[tuple[Hashable, int, Any]] = deque()
        self._lock = threading.Lock()

    def take(self, key: Hashable) -> Any:
        """The block with this key that was used last, or None."""
        with self._lock:
            self._settle()
            for position in reversed(range(len(self._idle))):
                if self._idle[position][0] == key:
                    return self._idle.pop(position)[2]
        return None

    def give(self, key: Hashable, nbytes: int, block: Any) -> None:
        """Never waits: the garbage collector may call this while its thread is inside `take`."""
        if nbytes <= self.limit:
            self._returned.append((key, nbytes, block))
        self.trim()

    def empty(self) -> None:
        with self._lock:
            self._returned.clear()
            self._idle.clear()

    def trim(self) -> None:
        # C stores the answer, so that an interrupt cannot leave the lock held.
        acquired: list[bool] = []
        try:
            acquired.extend(map(self._lock.acquire, (False,)))
            if acquired[0]:
                self._settle()
        finally:
            if acquired == [True]:
                self._lock.release()

    def _settle(self) -> None:
        while self._returned:
            self._idle.append(self._returned.popleft())
        excess = self.held - self.limit
        while excess > 0:
            excess -= self._idle.pop(0)[1]

    @property
    def held(self) -> int:
        return sum(nbytes for _, nbytes, _ in self._idle)


results = Pool(256 * 2**20)
staging = Pool(256 * 2**20)
container = cgroups.Limits()


class Garbage:
    """IR is freed only by the cycle collector, which counts objects and not the bytes they hold."""

    def __init__(self, limit: int) -> None:
        self._limit, self._bytes = limit, 0
        self._counted: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def count(self, arrays: Iterable[Any]) -> None:
        """For those that a finished trace holds. Its predecessors' are freed now and then."""
        new = {id(x): x for x in arrays if x.nbytes >= 2**12 and id(x) not in self._counted}
        if new and self._bytes > self._limit:
            gc.collect()
            self._bytes = 0
        self._counted.update(new)
        self._bytes += sum(x.nbytes for x in new.values())


garbage = Garbage(256 * 2**20)


def set_memory_limits(*, result_pool: int | None = None, staging_pool: int | None = None) -> None:
    """Caps, in bytes, the idle memory kept for results and for copies of NumPy arguments.

    Both are 256 MiB at first. 0 frees a pool and turns it off; None leaves it as it is.
    """
    wanted = [
        (pool, n) for pool, n in ((results, result_pool), (staging, staging_pool)) if n is not None
    ]
    for _, limit in wanted:
        if not isinstance(limit, int | np.integer) or limit < 0:
            raise BackendError(f"{limit!r} is not a memory limit", "give a number of bytes, or 0")
    for pool, limit in wanted:
        pool.limit = int(limit)
        pool.trim()


def exhausted(details: object) -> BackendError:
    """The error for an allocation that failed. The pools make room for the next attempt."""
    results.empty()
    staging.empty()
    return BackendError(f"out of device memory: {details}", "use smaller arrays or batches")


def require_room(nbytes: int) -> None:
    """Raises unless the system would give this much. No page is touched, so asking is cheap."""
    try:
        mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY).close()
    except OSError:
        raise exhausted(f"the call needs {nbytes:,} more bytes") from None
    if not container.allow(nbytes):
        results.empty()
        staging.empty()
        if not container.allow(nbytes):
            raise exhausted(f"the call needs {nbytes:,} more bytes, over the container's limit")


class Lease:
    """Gives a result's buffer to the pool when the last array or view that holds this has died."""

    __slots__ = ("_buffer", "_key", "_nbytes", "_pool")

    def __init__(self, key: Hashable, nbytes: int, buffer: Any) -> None:
        self._key, self._nbytes, self._buffer, self._pool = key, nbytes, buffer, results

    def cancel(self) -> None:
        """For a buffer that was donated, or handed to a library that may keep it."""
        self._buffer = None

    def held_by(self, view: np.ndarray) -> np.ndarray:
        """The view again, now keeping this alive. jaxlib's own may live as long as the buffer."""
        base = SimpleNamespace(__array_interface__=view.__array_interface__, kept=(view, self))
        return np.asarray(base).view(view.dtype)

    def __del__(self) -> None:
        if self._buffer is not None:
            self._pool.give(self._key, self._nbytes, self._buffer)


def is_aligned(array: np.ndarray) -> bool:
    return array.flags.c_contiguous and array.ctypes.data % ALIGNMENT == 0


def aligned_block(nbytes: int) -> np.ndarray:
    raw = np.empty(nbytes + ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % ALIGNMENT :][:nbytes]


def at_address(address: int, nbytes: int, keeping: Any) -> np.ndarray:
    """Writable bytes that something else owns. They keep that alive."""
    layout = {"version": 3, "typestr": "|u1", "shape": (nbytes,), "data": (address, False)}
    return np.asarray(SimpleNamespace(__array_interface__=layout, kept=keeping))


def from_aligned_address(array: np.ndarray, skipped: int) -> np.ndarray:
    """The array's elements in a row, after `skipped` others that are not to be read.

    An aligned address is on the same page as the 63 bytes after it, so those others exist.
    """
    front = skipped * array.itemsize
    if array.flags.c_contiguous and array.ctypes.data % ALIGNMENT == front:
        return at_address(array.ctypes.data - front, front + array.nbytes, array).view(array.dtype)
    copy = aligned_block(front + array.nbytes).view(array.dtype)
    copy[skipped:].reshape(array.shape)[...] = array
    return copy


def staging_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[np.ndarray, np.ndarray]:
    """An aligned array to fill, and the block under it, to be given to `unstage` after use."""
    nbytes = math.prod(shape) * dtype.itemsize
    size = 1 << (nbytes - 1).bit_length()
    block = staging.take(size)
    if block is None:
        require_room(nbytes)
        block = aligned_block(size)
    return block[:nbytes].view(dtype).reshape(shape), block


def stage(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    copy, block = staging_array(array.shape, array.dtype)
    np.copyto(copy, array)
    return copy, block


def unstage(block: np.ndarray) -> None:
    staging.give(block.nbytes, block.nbytes, block)


def use_huge_pages(address: int, nbytes: int) -> None:
    """Asks Linux, from 6.1 on, to move a block to 2 MiB pages now. A refusal is harmless.

    In 4 KiB pages, finding the addresses is a quarter of a long read, and more of a scattered one.
    """
    if madvise := _madvise():
        skipped = -address % mmap.PAGESIZE
        madvise(address + skipped, (nbytes - skipped) & -mmap.PAGESIZE, _MADV_COLLAPSE)


@functools.cache
def _madvise() -> Callable[[int, int, int], int] | None:
    """None unless huge pages are set to be had by asking. The call itself ignores that setting."""
    try:
        setting = Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text()
    except OSError:
        return None
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return prototype(("madvise", ctypes.CDLL(None))) if "[madvise]" in setting else None
