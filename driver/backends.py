"""The backends, and the way from a traced function to each one's executable."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from edgewise.driver.compile_log import stage
from edgewise.driver.pipeline import prepare
from edgewise.driver.portable_backends import build_iree, build_stablehlo
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError
from edgewise.passes.legalize.donation import add_spare_buffers
from edgewise.passes.legalize.thread_status import Failure
from edgewise.passes.targets.cpu.bfloat16_as_bits import take_bfloat16_as_bits
from edgewise.runtime import devices, memory
from edgewise.runtime.devices import CPU, Device
from edgewise.runtime.executable import Executable, Interpreted


class Built(NamedTuple):
    executable: Executable
    failures: Sequence[Failure] = ()
    """If there are any, the last result is the status."""
    aliases: Mapping[int, int] = {}
    """The result that takes over each donated argument's memory."""
    recycled: Sequence[int] = ()
    """Results that are written into spare buffers, which follow the arguments."""


class Backend(NamedTuple):
    name: str
    build: Callable[[Function, Device, Collection[int]], Built]
    takes_named_dims: bool
    """Whether one executable serves all sizes. Otherwise it is given a specialized function."""
    runs_on_gpu: bool = False


def _build_xla(
    function: Function, device: Device, donated: Collection[int], target: str | None = None
) -> Built:
    from edgewise.lowering.stablehlo.module import lower, to_bytecode
    from edgewise.runtime import xla

    params = function.param_types
    with stage("passes"):
        if device.kind == "cpu" and xla.WIDENS_BFLOAT16 and not donated:
            function = take_bfloat16_as_bits(function)
        function, failures, aliases = prepare(function, target or device.kind, donated)
    recycled = [
        position
        for position, type in enumerate(function.result_types)
        if device.kind == "cpu"
        and memory.SMALLEST_KEPT <= type.nbytes <= memory.results.limit
        and position not in aliases.values()
    ]
    function, spares = add_spare_buffers(function, recycled)
    with stage("lowering"):
        module = to_bytecode(lower(function, aliases | spares))
    with stage("XLA"):
        loaded = xla.compile_module(module, device, xla.survives_wide_vectors(function))
    executable = xla.XlaExecutable(loaded, device, params, function.result_types, aliases)
    return Built(executable, failures, aliases, recycled)


def _build_reference(function: Function, device: Device, donated: Collection[int]) -> Built:
    return Built(Interpreted(function))


BACKENDS = {
    backend.name: backend
    for backend in [
        Backend("xla", _build_xla, takes_named_dims=False, runs_on_gpu=True),
        Backend("reference", _build_reference, takes_named_dims=True),
        Backend("iree", lambda f, *_: Built(*build_iree(f)), takes_named_dims=True),
        Backend("stablehlo", lambda f, *_: Built(*build_stablehlo(f)), takes_named_dims=True),
    ]
}


def find_backend(name: str | None) -> Backend:
    name = name or os.environ.get("EDGEWISE_BACKEND") or "xla"
    if not isinstance(name, str) or name not in BACKENDS:
        raise BackendError(f"there is no backend {name!r}", f"use one of {', '.join(BACKENDS)}")
    return BACKENDS[name]


def choose_device(backend: Backend, requested: str | None, of_arguments: Device | None) -> Device:
    """The device asked for, or else the arguments', or else the default."""
    device = None if requested is None else devices.parse_device(requested)
    if backend.runs_on_gpu:
        device = device or of_arguments or devices.default_device()
        devices.handle(device)
        return device
    if device not in (None, CPU):
        raise BackendError(
            f"the {backend.name} backend cannot run on {device}", 'use backend="xla"'
        )
    return CPU
