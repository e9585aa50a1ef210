"""`jit`: traces and compiles a function once for each kind of call."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from edgewise.driver.arguments import Argument, all_from_numpy, key_of, read_arguments
from edgewise.driver.backends import Backend, find_backend
from edgewise.driver.compile_log import CompileLog, timing
from edgewise.driver.compiled import EXECUTABLES_PER_FUNCTION, STALE, Compiled, runner_for
from edgewise.driver.containers import Changed, handed_back, refuse_shared
from edgewise.driver.hidden import Executables
from edgewise.driver.live import Guarded, LiveCall
from edgewise.driver.numerics import checking
from edgewise.driver.runner import Runner
from edgewise.driver.signature import Call, Signature
from edgewise.frontend.capture.facts import ATOMS
from edgewise.frontend.capture.hooks import adapted
from edgewise.frontend.capture.kinds import Kind, kind_of
from edgewise.frontend.capture.watch import Memory
from edgewise.frontend.core import trees
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.trees import Static, Structure
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError, TraceError
from edgewise.runtime.devices import parse_device


class _Calls:
    """What is known of the calls that have one structure, and arguments of the same types."""

    def __init__(self) -> None:
        self.guarded: Guarded | None = None
        self.has_statics = False
        self.memory = Memory()


class Jitted(Compiled):
    """A function that `jit` returned."""

    __qualname__: str
    _original: Callable[..., Any]
    _again: Callable[..., Any]
    """`jit`, with the same options."""

    def __init__(
        self,
        signature: Signature,
        donate_argnames: str | Iterable[str] = (),
        backend: str | None = None,
        device: str | None = None,
        *,
        target: str | None = None,
        shardings: tuple[Any, Any] = (None, None),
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
        self._log = CompileLog(signature.name, warns=not signature.is_ours)
        self._executables = Executables(EXECUTABLES_PER_FUNCTION)

    def __set_name__(self, owner: type, name: str) -> None:
        self._signature.is_method = True

    def __reduce__(self) -> Any:
        """By name if it decorates a function in its module, as that function would be."""
        module, path = (
            sys.modules.get(self.__module__),
            getattr(self, "__qualname__", "").split("."),
        )
        if functools.reduce(lambda x, name: getattr(x, name, None), path, module) is self:
            return self.__qualname__
        return self._again, (self._original,)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """In another trace too, NumPy input becomes a traced copy that `fn` cannot write to."""
        leaves, structure = self._signature.flatten(args, kwargs)
        if np.ndarray in map(type, leaves):
            leaves = [
                MutableTracer(value(x), lent="an argument") if type(x) is np.ndarray else x
                for x in leaves
            ]
            result = self._signature.flat_function(structure, [])(*leaves)
            if type(result) is not Changed:
                return result
            return handed_back(trees.map_leaves(lambda x: x, result), structure, args, kwargs)
        return adapted(self._signature.fn)(*args, **kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves, structure = self._signature.flatten(args, kwargs)
        arguments, keys = read_arguments(leaves, lambda: self._signature.leaf_names(structure))
        calls: _Calls = self._entries((structure, keys), _Calls)
        guarded, found = calls.guarded, None
        if guarded is not None:
            found = guarded.guards.check(
                self._signature.statics(structure) if calls.has_statics else ()
            )
        if guarded is not None and found is not None:
            refuse_shared(guarded.entry.results, structure, (args, kwargs), found)
            result = guarded.entry([*arguments, *guarded.arguments(found)])
        else:
            result = self._trace_and_run(
                Call(self._signature, structure, leaves, arguments, (args, kwargs)), calls
            )
            self._keep_warm(args, kwargs, arguments, functools.partial(_shortcut, calls.guarded))
        return handed_back(result, structure, args, kwargs)

    def _trace_and_run(self, call: Call, calls: _Calls) -> Any:
        calls.guarded, signature, structure = None, self._signature, call.structure
        backend = find_backend(self._backend, self._target)
        is_placed = bool(self._device or trees.flatten(self._shardings)[0])
        as_numpy = all_from_numpy(call.arguments) and not (is_placed or signature.is_ours)
        with timing() as stages:
            live = LiveCall(call, calls.memory)

            def compile(function: Function, hidden: Sequence[Any]) -> Runner:
                runner = self._compile(function, hidden, backend, live.results, call)
                calls.memory.compiles += 1
                self._log.compiled(signature.describe(structure, call.arguments), stages)
                return runner

            # The instances of a class share executables, but each static number has its own.
            values = [
                Static(x) for x in trees.static_values(structure) if kind_of(x) is not Kind.INSTANCE
            ]
            key = *values, *map(key_of, call.arguments), is_placed and (structure, live.results)
            result = live.run(self._executables, key, compile, as_numpy)
        if live.obstacle:
            self._log.traces_again(live.obstacle.what, live.obstacle.location)
        else:
            objects = [] if signature.is_ours else signature.statics(structure)
            calls.has_statics = not ATOMS.issuperset(map(type, objects))
            calls.guarded = live.guarded(objects if calls.has_statics else [], backend.has_devices)
        return result

    def _compile(
        self,
        function: Function,
        hidden: Sequence[Any],
        backend: Backend,
        results: Structure,
        call: Call,
    ) -> Runner:
        structure, leaves = call.structure, call.arguments
        names = [param.name for param in function.params[: len(leaves)]]
        donated = [i for i, name in enumerate(names) if name.partition(".")[0] in self._donated]
        if not trees.flatten(self._shardings)[0]:
            return runner_for(function, [*leaves, *hidden], backend, self._device, donated)
        if not backend.has_devices or self._device:
            message = f"shardings cannot be used with {self._device or backend.name}"
            raise BackendError(message, "leave backend and device out: the mesh names the devices")
        from edgewise.driver import sharding

        asked = sharding.per_argument(self._shardings[0], self._signature, structure)
        wanted = sharding.per_leaf(self._shardings[1], results, "out_shardings")
        return sharding.MeshRunner(function, backend.target, leaves, donated, asked, wanted)


def _shortcut(guarded: Guarded | None, like: Sequence[Argument]) -> Callable[..., Any]:
    if guarded is None:
        return lambda arguments: STALE
    check, entry = guarded.guards.check, guarded.entry
    if guarded.hidden:
        return lambda arguments: (
            STALE if (found := check()) is None else entry([*arguments, *guarded.arguments(found)])
        )
    run = entry.shortcut(like)
    return lambda arguments: STALE if check() is None else run(arguments)


def signature_of(fn: Callable[..., Any], static_argnames: str | Iterable[str] = ()) -> Signature:
    """A jitted function keeps its static arguments wherever it is traced."""
    signature = Signature(fn, static_argnames)
    if isinstance(fn, Jitted):
        signature.static |= fn._signature.static
        signature.is_method = fn._signature.is_method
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

    Each call gives what `fn` would give, with the same effects, or raises an EdgewiseError. Results
    are NumPy's, unless an argument is an Array or a JAX array, or a device or a sharding is named.

    Arguments and results are arrays, nested in dicts, lists, tuples and namedtuples. Python ints
    and floats are traced, so a new value does not compile again. Bools, strings, enums, None,
    omitted defaults, a method's `self` and the arguments in `static_argnames` are static.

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

    options = {name: x for name, x in locals().items() if name != "fn"}

    def decorate(fn: Callable[..., Any]) -> Jitted:
        signature, shardings = Signature(fn, static_argnames), (in_shardings, out_shardings)
        signature.fn = checking(fn, check_numerics)
        jitted = Jitted(
            signature, donate_argnames, backend, device, target=target, shardings=shardings
        )
        jitted._original, jitted._again = fn, functools.partial(jit, **options)
        return jitted

    return decorate if fn is None else decorate(fn)
