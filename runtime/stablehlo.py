"""Runs a module in the interpreter of StableHLO's specification, in a process of its own."""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewise.ir.core import Function
from edgewise.ir.types import TensorType
from edgewise.runtime import plain
from edgewise.runtime.diagnostics import SizeLimit, blame
from edgewise.runtime.executable import Buffer

MAX_ELEMENTS = 2**22
"""The most that one op may read, write or multiply. The interpreter takes microseconds for each."""


class Worker:
    """The process. It starts at the first request, and again after it has died."""

    def __init__(self) -> None:
        self._process: Any = None
        self._lock = threading.Lock()

    def evaluate(self, module: bytes, arrays: list[np.ndarray]) -> list[np.ndarray] | str:
        """The results, or what went wrong."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            self._log.seek(0)
            self._log.truncate()
            try:
                pickle.dump((module, arrays), self._process.stdin)
                self._process.stdin.flush()
                answer = pickle.load(self._process.stdout)
                return f"{self._logged()}{answer}" if isinstance(answer, str) else answer
            except (EOFError, OSError, pickle.UnpicklingError):
                report = f"{self._logged()}its process ended with status {self._process.wait()}"
                self.stop()
                return report
            except BaseException:
                self.stop()  # Otherwise the next request would read this one's answer.
                raise

    def _start(self) -> None:
        self.stop()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the process)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "edgewise.runtime.stablehlo_worker"],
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

    def forget(self) -> None:
        """After a fork, the process still belongs to the parent."""
        self._process, self._lock = None, threading.Lock()


worker = Worker()
atexit.register(worker.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=worker.forget)


class InterpretedModule:
    """`module` is the lowering of `function`, which has plain types."""

    def __init__(self, module: bytes, function: Function, results: Sequence[TensorType]) -> None:
        self._module, self._function = module, function
        self._limit = SizeLimit("stablehlo", function, MAX_ELEMENTS, counts_products=True)
        self._dtypes = [type.dtype for type in results]

    def run(self, buffers: Sequence[Buffer]) -> list[Buffer]:
        arrays = plain.encode(buffers)
        self._limit.check(arrays)
        answer = worker.evaluate(self._module, arrays)
        if isinstance(answer, str):
            raise blame("StableHLO's interpreter", answer, self._function)
        return plain.decode(answer, self._dtypes)
