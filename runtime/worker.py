"""A process of its own, for MLIR's code that aborts on what it cannot do.

It reads pickled calls from its parent, and answers each with the result, with one of our errors, or
with the text of another. It ends when the parent closes the pipe.
"""

import atexit
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from edgewise.ir.errors import EdgewiseError

T = TypeVar("T")


class Limits(NamedTuple):
    """What one call may take. Only Linux enforces them."""

    cpu_seconds: int
    memory: int


class Failed(Exception):
    """The call has raised an error that is not ours, or ended the process. Its text says how."""

    status: int | None = None


class Worker:
    """The process starts at the first call, and again after it has died."""

    def __init__(self) -> None:
        self._forget()
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        """After a fork, the process still belongs to the parent."""
        self._process: Any = None
        self._lock = threading.Lock()

    def call(self, function: Callable[..., T], *args: Any, limits: Limits | None = None) -> T:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            self._log.seek(0)
            self._log.truncate()
            try:
                pickle.dump((function, args, limits and tuple(limits)), self._process.stdin)
                self._process.stdin.flush()
                answer, error = pickle.load(self._process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                status = self._process.wait()
                failure = Failed(f"{self._logged()}its process ended with status {status}")
                failure.status = status
                self.stop()
                raise failure from None
            except BaseException:
                self.stop()  # Otherwise the next call would read this one's answer.
                raise
            if error is not None:
                raise Failed(self._logged() + error) if isinstance(error, str) else error
            return answer

    def _start(self) -> None:
        self.stop()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the process)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={
                "TF_CPP_MIN_LOG_LEVEL": "1",
                **os.environ,
                "PYTHONPATH": os.pathsep.join(sys.path),
            },
        )

    def _logged(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(BrokenPipeError), process, self._log:
                process.kill()


@contextlib.contextmanager
def _limited(limits: Limits | None) -> Iterator[None]:
    """Both limits count from what the process has used so far."""
    with contextlib.ExitStack() as undo:
        if limits and sys.platform == "linux":
            import resource

            with open("/proc/self/statm") as file:
                mapped = int(file.read().split()[0]) * resource.getpagesize()
            for kind, amount in {
                resource.RLIMIT_CORE: 0,
                resource.RLIMIT_CPU: round(sum(os.times()[:2])) + limits.cpu_seconds,
                resource.RLIMIT_AS: mapped + limits.memory,
            }.items():
                soft, hard = resource.getrlimit(kind)
                undo.callback(resource.setrlimit, kind, (soft, hard))
                resource.setrlimit(kind, (amount if hard < 0 else min(amount, hard), hard))
        yield


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what an interrupt means.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests = os.fdopen(0, "rb")
    while requests.peek():
        pickle.dump(_answer(*pickle.load(requests)), answers)
        answers.flush()


def _answer(function: Callable[..., Any], args: tuple[Any, ...], limits: Any) -> tuple[Any, Any]:
    try:
        with _limited(limits and Limits(*limits)):
            return function(*args), None
    except EdgewiseError as error:
        return None, error
    except Exception as error:
        return None, str(error) or type(error).__name__


if __name__ == "__main__":
    _serve()
