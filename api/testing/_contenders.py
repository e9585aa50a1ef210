"""What is compared with the reference: each backend, and on XLA each target and device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from edgewise._backends import BACKENDS, Backend, find_backend
from edgewise._program import CompiledProgram, Program
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError
from edgewise.ir.types import TensorType, bind_sizes, substitute
from edgewise.passes.schedule import TARGETS
from edgewise.runtime import devices
from edgewise.runtime.cache import BoundedCache
from edgewise.testing._compare import Arrays, Outcome, outcome

MOST_INTERPRETED = 50_000


class Contender:
    def __init__(self, backend: Backend, device: str = "cpu", target: str | None = None) -> None:
        self.backend, self.device, self.target = backend.name, device, target
        if target is not None:
            backend = backend._replace(build=functools.partial(backend.build, target=target))  # type: ignore[call-arg]
        self._backend = backend
        self._compiled: BoundedCache[Callable[..., Arrays]] = BoundedCache(64)

    def __str__(self) -> str:
        where = "" if self.device == "cpu" else f" on {self.device}"
        return self.backend + (f"/{self.target}" if self.target else "") + where

    def is_too_slow_for(self, function: Function, arrays: Arrays) -> bool:
        """The specification's interpreter would take seconds for each of many seeded inputs."""
        if self.backend != "stablehlo":
            return False
        given = [TensorType(x.shape, x.dtype) for x in arrays]
        sizes = bind_sizes([x.name for x in function.params], function.param_types, given)
        read = [x.type for op in function.walk() for x in op.operands]
        return sum(int(substitute(type, sizes).size) for type in read) > MOST_INTERPRETED

    def run(self, function: Function, arrays: Arrays) -> Outcome:
        """Takes the way that a user's call takes, so that the runtime is checked too."""

        def compile() -> CompiledProgram:
            arguments = dict.fromkeys(map(str, range(len(function.params))))
            results = (list, None, (None,) * len(function.results))
            program = Program(function, arguments, results)
            return CompiledProgram(program, self._backend, self.device)

        return outcome(self._compiled.get(function, compile), *arrays)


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
            found += [Contender(backend, "cpu", target) for target in TARGETS]
            if devices.Device("gpu") in devices.available():
                found += [Contender(backend, "gpu", target) for target in ("portable", "gpu")]
        elif name != "reference" or len(backends) == 1:
            found.append(Contender(backend))
    return found
