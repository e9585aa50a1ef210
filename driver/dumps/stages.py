"""A function as text, at each stage of the compiler."""

from typing import Any

from edgewise.driver.backends import choose_device, find_backend
from edgewise.driver.targets import CANONICAL, PORTABLE, Target, compile_for
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError, ShapeError
from edgewise.ir.printer import print_function
from edgewise.passes.transforms.specialize import names_of

STAGES = ("traced", "canonical", "scheduled", "stablehlo", "hlo")


def canonical(function: Function) -> Function:
    """As every target's schedules get it."""
    return compile_for(function, PORTABLE._replace(passes=CANONICAL)).function


def stage_text(function: Function, stage: str, target: Target | None, locations: bool) -> str:
    """`locations` is for StableHLO, in which they take more room than the code."""
    if stage in ("traced", "canonical"):
        return print_function(function if stage == "traced" else canonical(function))
    if stage == "hlo":
        return hlo_text(function, target)
    module = compile_for(function, target or PORTABLE)
    return print_function(module.function) if stage == "scheduled" else module.text(locations)


def hlo_text(function: Function, target: Target | None) -> str:
    """What XLA runs, from the very executable that a call would use."""
    if target and target.backend != "xla":
        message = f"XLA does not compile the target {target.name}, so that has no hlo"
        raise BackendError(message, "use --stage stablehlo")
    backend = find_backend("xla", target.name if target else None)
    if names := names_of(function):
        raise ShapeError(
            f"XLA compiles for known sizes, but {', '.join(sorted(names))} could be any",
            "give each argument's sizes as numbers, as in --arg 'f32[8,10]'",
        )
    device = choose_device(backend, target.fastest_on if target else None, None)
    executable: Any = backend.build(function, backend.target, device, (), {}).executable
    return executable.hlo()
