"""Ops that give a region a name, rules for its derivative, or machine code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from edgewise.ir import builder
from edgewise.ir.builder import Builder
from edgewise.ir.core import Function, Trait, Value
from edgewise.ir.errors import ShapeError
from edgewise.ir.ops.control import Body, siblings, split
from edgewise.ir.ops.rules import Axes, check_choice, check_same_types
from edgewise.ir.record import define
from edgewise.ir.types import TensorType


@define("call")
def call(
    *operands: TensorType,
    name: str,
    gradient: bool = False,
    checked: bool = False,
    derivative: str = "body",
    arguments: int = 0,
    body: Function,
    jvp: Function | None = None,
    forward: Function | None = None,
    backward: Function | None = None,
) -> list[TensorType]:
    """Runs `body`, which is the function `name`, or with `gradient` a step of its gradient.

    `checked` says that it ran under `check_numerics`, which then covers its gradient too.
    `derivative` is that of the "body"; or "remat", which runs the body again on the way back; or
    "custom", by the first `arguments` operands, from `jvp` or from `forward` and `backward`.
    """
    check_choice("call", "derivative", derivative, ["body", "remat", "custom"])
    check_same_types("call's body", operands, body.param_types)
    has_one_rule = bool(forward) == bool(backward) and not (jvp and forward)
    is_stray = derivative != "custom" and (arguments or jvp or forward)
    if is_stray or not has_one_rule or not 0 <= arguments <= len(operands):
        raise ShapeError(
            f"the call of {name} has rules that do not fit its derivative or its operands",
            'with derivative = "custom", give jvp, or forward and backward, and count arguments',
        )
    given, fixed = split(operands, arguments)
    results = body.result_types
    if jvp:
        check_same_types("call's jvp", [*given, *given, *fixed], jvp.param_types)
        check_same_types("the result of call's jvp", [*results, *results], jvp.result_types)
    if forward and backward:
        values, residuals = split(forward.result_types, len(results))
        check_same_types("call's forward", operands, forward.param_types)
        check_same_types("the result of call's forward", results, values)
        check_same_types("call's backward", [*residuals, *results, *fixed], backward.param_types)
        check_same_types("the result of call's backward", given, backward.result_types)
    return results


call.reference(lambda *arrays, body, **_: body(*arrays))


@call.expansion
def _inline_body(*values: Value, body: Function, **_: Any) -> list[Value]:
    return builder.inline(body, values)


def build_call(
    name: str, derivative: str, arguments: Sequence[Value], bodies: Mapping[str, Body]
) -> tuple[Value, ...]:
    """A call that stays whole. `bodies` builds each region, in the order of the record."""
    types = [x.type for x in arguments]
    builders: list[Builder] = []
    results: dict[str, list[Value]] = {}
    for region, body in bodies.items():
        params = types * 2 if region == "jvp" else types
        if region == "backward":
            values, residuals = split(results["forward"], len(results["body"]))
            params = [x.type for x in (*residuals, *values)]
        with Builder(builder.current()) as inner:
            results[region] = list(body(*map(inner.param, params)))
        builders.append(inner)
    regions, captured = siblings(builders, list(results.values()))
    attrs = {"name": name, "derivative": derivative, "arguments": len(arguments)}
    return call.many(*arguments, *captured, **attrs, **dict(zip(bodies, regions, strict=True)))


_FAMILIES = [
    *("reduce", "top_k", "sort", "kth", "network", "sum", "scan", "segments"),
    *("search", "take", "gather", "map", "scatter", "tally", "pack", "loop"),
]


@define("kernel", Trait.OPAQUE)
def kernel(
    *operands: TensorType,
    family: str,
    pieces: int = 1,
    in_place: Axes = (),
    checked: bool = False,
    body: Function,
) -> list[TensorType]:
    """Runs `body`, for which the `native` target has machine code. No rewrite enters it.

    `family` names the kind of loop. A map's results may be several `pieces`, which differ only in
    their shapes and operands. `in_place` has for each result the operand that it may overwrite,
    or -1. If it is `checked`, its first three operands and results are the status of the run-time
    checks, and its other results hold anything once that shows a failure.
    """
    check_choice("kernel", "family", family, _FAMILIES)
    check_same_types("kernel's body", operands, body.param_types)
    return body.result_types


kernel.reference(call.reference_rule)
kernel.expansion(_inline_body)
