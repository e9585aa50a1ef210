"""Large libraries load at their first use, where a Ctrl-C or another thread may get in the way."""

import importlib
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the block ends. Half an import of jax cannot be finished later."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])


def if_imported(name: str) -> Any:
    """The module, or None if nothing has imported it. Waits for a thread that is doing so."""
    return sys.modules.get(name) and importlib.import_module(name)
