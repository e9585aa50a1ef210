"""Finds the `print` ops of a function, and takes them out."""

import dataclasses

from edgewise.ir import ops
from edgewise.ir.core import Function, Op
from edgewise.passes.flow import CONTROL
from edgewise.passes.rewriter import Replacement, RuleSet, remove_dead_code


def _regions_run(op: Op) -> dict[str, Function]:
    """Not those that hold a derivative's rule."""
    return {name: x for name, x in op.regions.items() if op.kind in CONTROL or name == "body"}


def has_prints(function: Function) -> bool:
    """Whether running it may print."""
    return function.has_effect and any(
        op.kind is ops.print_ or any(map(has_prints, _regions_run(op).values()))
        for op in function.ops
    )


def only_effects(function: Function) -> Function:
    """Its prints and checks, with what they need."""
    return remove_dead_code(dataclasses.replace(function, results=()))


drop_prints = RuleSet(repeat=False)


@drop_prints.rule(ops.print_)
def drop_print(op: Op) -> Replacement:
    """Whoever runs the module by other means than edgewise has no way to print."""
    return []
