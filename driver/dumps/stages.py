"""A function as text, at each stage of the compiler."""

from __future__ import annotations

from typing import Any

from edgewise.driver.backends import _build_xla
from edgewise.driver.pipeline import prepare
from edgewise.ir.core import Function
from edgewise.ir.errors import ShapeError
from edgewise.ir.printer import print_function
from edgewise.passes.canonicalize import canonicalize
from edgewise.passes.transforms.specialize import names_of
from edgewise.runtime import devices

STAGES = ("traced", "canonical", "scheduled", "stablehlo", "hlo")


def stage_text(function: Function, stage: str, target: str | None = None) -> str:
    if stage == "traced":
        return print_function(function)
    if stage == "canonical":
        return print_function(canonicalize(function))
    if stage == "hlo":
        return hlo_text(function, target)
    prepared = prepare(function, target or "portable").function
    return print_function(prepared) if stage == "scheduled" else stablehlo_text(prepared)


def stablehlo_text(prepared: Function) -> str:
    from edgewise.lowering.stablehlo.module import lower, to_text

    return to_text(lower(prepared))


def hlo_text(function: Function, target: str | None) -> str:
    """What XLA runs, from the very executable that a call would use."""
    if names := names_of(function):
        raise ShapeError(
            f"XLA compiles for known sizes, but {', '.join(sorted(names))} could be any",
            "give each argument's sizes as numbers, as in --arg 'f32[8,10]'",
        )
    device = devices.parse_device(target) if target in ("cpu", "gpu") else devices.default_device()
    devices.handle(device)
    executable: Any = _build_xla(function, device, (), target).executable
    return executable.hlo()
