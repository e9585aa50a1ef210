"""What a kernel op becomes: code that serves every shape, and a plan that has this op's sizes.

The code is one function, `task(buffers, phase, number, worker)`. The dispatcher calls it for each
number of the first phase, in any order and on several threads, and then for those of the second.
"""

from __future__ import annotations

import hashlib
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from llvmlite import ir as llvm

from edgewise.lowering.native.builder import Code, Span
from edgewise.lowering.native.nest import TILE_BYTES, Nest, Reading, Tile

WORKERS, GRAIN, TASKS = 0, 1, 2
"""Places in a plan: the most threads, the tasks that one takes at once, and each phase's count."""
PHASES = 2
_SCRATCH, _TABLE, _NEST_COUNT, _NESTS = 4, 5, 6, 7

DISPATCH = "edgewise_dispatch"
TILES_FOR_A_THREAD = 2
"""Less work is done before another thread has woken."""


class Task:
    """The code of one task, while it is built."""

    def __init__(self, module: llvm.Module, name: str) -> None:
        self.code = Code(module, name, "buffers", "phase", "number", "worker")
        buffers, self.phase, self.number, self.worker = self.code.params
        self.buffers = Span(buffers)
        self._plan = Span(self.buffers[0])
        self.scratch = self.buffers[self._plan[_SCRATCH]]
        self.table = self._plan + self._plan[_TABLE]

    def tile(self, reading: Reading, details: int = 0) -> Tile:
        number, nests = self.number, self._plan + _NESTS
        later = self.code.first_where(1, self._plan[_NEST_COUNT], lambda i: nests[i * 2] > number)
        first_tile, place = nests[later * 2 - 2], nests[later * 2 - 1]
        return Tile(self.buffers, self._plan + place, number - first_tile, reading, details)


@dataclass(frozen=True)
class Kernel(ABC):
    """Its fields are all that its code depends on."""

    reading: Reading

    @abstractmethod
    def build(self, task: Task) -> None: ...

    @cached_property
    def name(self) -> str:
        digest = hashlib.sha256(repr(self).encode()).hexdigest()
        return f"edgewise_{type(self).__name__.lower()}_{digest[:16]}"

    def llvm_ir(self) -> str:
        """`name` is the handler that XLA calls, and `name_task` the task."""
        module = llvm.Module(self.name)
        task = Task(module, f"{self.name}_task")
        self.build(task)
        task.code.leave()
        add_handler(module, self.name, task)
        return str(module)


def add_handler(module: llvm.Module, name: str, task: Task) -> None:
    handler = Code(module, name, "frame", returns=True)
    address = handler.address_of(task.code.function)
    handler.leave(handler.invoke(DISPATCH, *handler.params, address, returns=True))


class Loadable(Protocol):
    @property
    def name(self) -> str: ...

    def llvm_ir(self) -> str: ...


class Launch(NamedTuple):
    kernel: Loadable
    plan: np.ndarray
    scratch_bytes: int


def cpu_count() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def workers_for(cost: int) -> int:
    """`cost` is in bytes read, or in as many as take that long."""
    return max(1, min(cpu_count(), cost // (TILES_FOR_A_THREAD * TILE_BYTES)))


def single_task(scratch_buffer: int) -> np.ndarray:
    """The plan of a kernel that has no nest, and runs on the calling thread."""
    return np.array([1, 1, 1, 0, scratch_buffer, 0], np.int64)


def launch(
    kernel: Kernel,
    nests: Sequence[Nest],
    cost: int,
    scratch_bytes: int = 0,
    tasks: tuple[int, int] | None = None,
    table: Sequence[int] = (),
) -> Launch:
    """By default there is one phase, with a task for each tile. The `table` is the family's own."""
    described = [list(nest.words()) for nest in nests]
    *first_tiles, tiles = itertools.accumulate((nest.tiles for nest in nests), initial=0)
    *places, end = itertools.accumulate(map(len, described), initial=_NESTS + 2 * len(nests))
    last_buffer = max(nests[-1].results) + bool(scratch_bytes)
    header = workers_for(cost), max(1, tiles * TILE_BYTES // cost), *(tasks or (tiles, 0))
    index = itertools.chain(*zip(first_tiles, places, strict=True))
    words = [*header, last_buffer, end, len(nests), *index, *itertools.chain(*described), *table]
    return Launch(kernel, np.array(words, np.int64), scratch_bytes)
