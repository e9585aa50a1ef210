"""`jit`: traces and compiles a function once for each kind of call."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from edgewise.driver.arguments import Argument, read_arguments
from edgewise.driver.backends import find_backend
from edgewise.driver.compile_log import CompileLog, stage
from edgewise.driver.compiled import Compiled, Entry, runner_for
from edgewise.driver.numerics import checking
from edgewise.driver.runner import Runner
from edgewise.driver.signature import Signature
from edgewise.frontend.capture.interception import adapted
from edgewise.frontend.capture.tracing import Traced
from edgewise.frontend.core import trees
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.errors import BackendError, TraceError
from edgewise.runtime.devices import parse_device


class Jitted(Compiled):
    """A function that `jit` returned."""

    def __init__(
        self,
        signature: Signature,
        donate_argnames: str | Iterable[str] = (),
        backend: str | None = None,
        device: str | None = None,
        *,
        target: str | None = None,
        shardings: tuple[Any, Any] = (None, None),
        warns: bool = True,
    ) -> None:
        super().__init__()
        functools.update_wrapper(self, signature.fn, updated=())
        self._signature = signature
        self._donated = signature.checked_names(donate_argnames, "donate_argnames")
        if both := self._donated & signature.static:
            raise TraceError(f"{min(both)} is both static and donated", "only arrays are donated")
        if backend or target is not None:
            find_backend(backend, target)
        self._backend, self._target = backend, target
        self._device = None if device is None else str(parse_device(device))
        self._shardings = shardings
        self._log = CompileLog(signature.name, warns)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """In another trace too, NumPy input becomes a traced copy that `fn` cannot write to."""
        leaves, structure = self._signature.flatten(args, kwargs)
        if any(isinstance(x, np.ndarray) for x in leaves):
            leaves = [
                MutableTracer(value(x), lent="an argument") if isinstance(x, np.ndarray) else x
                for x in leaves
            ]
            args, kwargs = trees.unflatten(structure, leaves)
        return adapted(self._signature.fn)(*args, **kwargs)

    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Entry, list[Argument]]:
        leaves, structure = self._signature.flatten(args, kwargs)
        leaves, keys = read_arguments(leaves, lambda: self._signature.leaf_names(structure))

        def make() -> Entry:
            with self._log.compiling(self._signature.describe(structure, leaves)):
                with stage("tracing"):
                    traced = self._signature.trace(structure, leaves)
                return Entry(self._compile(traced, structure, leaves), traced.results)

        return self._entries((structure, keys), make), leaves

    def _compile(self, traced: Traced, structure: Structure, leaves: list[Argument]) -> Runner:
        function, backend = traced.function, find_backend(self._backend, self._target)
        names = [param.name for param in function.params]
        donated = [i for i, name in enumerate(names) if name.partition(".")[0] in self._donated]
        if not trees.flatten(self._shardings)[0]:
            return runner_for(function, leaves, backend, self._device, donated)
        if not backend.has_devices or self._device:
            message = f"shardings cannot be used with {self._device or backend.name}"
            raise BackendError(message, "leave backend and device out: the mesh names the devices")
        from edgewise.driver import sharding

        asked = sharding.per_argument(self._shardings[0], self._signature, structure)
        wanted = sharding.per_leaf(self._shardings[1], traced.results, "out_shardings")
        return sharding.MeshRunner(function, backend.target, leaves, donated, asked, wanted)


def signature_of(fn: Callable[..., Any], static_argnames: str | Iterable[str] = ()) -> Signature:
    """A jitted function keeps its static arguments wherever it is traced."""
    signature = Signature(fn, static_argnames)
    if isinstance(fn, Jitted):
        signature.static |= fn._signature.static
    return signature


def jit(
    fn: Callable[..., Any] | None = None,
    *,
    static_argnames: str | Iterable[str] = (),
    donate_argnames: str | Iterable[str] = (),
    backend: str | None = None,
    device: str | None = None,
    check_numerics: bool | str = False,
    in_shardings: Any = None,
    out_shardings: Any = None,
    target: str | None = None,
) -> Any:
    """Compiles `fn` for each combination of argument types that it is called with.

    Arguments and results are arrays, nested in dicts, lists, tuples and namedtuples. Python ints
    and floats are traced, so a new value does not compile again. Bools, strings, None, omitted
    defaults and the arguments in `static_argnames` are static. Arrays that `fn` closes over are
    copied when it is traced.

    Arrays in `donate_argnames` give their memory to the results, and are empty after a call that
    succeeds. `backend` and `device` default to EDGEWISE_BACKEND and EDGEWISE_DEVICE, or else to
    "xla" and a GPU if there is one; Arrays that are all on one device keep the call there.
    `target` defaults to EDGEWISE_TARGET, or else to the fastest one for the device.

    With `check_numerics`, the first op that reads or yields NaN or an infinity, other than a
    literal one, raises NumericsError. With "gradients", only gradient ops are checked.

    Sharded arguments give sharded results. `in_shardings` has a JAX NamedSharding, or None, for
    each argument that is not static, and `out_shardings` is nested as the result is. One sharding
    may stand for a whole container.
    """

    def decorate(fn: Callable[..., Any]) -> Jitted:
        signature, shardings = Signature(fn, static_argnames), (in_shardings, out_shardings)
        signature.fn = checking(fn, check_numerics)
        return Jitted(
            signature, donate_argnames, backend, device, target=target, shardings=shardings
        )

    return decorate if fn is None else decorate(fn)
