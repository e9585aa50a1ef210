"""A function as text, at each stage of the compiler."""

from typing import Any

from edgewise.driver.arguments import is_offered
from edgewise.driver.backends import choose_device, find_backend
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import CANONICAL, GPU, NATIVE, PORTABLE, Target, compile_for
from edgewise.ir import ops
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError, ShapeError
from edgewise.ir.printer import print_function
from edgewise.ir.strides import Strided
from edgewise.passes.transforms.specialize import names_of
from edgewise.runtime import devices
from edgewise.runtime.devices import Device
from edgewise.runtime.gpu_compiler import CARDS, Listing, compile_listing

STAGES = ("traced", "canonical", "scheduled", "stablehlo", "hlo", "ptx")
KERNEL_STAGES = ("llvm", "asm")


def canonical(function: Function) -> Function:
    """As every target's schedules get it."""
    return compile_for(function, PORTABLE._replace(passes=CANONICAL)).function


def from_numpy(function: Function) -> Convention:
    """A dump is of a call on NumPy's arrays, in C order."""
    large = (
        (i, x)
        for i, x in enumerate(function.params)
        if x.type.is_static and is_offered(x.type.size)
    )
    return Convention(offered={i: Strided.of(x).strides for i, x in large if x.rank})


def stage_text(
    function: Function, stage: str, target: Target | None, locations: bool, card: str | None = None
) -> str:
    """`locations` is for StableHLO, in which they take more room than the code."""
    if stage in ("traced", "canonical"):
        return print_function(function if stage == "traced" else canonical(function))
    if stage == "hlo":
        return hlo_text(function, target, card)
    if stage == "ptx":
        return ptx_text(function, target or GPU, card)
    if stage in KERNEL_STAGES:
        return kernels_text(function, stage, target or NATIVE)
    module = compile_for(function, target or PORTABLE, from_numpy(function))
    return print_function(module.function) if stage == "scheduled" else module.text(locations)


def _require_sizes(function: Function, what: str) -> None:
    if names := names_of(function):
        raise ShapeError(
            f"{what} for known sizes, but {', '.join(sorted(names))} could be any",
            "give each argument's sizes as numbers, as in --arg 'f32[8,10]'",
        )


def kernels_text(function: Function, stage: str, target: Target) -> str:
    """Each kernel's optimized LLVM IR, or its assembly, for this processor."""
    from edgewise.lowering.native import lower_kernel
    from edgewise.runtime.native.compiler import host

    _require_sizes(function, "kernels are formed")
    scheduled = compile_for(function, target, from_numpy(function)).function
    found = (lower_kernel(op, {}).kernel for op in scheduled.walk() if op.kind is ops.kernel)
    if not (kernels := {kernel.name: kernel for kernel in found}):
        raise BackendError(
            f"the target {target.name} forms no kernel in {function.name}",
            "the native target does, for selections, sorts and updates of thousands of elements",
        )
    show = host().optimized if stage == "llvm" else host().assembly
    return "\n".join(show(kernel.llvm_ir()) for kernel in kernels.values())


def _require_xla(target: Target, stage: str) -> None:
    if target.backend != "xla":
        message = f"XLA does not compile the target {target.name}, so that has no {stage}"
        raise BackendError(message, "use --stage stablehlo")


def _gpu_listing(function: Function, target: Target, card: str | None) -> Listing:
    """For the card that is named, or else for this machine's, or else for the first described."""
    if "gpu" not in target.devices:
        raise BackendError(f"the target {target.name} is not for a GPU", "use --target gpu")
    _require_sizes(function, "XLA compiles")
    own = devices.default_device()
    own = own if own.kind == "gpu" else Device("gpu")
    chosen = card or (own if own in devices.available() else next(iter(CARDS)))
    module = compile_for(function, target, Convention(device_kind="gpu"))
    return compile_listing(module.mlir(), chosen)


def ptx_text(function: Function, target: Target, card: str | None) -> str:
    _require_xla(target, "ptx")
    ptx = _gpu_listing(function, target, card).ptx
    return ptx if ".entry" in ptx else "// XLA wrote no kernel. --stage hlo shows what it calls."


def hlo_text(function: Function, target: Target | None, card: str | None = None) -> str:
    """What XLA runs, from the very executable that a call would use, if there is a device."""
    if target:
        _require_xla(target, "hlo")
    if card or (target is GPU and Device("gpu") not in devices.available()):
        return str(_gpu_listing(function, target or GPU, card).hlo.to_string())
    backend = find_backend("xla", target.name if target else None)
    _require_sizes(function, "XLA compiles")
    only_there = next(iter(target.devices)) if target and len(target.devices) == 1 else None
    device = choose_device(backend, target and (target.fastest_on or only_there), None)
    offered = from_numpy(function).offered
    executable: Any = backend.build(function, backend.target, device, (), offered).executable
    return executable.hlo()
