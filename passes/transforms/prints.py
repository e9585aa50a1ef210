"""Finds the `print` ops of a function, and takes them out."""

import dataclasses
from collections.abc import Sequence

from edgewise.ir import ops
from edgewise.ir.core import Function, Op, Value
from edgewise.passes.flow import CONTROL
from edgewise.passes.rewriter import Replacement, RuleSet, rebuild, remove_dead_code


def _regions_run(op: Op) -> dict[str, Function]:
    """Not those that hold a derivative's rule."""
    return {name: x for name, x in op.regions.items() if op.kind in CONTROL or name == "body"}


def has_prints(function: Function) -> bool:
    """Whether running it may print."""
    return function.has_effect and any(
        op.kind is ops.print_ or any(map(has_prints, _regions_run(op).values()))
        for op in function.ops
    )


def without_prints(function: Function) -> Function:
    """The function when it runs a second time. Its derivative's rules still print."""

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if op.kind is ops.print_:
            return []
        quiet = {name: without_prints(x) for name, x in _regions_run(op).items()}
        return op.kind.many(*operands, **{**op.attrs, **quiet})

    return remove_dead_code(rebuild(function, build)) if has_prints(function) else function


def only_effects(function: Function) -> Function:
    """Its prints and checks, with what they need."""
    return remove_dead_code(dataclasses.replace(function, results=()))


drop_prints = RuleSet(repeat=False)


@drop_prints.rule(ops.print_)
def drop_print(op: Op) -> Replacement:
    """Whoever runs the module by other means than edgewise has no way to print."""
    return []
