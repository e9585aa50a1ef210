"""What jitted functions and compiled programs share: an executable for each kind of call."""

import functools
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from edgewise.driver.arguments import Argument, any_sharded, shared_device, strides_of, trace_key_of
from edgewise.driver.backends import Backend, choose_device
from edgewise.driver.cutting import cut
from edgewise.driver.donation import with_donation
from edgewise.driver.printout import Printout
from edgewise.driver.runner import Run, Runner
from edgewise.driver.successors import successors
from edgewise.driver.write_back import Write, write_back
from edgewise.frontend.core import trees
from edgewise.frontend.core.trees import Structure
from edgewise.ir.context import context
from edgewise.ir.core import Function
from edgewise.passes.transforms.transcript.lines import Transcript
from edgewise.runtime import forks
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
    offered = {i: s for i, x in enumerate(arguments) if i not in donated and (s := strides_of(x))}
    built = backend.build(function, backend.target, chosen, donated, offered)
    heirs = successors(function, donated) if built.aliases else {}
    return Runner(built, chosen, names, function.result_types, donated, heirs)


def printout_for(
    transcript: Transcript, whole: Callable[[], Function], backend: Backend, runner: Runner
) -> Printout | None:
    """None if the runner needs none. `whole` gives its function, with the prints still in."""
    if not (transcript.passages or transcript.has_long_messages):
        return None
    device = runner.device and str(runner.device)
    compile = functools.partial(runner_for, backend=backend, device=device)
    return Printout(transcript, whole, compile, runner.donated)


class Entry(NamedTuple):
    runner: Run
    results: Structure
    as_numpy: bool
    printout: Printout | None = None
    finishers: Sequence[tuple[int, Callable[[Any], Any]]] = ()
    """For the results that the function has as something else than NumPy's array or scalar."""
    sharing: Sequence[tuple[int, Callable[[Sequence[Any]], Any]]] = ()
    """For those that share memory with what the function has stored or written in its arguments."""
    writes: Sequence[Write] = ()
    padded: Sequence[int] = ()
    """The results whose size depends on the data. The sizes of their axes are the last results."""

    def run(self, arguments: Sequence[Argument], leaves: Sequence[Any] = ()) -> list[Any]:
        """`leaves` are the caller's own arguments. Only `writes` need them."""
        printout = self.printout
        arrays = printout.run(self.runner, arguments) if printout else self.runner(arguments)
        for x in (arrays[position] for position in reversed(self.padded)):
            shape = [int(arrays.pop()._on_host()) for _ in x.shape]
            cut(x, tuple(reversed(shape)), self.as_numpy)
        if self.as_numpy:
            results = [x._into_numpy() for x in arrays]
            for position, finish in self.finishers:
                results[position] = finish(results[position])
        elif self.writes:
            results = list(arrays)
        else:
            return arrays
        if self.writes:
            write_back(self.writes, leaves, results)
        for position, pick in self.sharing:
            results[position] = pick(results)
        return results

    def nested(self, arrays: list[Any]) -> Any:
        return arrays[0] if self.results is None else trees.unflatten(self.results, arrays)

    def __call__(self, arguments: Sequence[Argument]) -> Any:
        return self.nested(self.run(arguments))

    def shortcut(self, like: Sequence[Argument]) -> Callable[[Sequence[Argument]], Any]:
        """The quickest way to call this on arguments with the same keys as `like`."""
        is_bare = self.results is None and not (self.printout or self.as_numpy or self.padded)
        bare = self.runner.shortcut(like) if is_bare and isinstance(self.runner, Runner) else None
        return bare or self.__call__


STALE: Any = object()
"""What a warm call gives if it turns out not to apply."""


class Compiled(ABC):
    _donated: Collection[str] = ()
    """The names of the donated arguments."""

    def __init__(self) -> None:
        self._entries = bounded_cache(EXECUTABLES_PER_FUNCTION)
        self._warm: dict[Any, Callable[[Sequence[Argument]], Any]] = {}

    @abstractmethod
    def _inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The call, as part of the trace that is going on."""

    @abstractmethod
    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The call, by itself."""

    def _stepped(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The call under `disable_jit`, if there is a function of the user's for Python to run."""
        return STALE

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if context.builder is not None:
            return self._inline(args, kwargs)
        if context.is_jit_disabled and (result := self._stepped(args, kwargs)) is not STALE:
            return result
        if forks.lost_locks:
            raise forks.refusal()
        run = None if kwargs else self._warm.get(tuple(map(trace_key_of, args)))
        if self._donated:
            return with_donation(sys._getframe().f_back, self._warm_or_cold, run, args, kwargs)
        if run is None or (result := run(args)) is STALE:  # Written out: a call takes time too.
            return self._call(args, kwargs)
        return result

    def _warm_or_cold(self, run: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = STALE if run is None else run(args)
        return self._call(args, kwargs) if result is STALE else result

    def _keep_warm(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        arguments: Sequence[Argument],
        shortcut: Callable[[Sequence[Argument]], Callable[[Sequence[Argument]], Any]],
    ) -> None:
        """A call with nothing but plain arrays and floats needs no flattening the next time."""
        is_flat = len(arguments) == len(args) and all(map(operator.is_, arguments, args))
        if is_flat and not kwargs and int not in (keys := tuple(map(trace_key_of, args))):
            if len(self._warm) >= EXECUTABLES_PER_FUNCTION:
                self._warm.clear()
            self._warm[keys] = shortcut(arguments)
