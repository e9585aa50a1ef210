"""Kernels for loops whose ops are small. XLA's loop would spend its time on starting each op."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, copy_op, current, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.passes.canonicalize.simplify import MAX_FOLDED_ELEMENTS
from edgewise.passes.flow import CONTROL, carried_count, with_captures
from edgewise.passes.targets.native.loops import costs
from edgewise.passes.targets.native.loops.choosing import as_one_kernel, choose_loops
from edgewise.passes.targets.native.loops.pairs import joined, part_types, parted
from edgewise.passes.targets.native.loops.waiting import seeming_work
from edgewise.passes.targets.native.regions import Build, kernel, reformed

SMALLEST_IN_PLACE = 64
_BRIEF = 2**26
"""So many elements are done before anyone presses Ctrl-C."""


def _kernel(
    code: Function,
    operands: Sequence[Value],
    work: float,
    overwritten: Sequence[Value | None] = (),
) -> Sequence[Value]:
    """Operands that are a single number are compiled in, and large constants become operands."""
    passed = {
        op: copy_op(op, [])[0]
        for op in code.walk()
        if op.kind is ops.constant and op.attrs["value"].size > MAX_FOLDED_ELEMENTS
    }
    unread = [seeming_work()] if work > _BRIEF else []

    def build(op: Op, args: Sequence[Value]) -> Sequence[Value]:
        if op.kind in CONTROL:
            return with_captures(op, args, lambda name, xs: inline(op.attrs[name], xs, build))
        return [passed[op]] if op in passed else copy_op(op, args)

    def body() -> list[Value]:
        for x in unread:
            current().local(x)
        return inline(code, list(map(_inside, operands)), build)

    return kernel(body, overwritten, family="loop")


def _inside(x: Value) -> Value:
    number = ops.splat_value(x)
    return x if number is None else ops.splat(number, x.type)


def _loop(
    loop: Op, code: Function, kept: Collection[Value], new: Mapping[Value, Value]
) -> Iterable[tuple[Value, Value]]:
    operands, overwritten = [new[x] for x in loop.operands], list[Value | None]()
    for i, result in enumerate(loop.results):
        x = loop.operands[i] if i < carried_count(loop) else None
        is_free = x and x not in kept and ops.splat_value(x) is None and x not in loop.operands[:i]
        is_worth = result.dtype in dtypes.ORDERED and result.type.size >= SMALLEST_IN_PLACE
        overwritten += [operands[i] if is_free and is_worth else None] * len(part_types([result]))
    found = _kernel(code, parted(operands), costs.total_work(loop), overwritten)
    return zip(loop.results, joined(found, loop.results), strict=True)


def _alone(op: Op, new: Mapping[Value, Value]) -> Iterable[tuple[Value, Value]]:
    found = kernel(lambda: copy_op(op, [_inside(new[x]) for x in op.operands]), family="loop")
    return zip(op.results, found, strict=True)


def form_loops(function: Function, offered: Collection[int], donates: bool) -> Function:
    """Needs a canonical function. The `offered` arguments are NumPy's, and are best copied once."""
    loops, outside, alone = choose_loops(function)
    if not loops:
        return function
    if not donates and (code := as_one_kernel(function, outside)):
        with Builder() as builder:
            args = parted(builder.params_like(function))
            found = _kernel(code, args, sum(map(costs.total_work, function.ops)))
            return builder.finish(joined(found, function.results), function.name)
    kept = {function.params[i] for i in offered}
    builds: dict[Op, Build] = {op: functools.partial(_alone, op) for op in alone}
    builds |= {op: functools.partial(_loop, op, code, kept) for op, code in loops.items()}

    def formed(region: Function) -> Function:
        own = [(op, builds[op]) for op in region.ops if op in builds]
        return reformed(region, lambda op, name: formed(op.attrs[name]), own)

    return formed(function)
