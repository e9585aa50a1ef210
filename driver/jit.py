"""`jit`: traces and compiles a function once for each kind of call."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from edgewise.driver import stepping
from edgewise.driver.arguments import (
    Argument,
    all_from_numpy,
    any_sharded,
    key_of,
    shared_device,
    strides_of,
    type_of,
)
from edgewise.driver.backends import Backend, choose_device, find_backend
from edgewise.driver.compile_log import CompileLog, Reason, timing
from edgewise.driver.compiled import EXECUTABLES_PER_FUNCTION, STALE, Compiled, runner_for
from edgewise.driver.containers import handed_back, refuse_shared
from edgewise.driver.dynamic.axes import Option, read_option
from edgewise.driver.dynamic.calls import DynamicCalls, Ready
from edgewise.driver.dynamic.executables import MOST_BUCKETS, Owner
from edgewise.driver.hidden import Executables
from edgewise.driver.live import LiveCall
from edgewise.driver.methods import Methods
from edgewise.driver.numerics import checking
from edgewise.driver.precompile import calls_for, without_effects
from edgewise.driver.runner import Runner
from edgewise.driver.signature import Call, Signature
from edgewise.driver.traces import Found, Guarded, Trace
from edgewise.frontend.capture.hooks import adapted
from edgewise.frontend.capture.kinds import Kind, kind_of
from edgewise.frontend.capture.watch import Memory
from edgewise.frontend.core import trees
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.trees import Static, Structure
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.mutation.views import Passed
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError, TraceError
from edgewise.runtime.devices import parse_device


class _Calls:
    """What is known of the calls that have one structure, and arguments of the same types."""

    def __init__(self) -> None:
        self.guarded: Guarded | None = None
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
        dynamic: Option = False,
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
        self._shardings, self._is_sharded = shardings, bool(trees.flatten(shardings)[0])
        self._log = CompileLog(signature.name, warns=not signature.is_ours)
        self._methods = Methods()
        self._dynamic: DynamicCalls | None = None
        if (axes := read_option(dynamic, signature)) != {}:
            self._dynamic = DynamicCalls(axes, Owner(self._find, self._log, self._donated))
        self._executables = Executables(MOST_BUCKETS if self._dynamic else EXECUTABLES_PER_FUNCTION)

    def __set_name__(self, owner: type, name: str) -> None:
        self._signature.is_method = True

    def __reduce__(self) -> Any:
        """By name if it decorates a function in its module, as that function would be."""
        module, path = (
            sys.modules.get(self.__module__),
            getattr(self, "__qualname__", "").split("."),
        )
        is_named = functools.reduce(lambda x, name: getattr(x, name, None), path, module) is self
        # cloudpickle's workers have another __main__. Only the caller tells which pickler asks.
        pickler = getattr(sys._getframe().f_back, "f_globals", {}).get("__name__", "")
        if is_named and not (self.__module__ == "__main__" and "cloudpickle" in pickler):
            return self.__qualname__
        return self._again, (self._original,), self._signature.is_method or None

    def __setstate__(self, is_method: bool) -> None:
        self._signature.is_method = is_method

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else self._methods.bound(self, instance)

    def _inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """In another trace too, NumPy input is traced."""
        leaves, structure = self._signature.flatten(args, kwargs)
        if np.ndarray in map(type, leaves):
            leaves = [_passed(x) if type(x) is np.ndarray else x for x in leaves]
            result = self._signature.flat_function(structure, [])(*leaves)
            return handed_back(result, structure, args, kwargs)
        return adapted(self._signature.fn)(*args, **kwargs)

    def _stepped(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._signature.is_ours:
            return STALE
        is_placed = bool(self._device or self._is_sharded)
        return stepping.call_jitted(
            self._signature, self._original, args, kwargs, is_placed, self._device
        )

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = Call.of(self._signature, args, kwargs)
        if self._dynamic and (ready := self._dynamic.ready(call)):
            return _run(call, ready.guarded, ready.found)
        calls: _Calls = self._entries((call.structure, call.keys), _Calls)
        if (guarded := calls.guarded) and (found := call.check(guarded.guards)) is not None:
            return _run(call, guarded, found)
        calls.guarded = None
        with timing():
            live = LiveCall(call, calls.memory)
            if ready := self._traced_with_names(call, live):
                return _run(call, ready.guarded, ready.found)
            executable = self._compile_exact(call, live, calls)
        result = live.run(executable)
        self._keep(live, executable, calls)
        self._keep_warm(args, kwargs, call.arguments, functools.partial(_shortcut, calls.guarded))
        return handed_back(result, call.structure, args, kwargs)

    def precompile(self, /, *args: Any, **kwargs: Any) -> None:
        """Compiles for these arguments, whose arrays may be Specs, and runs nothing.

        For a dynamic axis the size given is the largest, and every bucket up to it is compiled.
        """
        backend = find_backend(self._backend, self._target)
        device = functools.partial(choose_device, backend, self._device, None)
        calls, specs = calls_for(self._signature, args, kwargs, device)
        for call in calls:
            if self._dynamic:
                self._dynamic.declare(call, specs)
            if (ready := self._precompile(call)) and self._dynamic:
                self._dynamic.precompile(call, specs, ready.buckets, self._precompile_other_path)
        self._log.warn_if_exact()

    def _precompile(self, call: Call) -> Ready | None:
        if self._dynamic and (ready := self._dynamic.ready(call)):
            return ready
        calls: _Calls = self._entries((call.structure, call.keys), _Calls)
        with timing():
            live = without_effects(LiveCall(call, calls.memory), self._signature.name)
            if not (ready := self._traced_with_names(call, live)):
                found = live.compile(lambda x: self._find(x, x.function, call, call.arguments))
                self._keep(live, found, calls)
        return ready

    def _precompile_other_path(self, call: Call) -> None:
        try:
            live = LiveCall(call)
        except Exception:  # The function refuses these sizes, and will do so when it is called.
            return
        if live.effects or live.failure is None:
            self._traced_with_names(call, without_effects(live, self._signature.name))

    def _traced_with_names(self, call: Call, live: LiveCall) -> Ready | None:
        """The `reference` backend runs the IR as it was traced."""
        if self._dynamic is None:
            return None
        if (backend := find_backend(self._backend, self._target)).name == "reference":
            return None
        if live.obstacle:
            self._log.stays_exact(Reason(f"it {live.obstacle.what}", live.obstacle.location))
        elif self._is_sharded or any_sharded(call.arguments):
            self._log.stays_exact(Reason("it is sharded"))
        else:
            device = choose_device(backend, self._device, shared_device(call.arguments))
            return self._dynamic.traced(call, live.trace, device.kind == "cpu")
        return None

    def _compile_exact(self, call: Call, live: LiveCall, calls: _Calls) -> Found:
        def count() -> None:
            calls.memory.compiles += 1
            self._log.count_unplanned()

        return live.compile(lambda x: self._find(x, x.function, call, call.arguments, count))

    def _keep(self, live: LiveCall, executable: Found, calls: _Calls) -> None:
        if live.obstacle:
            self._log.traces_again(live.obstacle.what, live.obstacle.location)
        else:
            calls.guarded = live.trace.guard(live.guards())(executable)

    def _find(
        self,
        trace: Trace,
        function: Function,
        call: Call,
        taken: Sequence[Argument],
        after_compile: Callable[[], None] = lambda: None,
    ) -> Found:
        """The executable for a call. `function` is the trace's, or takes padded arguments."""
        signature, structure = self._signature, call.structure
        backend = find_backend(self._backend, self._target)
        is_placed = bool(self._device or self._is_sharded)
        as_numpy = all_from_numpy(call.arguments) and not (is_placed or signature.is_ours)
        device, types = self._device, list(map(key_of, taken))
        if not (self._is_sharded or any_sharded(taken)):
            # On one device, NumPy's arrays and Arrays share executables.
            device = str(choose_device(backend, device, shared_device(call.arguments)))
            types = [(type_of(x), strides_of(x), np.isscalar(x)) for x in taken]

        def compile(function: Function, hidden: Sequence[Any]) -> Runner:
            runner = self._compile(
                function, [*taken, *hidden], backend, device, trace.results, call
            )
            self._log.compiled(signature.describe(structure, taken))
            after_compile()
            return runner

        # The instances of a class share executables, but each static number has its own.
        values = [
            Static(x) for x in trees.static_values(structure) if kind_of(x) is not Kind.INSTANCE
        ]
        key = *values, *types, device, is_placed and (structure, trace.results)
        found = trace.find(function, self._executables, key, compile, backend, as_numpy)
        return found if backend.has_devices else found._replace(device=None)

    def _compile(
        self,
        function: Function,
        arguments: Sequence[Any],
        backend: Backend,
        device: str | None,
        results: Structure,
        call: Call,
    ) -> Runner:
        structure, leaves = call.structure, call.arguments
        names = [param.name for param in function.params[: len(leaves)]]
        donated = [i for i, name in enumerate(names) if name.partition(".")[0] in self._donated]
        if not self._is_sharded:
            return runner_for(function, arguments, backend, device, donated)
        if not backend.has_devices or self._device:
            message = f"shardings cannot be used with {self._device or backend.name}"
            raise BackendError(message, "leave backend and device out: the mesh names the devices")
        from edgewise.driver import sharding

        asked = sharding.per_argument(self._shardings[0], self._signature, structure)
        wanted = sharding.per_leaf(self._shardings[1], results, "out_shardings")
        return sharding.MeshRunner(function, backend.target, leaves, donated, asked, wanted)


def _passed(array: np.ndarray) -> MutableTracer:
    x = MutableTracer(value(array), lent="an argument")
    x._view, x._is_scalar, x._contiguous = Passed(array), False, array.flags.c_contiguous
    return x


def _run(call: Call, guarded: Guarded, found: list[Any]) -> Any:
    refuse_shared(guarded.entry.results, call.structure, call.given, found)
    result = guarded.run(call.leaves, call.arguments, found)
    return handed_back(result, call.structure, *call.given)


def _shortcut(guarded: Guarded | None, like: Sequence[Argument]) -> Callable[..., Any]:
    if guarded is None:
        return lambda arguments: STALE
    check, entry = guarded.guards.check, guarded.entry
    if guarded.hidden or entry.writes:
        return lambda xs: STALE if (found := check()) is None else guarded.run(xs, xs, found)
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
    dynamic: Option = False,
) -> Any:
    """Compiles `fn` for each combination of argument types that it is called with.

    Each call gives what `fn` would give, with the same effects, or raises an EdgewiseError. Results
    are NumPy's, unless an argument is an Array or a JAX array, or a device or a sharding is named.

    Arguments and results are arrays, nested in dicts, lists, tuples and dataclasses. Python ints
    and floats are traced, so a new value does not compile again. Bools, strings, enums, None,
    omitted defaults, a method's `self` and the arguments in `static_argnames` are static. What
    `fn` writes into an argument is in the caller's array once the call has succeeded.

    Arrays in `donate_argnames` give their memory to the results, and are empty after a call that
    succeeds. `backend` and `device` default to EDGEWISE_BACKEND and EDGEWISE_DEVICE, or else to
    "xla" and a GPU if there is one; Arrays that are all on one device keep the call there.
    `target` defaults to EDGEWISE_TARGET, or else to the fastest one for the device.

    `dynamic={"x": (0, 1)}` names axes whose sizes change from call to call, and `dynamic=True`
    finds them out. They are padded to a few sizes, so there are few compiles. No result changes.

    With `check_numerics`, the first op that reads or yields NaN or an infinity, other than a
    literal one, raises NumericsError. With "gradients", only gradient ops are checked.

    Sharded arguments give sharded results. `in_shardings` has a JAX NamedSharding, or None, for
    each argument that is not static, and `out_shardings` is nested as the result is. One sharding
    may stand for a whole container.
    """

    options = {name: x for name, x in locals().items() if name != "fn"}

    def decorate(fn: Callable[..., Any]) -> Jitted:
        signature, shardings = signature_of(fn, static_argnames), (in_shardings, out_shardings)
        signature.fn, signature.may_write = checking(fn, check_numerics), True
        jitted = Jitted(
            signature,
            donate_argnames,
            backend,
            device,
            target=target,
            shardings=shardings,
            dynamic=dynamic,
        )
        jitted._original, jitted._again = fn, functools.partial(jit, **options)
        return jitted

    return decorate if fn is None else decorate(fn)
