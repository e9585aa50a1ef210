"""Compiles StableHLO with IREE for this CPU, and runs it. One executable serves all sizes."""

import atexit
import contextlib
import ctypes.util
import functools
import importlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError
from edgewise.ir.types import TensorType
from edgewise.runtime import plain
from edgewise.runtime.diagnostics import SizeLimit, blame
from edgewise.runtime.executable import Buffer

MAX_ELEMENTS = 2**31 - 1
"""In one array. IREE holds sizes, and the positions of a scatter, in 32 bits."""

TIME_LIMIT = 300
"""Seconds for a compile, unless EDGEWISE_IREE_TIMEOUT says otherwise."""
_LONGEST_WAIT = 2**21
"""`poll` takes no more seconds."""

REQUIRED_FLAGS = (
    # IREE would compute float64 in float32.
    "--iree-input-demote-f64-to-f32=false",
    # IREE's embedded format lacks float64's sin, tanh and others; a shared library finds libm.
    "--iree-llvmcpu-link-embedded=false",
    # Structured loops over arrays of named sizes crash the compiler, or give wrong values.
    "--iree-preprocessing-pass-pipeline=builtin.module(util.func(iree-top-level-scf-to-cfg))",
    # A constant that is hoisted out of a loop can be written in place at every iteration.
    "--iree-opt-const-expr-hoisting=false",
    # This fusion makes kernels with more arguments than IREE's runtime takes.
    "--iree-dispatch-creation-fuse-multi-use=false",
)
"""What a module of the `iree` target needs to be right, whoever compiles it."""

FLAGS = (
    *REQUIRED_FLAGS,
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    # The rest shorten the compile, which outlasts most runs.
    "--iree-llvmcpu-target-cpu=generic",
    "--iree-llvmcpu-debug-symbols=false",
    "--iree-llvmcpu-disable-distribution",
    "--iree-llvmcpu-disable-vector-peeling",
    "--iree-llvmcpu-enable-ukernels=none",
    "--iree-opt-const-eval=false",
    "--mlir-disable-threading",
)

_RUNTIME_ERRORS = (RuntimeError, ValueError, IndexError, MemoryError)
_loading = threading.Lock()


def require(part: str) -> Any:
    try:
        return importlib.import_module(f"iree.{part}")
    except ImportError as error:
        raise BackendError(
            f"the iree backend is not installed: {error}", 'in a clone: pip install ".[iree]"'
        ) from None


@functools.cache
def _linker_flags() -> tuple[str, ...]:
    """IREE's own linker serves on Linux, so none need be installed."""
    if sys.platform != "linux":
        return ()
    ctypes.CDLL(ctypes.util.find_library("m"), ctypes.RTLD_GLOBAL)
    linker = shlex.quote(require("compiler.tools.binaries").find_tool("iree-lld"))
    return (f"--iree-llvmcpu-system-linker-path={linker} -flavor gnu",)


@functools.cache
def _config() -> Any:
    atexit.register(_config.cache_clear)  # IREE's bindings report what is alive at exit as a leak.
    return require("runtime").Config("local-sync")


def _open_scratch_files() -> set[tuple[int, str]]:
    found = set()
    for link in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError):
            if re.search(r"/iree_dylib_\w{6}$", path := os.readlink(link)):
                found.add((int(link.name), path))
    return found


@contextlib.contextmanager
def _closing_scratch_files() -> Iterator[None]:
    """IREE's loader leaves an empty file open for each module, until no more can be opened."""
    with _loading:
        earlier = _open_scratch_files()
        try:
            yield
        finally:
            for descriptor, path in _open_scratch_files() - earlier:
                os.close(descriptor)
                Path(path).unlink(missing_ok=True)


class _OutOfTime(Exception):
    pass


def _time_limit() -> float:
    spelled = os.environ.get("EDGEWISE_IREE_TIMEOUT") or str(TIME_LIMIT)
    with contextlib.suppress(ValueError):
        if (seconds := float(spelled)) > 0:
            return seconds
    hint = "give a number of seconds above 0, or inf for no limit"
    raise BackendError(f"EDGEWISE_IREE_TIMEOUT is {spelled!r}", hint)


def _compile(module: str, deadline: float) -> bytes | str:
    """The binary, or else the compiler's report. IREE's own `compile_str` cannot be stopped."""
    tool = require("compiler.tools.binaries").find_tool("iree-compile")
    command = [tool, "-", "--iree-input-type=stablehlo", *FLAGS, *_linker_flags()]
    command += ["--mlir-print-op-on-diagnostic=false"]
    left = deadline - time.monotonic()
    # A compiler that is killed leaves its files.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            done = subprocess.run(
                command,
                input=module.encode(),
                capture_output=True,
                timeout=left if left < _LONGEST_WAIT else None,
                env={**os.environ, "TMPDIR": scratch},
            )
        except subprocess.TimeoutExpired:
            raise _OutOfTime from None
    if done.returncode == 0:
        return done.stdout
    report = done.stderr.decode(errors="replace")
    has_crashed = done.returncode < 0 or "crash backtrace" in report
    return f"error: its compiler crashed\n{report}" if has_crashed else report


def _load(module: str, deadline: float) -> Any:
    """The module's entry point, or else IREE's report of why there is none."""
    require("compiler.tools")
    runtime = require("runtime")
    if isinstance(binary := _compile(module, deadline), str):
        return binary
    try:
        loaded = runtime.VmModule.copy_buffer(_config().vm_instance, binary)
        with _closing_scratch_files():
            return runtime.load_vm_module(loaded, _config()).main
    except _RUNTIME_ERRORS as error:
        return str(error)


class IreeExecutable:
    """`function` has plain types, and `lower` gives a function's module."""

    def __init__(
        self, function: Function, lower: Callable[[Function], str], results: Sequence[TensorType]
    ) -> None:
        limit, module = _time_limit(), lower(function)
        deadline = time.monotonic() + limit
        try:
            self._main = _load(module, deadline)
        except _OutOfTime:
            raise BackendError(
                f"IREE did not compile {function.name} within {limit:g} seconds",
                'set EDGEWISE_IREE_TIMEOUT to more seconds, or use backend="xla"',
            ) from None
        if isinstance(report := self._main, str):
            try:
                raise blame(
                    "IREE", report, function, lambda f: isinstance(_load(lower(f), deadline), str)
                )
            except _OutOfTime:  # The search for the op shares the limit.
                raise blame("IREE", report, function) from None
        self._lock = threading.Lock()  # IREE's context takes one call at a time.
        self._function = function
        self._limit = SizeLimit("iree", function, MAX_ELEMENTS)
        self._dtypes = [type.dtype for type in results]

    def run(self, buffers: Sequence[Buffer]) -> list[Buffer]:
        arrays = plain.encode(buffers)
        self._limit.check(arrays)
        try:
            with self._lock:
                found = self._main(*arrays)
                results = found if isinstance(found, tuple) else [] if found is None else [found]
                return plain.decode([np.array(x.to_host()) for x in results], self._dtypes)
        except _RUNTIME_ERRORS as error:
            raise blame("IREE", str(error), self._function) from None
