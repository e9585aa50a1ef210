"""Inserts the checks of `check_numerics`, after autodiff and before any rewrite.

The unit that is checked is a *call*: the ops in a row that share one Location object, which are
what one function that the user called has built. So a message names that function, and what it
does inside to avoid an overflow is its own business.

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
from edgewise.ir.builder import Builder, copy_op, inline, region
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.location import Location, located
from edgewise.passes.transforms.masks import SHIFTS, masks

Wanted = Callable[[Location], bool]

_HINTS = {
    "input": "the NaN or infinity came from an argument, or from an op that is not checked",
    "result": "look for an overflow, a division by zero, or input outside the function's domain",
}


def is_gradient(location: Location) -> bool:
    return location.origin.endswith(" gradient")


def _holds_calls(op: Op) -> bool:
    """Whether the op's regions hold other calls than its own. A combiner cannot be checked."""
    inside = (inner for body in op.regions.values() for inner in body.walk())
    return op.kind is not ops.reduce and any(x.location is not op.location for x in inside)


def _calls(function: Function) -> list[list[Op]]:
    calls: list[list[Op]] = []
    for op in function.ops:
        last = calls[-1][-1] if calls else None
        if last and last.location is op.location and not (_holds_calls(op) or _holds_calls(last)):
            calls[-1].append(op)
        else:
            calls.append([op])
    return calls


def _test(x: Value, holds: Callable[[Value], Value]) -> Value:
    return holds(ops.real(x)) & holds(ops.imag(x)) if x.dtype in dtypes.COMPLEX else holds(x)


def _is_finite(x: Value) -> Value:
    return _test(x, lambda part: (part > -np.inf) & (part < np.inf))


def build_checked(
    function: Function, args: Sequence[Value], flags: Sequence[bool], wanted: Wanted
) -> list[Value]:
    """Builds the function, with checks around each call whose location is `wanted`.

    `flags` tells which arguments are masked. Every location is marked as `checked`, so that
    gradients taken later are checked too.
    """
    masked, calls = masks.within(function, flags), _calls(function)
    call_of: dict[Op | None, list[Op]] = {op: call for call in calls for op in call}
    shared = {x for op in function.ops for x in op.operands if call_of.get(x.op) is not call_of[op]}
    shared.update(function.results)
    marked = {
        id(c): c[0].location and dataclasses.replace(c[0].location, checked=True) for c in calls
    }
    built: dict[Value, Value] = {}
    passed: set[Value] = set()

    def require(ok: Value, op: Op, role: str) -> None:
        called = (op.location and op.location.origin) or op.kind.name
        message = f"{called} {role} is not finite"
        ops.check.many(ok, error="NumericsError", message=message, hint=_HINTS[role])

    def check(x: Value, op: Op, role: str) -> None:
        number = ops.constant_value(x)
        if x.dtype not in dtypes.INEXACT or x in passed:
            return
        passed.add(x)
        if number is None or np.isnan(number).any():
            require(~ops.is_nan(built[x]) if masked[x] else _is_finite(built[x]), op, role)

    def build_call_op(op: Op, operands: Sequence[Value], call: list[Op]) -> Sequence[Value]:
        for x in op.operands:
            if call_of.get(x.op) is not call:
                check(x, op, "input")
        results = copy_op(op, operands)
        built.update(zip(op.results, results, strict=True))
        if op.kind in SHIFTS and masked[op.result]:
            was_finite = functools.reduce(operator.and_, map(_is_finite, operands))
            require(_is_finite(results[0]) | ~was_finite, op, "result")
        if op is call[-1]:
            for made in call:
                for x in made.results:
                    if (x in shared or made is op) and made.kind is not ops.constant:
                        check(x, op, "result")
        return results

    def checked_region(body: Function, flags: Sequence[bool]) -> Function:
        return region(lambda *xs: build_checked(body, xs, flags, wanted), body.param_types)[0]

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        built.update(zip(op.operands, operands, strict=True))
        with located(marked[id(call_of[op])]):
            if _holds_calls(op):
                inner = masks.into_regions(op, [masked[x] for x in op.operands])
                regions = {name: checked_region(body, inner) for name, body in op.regions.items()}
                return op.kind.many(*operands, **{**op.attrs, **regions})
            if op.location is None or not wanted(op.location):
                return copy_op(op, operands)
            return build_call_op(op, operands, call_of[op])

    return inline(function, args, build)


def check_numerics(function: Function) -> Function:
    """The pass, for every call."""
    with Builder() as builder:
        args = [builder.param(param.type, param.name) for param in function.params]
        results = build_checked(function, args, [False] * len(args), lambda _: True)
        return builder.finish(results, function.name)
