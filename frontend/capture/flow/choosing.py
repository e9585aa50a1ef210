"""`min` and `max` with a key, as the loop that they are. It runs with hooks, like the user's."""

from collections.abc import Callable
from typing import Any


def best_by_key(fn: Any, items: Any, /, *, key: Callable[[Any], Any], **default: Any) -> Any:
    is_empty = True
    for item in items:
        rank = key(item)
        if is_empty or (rank > best_rank if fn is max else rank < best_rank):  # type: ignore[has-type]  # noqa: F821
            best, best_rank, is_empty = item, rank, False  # noqa: F841
    if is_empty:
        return fn([], **default)
    return best
