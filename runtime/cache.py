"""A cache that forgets what was used least recently."""

import threading
from typing import Any

import cachetools


def bounded_cache(capacity: int) -> Any:
    """`cache(key, make)` gives the entry. `make` runs unlocked, so two threads may both call it."""
    cached = cachetools.cached(cachetools.LRUCache(capacity), lambda key, _: key, threading.Lock())
    return cached(lambda _, make: make())
