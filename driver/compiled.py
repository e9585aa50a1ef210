"""What jitted functions and compiled programs share: an executable for each kind of call."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from edgewise.driver.arguments import Argument, any_sharded, key_of, shared_device
from edgewise.driver.backends import Backend, choose_device
from edgewise.driver.runner import Runner
from edgewise.frontend.core import trees
from edgewise.frontend.core.trees import Structure
from edgewise.ir.context import context
from edgewise.ir.core import Function
from edgewise.runtime.cache import bounded_cache

EXECUTABLES_PER_FUNCTION = 128


def runner_for(
    function: Function,
    arguments: Sequence[Argument],
    backend: Backend,
    device: str | None = None,
    donated: Collection[int] = (),
) -> Runner:
    """Compiles for the device that is asked for, or else for where the arguments are."""
    if backend.has_devices and not device and any_sharded(arguments):
        from edgewise.driver.sharding import MeshRunner

        return MeshRunner(function, backend.target, arguments, donated)
    chosen = choose_device(backend, device, shared_device(arguments))
    names = [param.name for param in function.params]
    built = backend.build(function, backend.target, chosen, donated)
    return Runner(built, chosen, names, function.result_types, donated)


class Entry(NamedTuple):
    runner: Runner
    results: Structure

    def __call__(self, arguments: Sequence[Argument]) -> Any:
        arrays = self.runner(arguments)
        return arrays[0] if self.results is None else trees.unflatten(self.results, arrays)

    def shortcut(self, like: Sequence[Argument]) -> Callable[[Sequence[Argument]], Any]:
        """The quickest way to call this on arguments with the same keys as `like`."""
        return (self.runner.shortcut(like) if self.results is None else None) or self.__call__


class Compiled(ABC):
    def __init__(self) -> None:
        self._entries = bounded_cache(EXECUTABLES_PER_FUNCTION)
        self._warm: dict[Any, Callable[[Sequence[Argument]], Any]] = {}

    @abstractmethod
    def _inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The call, as part of the trace that is going on."""

    @abstractmethod
    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Entry, list[Argument]]:
        """What runs the call, and its flat arguments."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if context.builder is not None:
            return self._inline(args, kwargs)
        keys = None if kwargs else tuple(map(key_of, args))
        run = self._warm.get(keys)
        if run is not None:
            return run(args)
        entry, leaves = self._prepare(args, kwargs)
        # A call with nothing but plain arrays and floats needs no flattening the next time.
        is_flat = len(leaves) == len(args) and all(map(operator.is_, leaves, args))
        if keys is not None and is_flat and int not in keys:
            if len(self._warm) >= EXECUTABLES_PER_FUNCTION:
                self._warm.clear()
            self._warm[keys] = entry.shortcut(leaves)
        return entry(leaves)
