"""Inserts the checks of `check_numerics`, after autodiff and before any rewrite.

The unit that is checked is a `call`, or an op outside any. So a message names the function that
the user called, and what that does inside to avoid an overflow is its own business.

Infinities that were written as literals are allowed, so that masks work. Values that may hold them
are *masked*, and are checked only for NaN.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, copy_op, current, inline, region
from edgewise.ir.calls import Call, is_remat, open_calls
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.passes.flow import CONTROL
from edgewise.passes.transforms.masks import SHIFTS, masks

Wanted = Callable[[Call], bool]

_HINTS = {
    "input": "the NaN or infinity came from an argument, or from an op that is not checked",
    "result": "look for an overflow, a division by zero, or input outside the function's domain",
}


def _test(x: Value, holds: Callable[[Value], Value]) -> Value:
    return holds(ops.real(x)) & holds(ops.imag(x)) if x.dtype in dtypes.COMPLEX else holds(x)


def _is_finite(x: Value) -> Value:
    return _test(x, lambda part: (part > -np.inf) & (part < np.inf))


def build_checked(
    function: Function, args: Sequence[Value], flags: Sequence[bool], wanted: Wanted
) -> list[Value]:
    """Builds the function, with checks around each call that is `wanted`.

    `flags` tells which arguments are masked. Every call is marked as `checked`, so that gradients
    taken later are checked too.
    """
    function, tags = open_calls(function)
    masked = masks.within(function, flags)
    call_of: dict[Op | None, Call] = {op: tags.get(op) or Call.of(op) for op in function.ops}
    members: dict[Call, list[Op]] = {}
    for op in function.ops:
        members.setdefault(call_of[op], []).append(op)
    marked = {call: dataclasses.replace(call, checked=True) for call in members}
    shared = {x for op in function.ops for x in op.operands if call_of.get(x.op) is not call_of[op]}
    shared.update(function.results)
    built: dict[Value, Value] = {}
    passed: set[Value] = set()

    def require(ok: Value, call: Call, role: str) -> None:
        message = f"{call.label} {role} is not finite"
        ops.check.many(ok, error="NumericsError", message=message, hint=_HINTS[role])

    def check(x: Value, call: Call, role: str) -> None:
        number = ops.constant_value(x)
        if x.dtype not in dtypes.INEXACT or x in passed:
            return
        passed.add(x)
        # A single number is a literal operand, as in `where(mask, x, nan)`. The result will tell.
        if number is None or (number.ndim and np.isnan(number).any()):
            require(~ops.is_nan(built[x]) if masked[x] else _is_finite(built[x]), call, role)

    def build_with_checks(op: Op, operands: Sequence[Value], call: Call) -> Sequence[Value]:
        for x in () if op.kind in (ops.print_, ops.check) else op.operands:  # They may show a NaN.
            if call_of.get(x.op) is not call:
                check(x, call, "input")
        results = copy_op(op, operands)
        built.update(zip(op.results, results, strict=True))
        if Trait.MOVES in op.kind.traits and op.operands[0] in passed:
            passed.add(op.result)
        if op.kind in SHIFTS and masked[op.result]:
            was_finite = functools.reduce(operator.and_, map(_is_finite, operands))
            require(_is_finite(results[0]) | ~was_finite, call, "result")
        if op is members[call][-1]:
            for made in members[call]:
                for x in made.results:
                    if (x in shared or made is op) and made.kind is not ops.constant:
                        check(x, call, "result")
        return results

    def checked_region(body: Function, flags: Sequence[bool]) -> Function:
        return region(lambda *xs: build_checked(body, xs, flags, wanted), body.param_types)[0]

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        built.update(zip(op.operands, operands, strict=True))
        if (op.kind in CONTROL or is_remat(op)) and op not in tags:
            inner = masks.into_regions(op, [masked[x] for x in op.operands])
            regions = {name: checked_region(body, inner) for name, body in op.regions.items()}
            return op.kind.many(*operands, **{**op.attrs, **regions})
        call = call_of[op]
        with current().calling(marked[call]):
            return build_with_checks(op, operands, call) if wanted(call) else copy_op(op, operands)

    return inline(function, args, build)


def check_numerics(function: Function) -> Function:
    """The pass, for every call."""
    with Builder() as builder:
        args = builder.params_like(function)
        results = build_checked(function, args, [False] * len(args), lambda _: True)
        return builder.finish(results, function.name)
