"""Measures contenders in turn, in one run, and checks what each of them computed."""

import importlib.util
import os
import pkgutil
import random
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

import benchmarks
import edgewise as ew

LEVEL = 0.9
"""The aim against the `cpu` target, where a row has no other."""
NEAR_FLOOR = 1.25
"""A row that takes at most so many times what moving its bytes takes has met its aims."""
PATIENCE = 1.0
"""The seconds of samples after which a peer that is far behind gets no more turns."""

Check = Callable[[str, Any], None]
"""Given a contender's name and its first result, raises AssertionError if that is wrong."""


@dataclass
class Trial:
    """One piece of work. Each contender does it once when called, and returns its result."""

    label: str
    contenders: dict[str, Callable[[], Any]]
    """By name; "edgewise" must be among them."""
    check: Check
    targets: dict[str, float] = field(default_factory=dict)
    """How many times faster than each peer edgewise aims to be."""
    traffic: int = 0
    """The bytes that must be read or written at least once."""
    temporaries: Callable[[], dict[str, int]] = dict
    """Each compiled contender's peak of temporary bytes. Called after the timing."""
    calls: int = 1
    """Calls in each sample, for work too short to time alone."""
    most_samples: int = 1000
    """For work that takes many seconds."""
    is_cold: bool = False
    """Each contender is called once, and that call is its time, compiles included."""
    remark: Callable[[], str] = str
    """What the table has no column for. Called after the timing."""


def _if_installed(name: str) -> Any:
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


class Bench:
    """What a row needs to set its trials up."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.targets: dict[str, str | None] = {"edgewise": None}
        """Our contenders. On a CPU, the target without kernels runs beside the default."""
        if device.startswith("cpu"):
            self.targets["cpu"] = "cpu"
        self.rng = np.random.default_rng(0)
        kind, _, number = device.partition(":")
        ew.asarray(0, device=device)
        self._jax_device = jax.devices(kind)[int(number or 0)]
        self.torch = _if_installed("torch")
        if self.torch and kind == "gpu" and not self.torch.cuda.is_available():
            self.torch = None
        self.faiss = _if_installed("faiss") if kind == "cpu" else None
        self.numba = _if_installed("numba")

    def normal(self, *shape: int, dtype: Any = np.float32) -> np.ndarray:
        return self.rng.standard_normal(shape, np.float32).astype(dtype, copy=False)

    def ours(self, tree: Any) -> Any:
        return jax.tree.map(lambda x: ew.asarray(x, device=self.device), tree)

    def jax(self, tree: Any) -> Any:
        return jax.tree.map(lambda x: jax.device_put(x, self._jax_device, may_alias=False), tree)

    def tensor(self, x: np.ndarray) -> Any:
        if x.dtype.name == "bfloat16":
            return self.tensor(x.astype(np.float32)).bfloat16()
        return self.torch.from_numpy(x).to(self.device.replace("gpu", "cuda"), copy=True)


Row = Callable[[Bench], Iterator[Trial]]
ROWS: dict[str, Row] = {}


def row(name: str) -> Callable[[Row], Row]:
    """Registers a generator of trials."""
    return lambda fn: ROWS.setdefault(name, fn)


def load_rows() -> None:
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"benchmarks.{module.name}")


def wait(result: Any) -> Any:
    if hasattr(result, "block_until_ready"):
        result.block_until_ready()
    elif isinstance(result, tuple | list | dict):
        for item in result.values() if isinstance(result, dict) else result:
            wait(item)
    elif getattr(result, "is_cuda", False):
        importlib.import_module("torch").cuda.synchronize()
    return result


def to_numpy(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return [to_numpy(item) for item in result]
    if hasattr(result, "detach"):
        result = result.detach().cpu()
        return (result.float() if "bfloat16" in str(result.dtype) else result).numpy()
    return np.asarray(result)


def our_temporaries(jitted: Any) -> int:
    """The most that any executable of an `ew.jit` function needs."""
    return max(
        runner.built.executable.loaded.get_compiled_memory_stats().temp_size_in_bytes
        + sum(type.nbytes for type in runner.built.workspaces)
        for runner in jitted._executables.runners()
    )


def jax_temporaries(jitted: Any, *args: Any) -> int:
    return int(jitted.lower(*args).compile().memory_analysis().temp_size_in_bytes)


def _is_far_behind(times: list[float], ours: list[float], aim: float) -> bool:
    """Whether more samples would take long, and could not decide if the aim is met."""
    return sum(times) > PATIENCE and min(times) > 2 * max(aim, 1) * statistics.median(ours)


def measure(trial: Trial, samples: int, bandwidth: float | None) -> dict[str, Any]:
    first_call, times = {}, {name: [] for name in trial.contenders}  # type: ignore[var-annotated]
    for name, run in trial.contenders.items():
        start = time.perf_counter()
        result = wait(run())
        first_call[name] = time.perf_counter() - start
        trial.check(name, result)
        del result
        if trial.is_cold:
            times[name].append(first_call[name])
        else:
            wait(run())
    targets = {"cpu": LEVEL, **trial.targets}
    order, shuffle = list(trial.contenders.items()), random.Random(0).shuffle
    for _ in range(0 if trial.is_cold else min(samples, trial.most_samples)):
        shuffle(order)  # Each finds the caches as the one before has left them.
        for name, run in order:
            if not times[name] or times[name][-1] < 0.1:
                wait(run())  # Wakes its threads, which slept through the others' turns.
            start, used = time.perf_counter(), time.process_time()
            for _ in range(trial.calls):
                wait(run())
            times[name].append((time.perf_counter() - start) / trial.calls)
            cores = (time.process_time() - used) / (time.perf_counter() - start)
            if name in ("numpy", "torch", "faiss"):
                # Their worker threads spin on, OpenBLAS's the longest, and would slow the next.
                time.sleep(0.15 if name != "torch" and cores > 1.2 else 0.02)
        order = [
            (name, run)
            for name, run in order
            if not _is_far_behind(times[name], times["edgewise"], targets.get(name, 1))
        ]
    seconds = {name: statistics.median(values) for name, values in times.items()}
    ratios = {name: t / seconds["edgewise"] for name, t in seconds.items() if name != "edgewise"}
    floor = trial.traffic / bandwidth if bandwidth else 0
    missed = [name for name, aim in targets.items() if ratios.get(name, aim) < aim]
    if seconds["edgewise"] <= NEAR_FLOOR * floor:
        missed = [name for name in missed if name == "cpu"]
    return {
        "label": trial.label,
        "seconds": seconds,
        "samples": {name: len(values) for name, values in times.items()},
        "ratios": ratios,
        "targets": targets,
        "missed": missed,
        "first_call_seconds": first_call,
        "temporary_bytes": trial.temporaries(),
        "floor_seconds": floor,
        "remark": trial.remark(),
    }


def read_bandwidth() -> float:
    """Bytes a second that all cores together read from main memory."""
    cores = os.cpu_count() or 1
    parts = np.array_split(np.ones(2**26, np.int32), cores)
    with ThreadPoolExecutor(cores) as pool:
        times = []
        for _ in range(9):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            times.append(time.perf_counter() - start)
    return 2**28 / min(times)
