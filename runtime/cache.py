"""A cache that forgets what was used least recently, and makes an entry once for all threads."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import cachetools


class Cell:
    """Whoever makes the value holds the lock. Those who find one need not take it."""

    def __init__(self) -> None:
        self.value: Any = None
        self.lock = threading.RLock()


def bounded_cells(capacity: int) -> Any:
    """`cells(key)` gives the same cell to all threads."""
    cached = cachetools.cached(cachetools.LRUCache(capacity), lambda key: key, threading.Lock())
    return cached(lambda _: Cell())


def bounded_cache(capacity: int) -> Callable[[Hashable, Callable[[], Any]], Any]:
    """`cache(key, make)` gives the entry. Only threads that want the same key wait for `make`."""
    cells = bounded_cells(capacity)

    def cache(key: Hashable, make: Callable[[], Any]) -> Any:
        if (cell := cells(key)).value is None:
            with cell.lock:
                if cell.value is None:
                    cell.value = make()
        return cell.value

    return cache
