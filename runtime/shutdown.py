"""Parks daemon threads before Python shuts down.

Python ends such a thread where it next asks for the GIL. If that is inside jaxlib, the unwinding
of its C++ frames aborts the process. A thread that waits for ever never asks.
"""

import atexit
import contextlib
import ctypes
import signal
import sys
import threading
import time

from edgewise.runtime.forks import is_in_edgewise

_PATIENCE = 1.0
"""Seconds, for a thread that is in a call or a compile."""
_MOMENT = 0.02
"""For any other. It may be freeing an array, or may sleep for hours."""

_parked: set[int] = set()


class _Park(BaseException):
    """Raised in another thread, which never gets past making it."""

    def __init__(self) -> None:
        never = threading.Lock()
        never.acquire()
        _parked.add(threading.get_ident())
        never.acquire()


def _park_threads() -> None:
    start, asked = time.monotonic(), {threading.get_ident()}
    _parked.update(asked)
    while running := {t: frame for t, frame in sys._current_frames().items() if t not in _parked}:
        for thread in running.keys() - asked:
            asked.add(thread)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread), ctypes.py_object(_Park)
            )
        busy = [thread for thread, frame in running.items() if is_in_edgewise(frame)]
        if time.monotonic() - start > (_PATIENCE if busy else _MOMENT):
            return _leave_behind(busy) if busy else None
        time.sleep(0.001)


def _leave_behind(threads: list[int]) -> None:
    """For those that stay in XLA or LLVM. It needs glibc."""
    with contextlib.suppress(OSError, AttributeError):
        c = ctypes.CDLL("libc.so.6")
        # Once Python has finished, exit with its status, and destroy no static that is in use.
        c.on_exit(c._exit, None)
        # As a handler, `sleep` holds a thread for six seconds, the signal's number: now, and again
        # if it then aborts. Held for ever, it could keep a lock that the exit needs.
        c.signal(int(signal.SIGABRT), c.sleep)
        for thread in threads:
            if thread in sys._current_frames():
                signal.pthread_kill(thread, signal.SIGABRT)


class _Last:
    """`atexit` frees its callbacks after it has called all. Those may need the daemon threads."""

    _is_exiting = False

    def __call__(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        if self._is_exiting and "jaxlib" in sys.modules:
            _park_threads()


def park_threads_at_exit() -> None:
    atexit.register(_Last())
