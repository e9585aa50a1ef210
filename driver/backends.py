"""The backends, and the way from a traced function to each one's executable."""

import dataclasses
import functools
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.driver.compile_log import stage
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import INTERPRETER, IREE, Target, compile_for, fastest, find_target
from edgewise.ir.core import Function, Value
from edgewise.ir.errors import BackendError
from edgewise.ir.strides import Strides
from edgewise.ir.types import TensorType
from edgewise.passes.legalize.thread_status import STATUS, Failure
from edgewise.runtime import devices, memory
from edgewise.runtime.devices import CPU, Device
from edgewise.runtime.executable import Executable, Interpreted
from edgewise.runtime.iree import IreeExecutable


class Built(NamedTuple):
    executable: Executable
    failures: Sequence[Failure] = ()
    aliases: Mapping[int, int] = {}
    lent: Collection[int] = ()
    recycled: Sequence[int] = ()
    """The results that are written into spare buffers. `Module` tells of the other fields."""
    workspaces: Sequence[TensorType] = ()


class Backend(NamedTuple):
    name: str
    build: Callable[
        [Function, Target | None, Device, Collection[int], Mapping[int, Strides]], Built
    ]
    """It is given the donated arguments, and the strides of those that are NumPy's."""
    takes_named_dims: bool
    """Whether one executable serves all sizes. Otherwise it is given a specialized function."""
    has_devices: bool = False
    """Whether it runs on GPUs and meshes too."""
    target: Target | None = None
    """The one that the user asked for."""


def _build_xla(
    function: Function,
    target: Target | None,
    device: Device,
    donated: Collection[int],
    offered: Mapping[int, Strides],
) -> Built:
    from edgewise.runtime import xla

    def recycles(type: TensorType) -> bool:
        return device.kind == "cpu" and memory.SMALLEST_KEPT <= type.nbytes <= memory.results.limit

    as_bits = device.kind == "cpu" and xla.WIDENS_BFLOAT16
    convention = Convention(donated, device.kind, as_bits, recycles=recycles, offered=offered)
    module = compile_for(function, target or fastest("xla", device.kind), convention)
    bytecode, results = module.bytecode(), module.function.result_types
    with stage("XLA"):
        loaded = xla.compile_module(bytecode, device, xla.survives_wide_vectors(module.function))
    params = function.param_types
    executable = xla.XlaExecutable(loaded, device, params, results, module.aliases, module.lent)
    if retyped := {r: params[p] for p, r in module.aliases.items() if results[r] != params[p]}:
        executable.retype_results([*retyped], _identity(tuple(retyped.values()), device))
    recycled = [r for r in module.spares.values() if r < len(function.results)]
    return Built(
        executable, module.failures, module.aliases, module.lent, recycled, module.workspaces
    )


@functools.lru_cache(maxsize=256)
def _identity(types: tuple[TensorType, ...], device: Device) -> Executable:
    """Gives back its arguments' own memory."""
    params = tuple(Value(type, None) for type in types)
    function = Function("identity", params, (), params)
    return _build_xla(function, None, device, range(len(types)), {}).executable


def _build_iree(function: Function, target: Target | None, *_: Any) -> Built:
    module = compile_for(function, target or IREE, Convention(plain_types=True))

    def text_of(part: Function) -> str:
        return dataclasses.replace(module, function=part).text()

    results = function.result_types + [STATUS] * bool(module.failures)
    return Built(IreeExecutable(module.function, text_of, results), module.failures)


def _build_stablehlo(function: Function, target: Target | None, *_: Any) -> Built:
    from edgewise.runtime.stablehlo import InterpretedModule

    module = compile_for(function, target or INTERPRETER, Convention(plain_types=True))
    results = function.result_types + [STATUS] * bool(module.failures)
    return Built(InterpretedModule(module.bytecode(), module.function, results), module.failures)


BACKENDS = {
    backend.name: backend
    for backend in [
        Backend("xla", _build_xla, takes_named_dims=False, has_devices=True),
        Backend(
            "reference", lambda function, *_: Built(Interpreted(function)), takes_named_dims=True
        ),
        Backend("iree", _build_iree, takes_named_dims=True),
        Backend("stablehlo", _build_stablehlo, takes_named_dims=True),
    ]
}


def find_backend(name: str | None, target: str | None = None) -> Backend:
    """A target brings its backend along. What the caller names counts before the environment."""
    asked = target if target is not None else os.environ.get("EDGEWISE_TARGET") or None
    chosen = None if asked is None else find_target(asked)
    if chosen and target is None and name and name != chosen.backend:
        chosen = None
    name = name or (target is None and os.environ.get("EDGEWISE_BACKEND")) or None
    name = name or (chosen.backend if chosen else "xla")
    if not isinstance(name, str) or name not in BACKENDS:
        raise BackendError(f"there is no backend {name!r}", f"use one of {', '.join(BACKENDS)}")
    if chosen and chosen.backend != name:
        message = f"the {name} backend cannot run the target {chosen.name}"
        raise BackendError(message, f'use backend="{chosen.backend}", or name no target')
    return BACKENDS[name]._replace(target=chosen)


def check_runs_on(target: Target | None, kind: str) -> None:
    if target is not None and kind not in target.devices:
        message = f"the target {target.name} cannot run on a {kind.upper()}"
        raise BackendError(message, 'use device="cpu", or name no target')


def choose_device(backend: Backend, requested: str | None, of_arguments: Device | None) -> Device:
    """The device asked for, or else the arguments', or else the default."""
    device = None if requested is None else devices.parse_device(requested)
    if backend.has_devices:
        device = device or of_arguments or devices.default_device()
        check_runs_on(backend.target, device.kind)
        devices.handle(device)
        return device
    if device not in (None, CPU):
        raise BackendError(
            f"the {backend.name} backend cannot run on {device}", 'use backend="xla"'
        )
    return CPU
