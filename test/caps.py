"""Caps on memory and time, for a process that has nothing else to do afterwards."""

import re
import resource
import signal
from pathlib import Path


class OutOfTime(BaseException):
    """No `except Exception` can swallow it."""


def cap_memory(more):
    """Lets the process allocate this many bytes beyond what it has. Only Linux can."""
    status = Path("/proc/self/status")
    if status.exists():
        used = 1024 * int(re.search(r"VmData:\s*(\d+)", status.read_text())[1])
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (used + more, hard))


def cap_time(seconds):
    """Raises OutOfTime after this much more CPU time, so a busy machine changes nothing."""

    def stop(*_):
        raise OutOfTime

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
