"""Takes `print` ops out of a function. Their values leave as results, so nothing calls back."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from edgewise.ir import ops
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.errors import TraceError
from edgewise.passes.flow import CONTROL
from edgewise.passes.rewriter import Replacement, RuleSet, rebuild, remove_dead_code


class Line(NamedTuple):
    format: str
    stderr: bool
    results: slice
    """Where its values are."""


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


def prints_as_results(function: Function) -> tuple[Function, list[Line]]:
    """Needs a function without calls."""
    if not has_prints(function):
        return function, []
    results, lines = list(function.results), []
    for op in function.ops:
        if op.kind is ops.print_:
            place = slice(len(results), len(results) + len(op.operands))
            lines.append(Line(op.attrs["format"], op.attrs["stderr"], place))
            results += op.operands
        elif any(map(has_prints, op.regions.values())):
            raise TraceError(
                f"cannot print inside {op.kind.name}",
                "return the value, and print it then",
                op.location,
            )
    kept = tuple(op for op in function.ops if op.kind is not ops.print_)
    return dataclasses.replace(function, ops=kept, results=tuple(results)), lines


def until_last_print(function: Function) -> Function:
    last = max(i for i, op in enumerate(function.ops) if op.kind is ops.print_)
    return dataclasses.replace(function, ops=function.ops[: last + 1], results=())


drop_prints = RuleSet(repeat=False)


@drop_prints.rule(ops.print_)
def drop_print(op: Op) -> Replacement:
    """Whoever runs the module by other means than edgewise has no way to print."""
    return []
