"""What is compared with the reference: each backend, and on XLA each target and device."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from edgewise.driver.backends import BACKENDS, Backend, Built, find_backend
from edgewise.driver.pipeline import Convention
from edgewise.driver.program import CompiledProgram, Program
from edgewise.driver.targets import TARGETS, compile_for
from edgewise.frontend.core import trees
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError
from edgewise.ir.printer import print_function
from edgewise.ir.types import substitute
from edgewise.runtime import devices
from edgewise.runtime.cache import bounded_cache
from edgewise.testing._compare import Arrays, Outcome, outcome

MOST_INTERPRETED = 50_000


class Contender:
    def __init__(self, backend: Backend, device: str = "cpu") -> None:
        self.backend, self.device = backend.name, device
        self.target = backend.target.name if backend.target else None
        self._backend = backend
        self._compiled = bounded_cache(64)

    def __str__(self) -> str:
        where = "" if self.device == "cpu" else f" on {self.device}"
        return self.backend + (f"/{self.target}" if self.target else "") + where

    def is_too_slow_for(self, function: Function, arrays: Arrays) -> bool:
        """The specification's interpreter would take seconds for each of many seeded inputs."""
        if self.backend != "stablehlo":
            return False
        sizes = function.sizes_in(arrays)
        read = [x.type for op in function.walk() for x in op.operands]
        return sum(int(substitute(type, sizes).size) for type in read) > MOST_INTERPRETED

    def run(self, function: Function, arrays: Arrays) -> Outcome:
        """Takes the way that a user's call takes, so that the runtime is checked too."""

        def compile() -> CompiledProgram:
            arguments = dict.fromkeys(map(str, range(len(function.params))))
            results = trees.sequence_of([None] * len(function.results))
            program = Program(function, arguments, results)
            return CompiledProgram(program, self._backend, self.device)

        return outcome(self._compiled(function, compile), *arrays)


def _for_targets(xla: Backend, device: str) -> list[Contender]:
    """Targets whose passes make the same of a function share its executable."""
    shared = bounded_cache(64)

    def digest(constant: np.ndarray) -> str:
        return hashlib.sha256(constant.tobytes()).hexdigest()

    def build(function: Function, target: Any, device: Any, donated: Any, offered: Any) -> Built:
        module = compile_for(function, target, Convention(offered=offered))
        key = (
            print_function(module.function, literal=digest),
            *module.failures,
            *module.lent.items(),
        )
        return shared(key, lambda: xla.build(function, target, device, donated, offered))

    return [
        Contender(xla._replace(build=build, target=target), device)
        for target in TARGETS.values()
        if target.backend == xla.name and device in target.devices
    ]


def reference() -> Contender:
    return Contender(find_backend("reference"))


def contenders(names: str | Iterable[str] | None) -> list[Contender]:
    """For these backends, or for all. The reference is what they are held to, so it is left out."""
    if names is None:
        names = BACKENDS
    elif isinstance(names, str) or not isinstance(names, Iterable):
        names = str(names).split(",")
    backends = {backend.name: backend for backend in (find_backend(name or "?") for name in names)}
    if not backends:
        raise BackendError("there is no backend to check", f"name some of {', '.join(BACKENDS)}")
    found = []
    for name, backend in backends.items():
        if name == "xla":
            found += _for_targets(backend, "cpu")
            if devices.Device("gpu") in devices.available():
                found += _for_targets(backend, "gpu")
        elif name != "reference" or len(backends) == 1:
            found.append(Contender(backend._replace(target=None)))
    return found
