"""Forward mode. It has no rules of its own for single ops.

A linear op applies to the tangents as it is. An elementwise op's Jacobian is diagonal, so its rule
for cotangents serves for tangents too. Any other op's rule is transposed, by reverse mode.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op, current, inline
from edgewise.ir.builder import region as build_region
from edgewise.ir.calls import Call, is_remat, open_calls
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.location import located
from edgewise.passes.flow import is_control
from edgewise.passes.transforms.autodiff.activity import fed_by, feeding, useful_values
from edgewise.passes.transforms.autodiff.gates import Gates
from edgewise.passes.transforms.autodiff.linearity import is_linear, linear_rule
from edgewise.passes.transforms.autodiff.reverse import transposed
from edgewise.passes.transforms.autodiff.steps import (
    Derivatives,
    expansion_of,
    gradient_call,
    gradient_location,
    or_zeros,
    placed,
    require_rule,
    wide_sum,
)
from edgewise.passes.transforms.autodiff.summed_exp import widen_sums_of_exp

Pushed = tuple[Sequence[Value], Derivatives]


def push_forward(
    function: Function, args: Sequence[Value], seeds: Derivatives, wanted: Collection[int]
) -> Pushed:
    """Builds the function on `args`, with the tangents of the results at the `wanted` positions."""
    function, tags = open_calls(widen_sums_of_exp(function))
    useful = useful_values(function, [int(t is not None) for t in seeds], wanted)
    tangents = dict(zip(function.params, seeds, strict=True))
    calls = {tag: dataclasses.replace(tag, gradient=True) for tag in set(tags.values())}
    waiting: list[tuple[Op, Op]] = []
    gates = Gates()

    def tangents_of(op: Op) -> Derivatives:
        return [tangents.get(x) if x in useful else None for x in op.operands]

    def catch_up() -> None:
        """The tangents of a library function follow all of its ops, so that it stays one call."""
        for op, new in waiting:
            call = calls[tags[op]] if op in tags else gradient_call(op)
            if any(given := tangents_of(op)):
                with located(gradient_location(op)), current().calling(call):
                    tangents.update(zip(op.results, _by_record(new, given, gates), strict=True))
        waiting.clear()

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        needed = [i for i, x in enumerate(op.results) if x in useful]
        if waiting and (tags.get(op) is not tags.get(waiting[0][0]) or is_control(op)):
            catch_up()
        with current().calling(tags.get(op)):
            if needed and is_control(op) and any(given := tangents_of(op)):
                results, found = _CONTROL[op.kind](
                    op, operands, _flowing(op, given, needed), needed
                )
                tangents.update(zip(op.results, found, strict=True))
                return results
            results = copy_op(op, operands)
        if needed and (new := results[0].op):
            waiting.append((op, new))
        return results

    results = inline(function, args, build)
    catch_up()
    return results, [tangents.get(y) if y in useful else None for y in function.results]


def _flowing(op: Op, tangents: Derivatives, needed: Sequence[int]) -> Derivatives:
    reaching = feeding(op, needed)
    return [t if i in reaching else None for i, t in enumerate(tangents)]


def _present(tangents: Derivatives) -> dict[int, Value]:
    return {i: t for i, t in enumerate(tangents) if t is not None}


# Single ops


def _by_record(op: Op, tangents: Derivatives, gates: Gates) -> Derivatives:
    rule, given = op.kind.derivative_rule, _present(tangents)
    if rule is None:
        return push_forward(expansion_of(op), op.operands, tangents, range(len(op.results)))[1]
    floats = {i: x for i, x in enumerate(op.operands) if x.dtype in dtypes.INEXACT}
    is_diagonal = op.kind.elementwise and all(x.dtype == op.result.dtype for x in floats.values())
    if is_linear(op) and not (is_diagonal and len(given) < len(floats)):
        moved = {i: or_zeros(tangents[i], x) for i, x in floats.items()}
        return copy_op(op, [moved.get(i, x) for i, x in enumerate(op.operands)])
    if is_diagonal:
        terms = [gates.keep_closed(op, [t], [rule(op, i, t)])[0] for i, t in given.items()]
    elif Trait.PRODUCT in op.kind.traits:
        a, b = op.operands
        terms = [op.kind(*((a, t) if i else (t, b)), **op.attrs) for i, t in given.items()]
    else:
        return _by_transposing(op, rule, given)
    found = list(filter(None, terms))
    return [ops.cast(functools.reduce(wide_sum, found), op.result.dtype) if found else None]


def _by_transposing(op: Op, rule: Callable[..., Value], given: dict[int, Value]) -> Derivatives:
    floats = [r for r, y in enumerate(op.results) if y.dtype in dtypes.INEXACT]

    def pullback(*cotangents: Value) -> list[Value]:
        seeds = placed(floats, cotangents, len(op.results))
        return [or_zeros(rule(op, i, *seeds), t) for i, t in given.items()]

    linear, captured = build_region(pullback, [op.results[r].type for r in floats])
    found = transposed(linear, [*[None] * len(floats), *captured], list(given.values()))
    return placed(floats, found, len(op.results))


# Control flow. Values and their tangents go through one branch or loop together.


def _together(
    region: Function, args: Sequence[Value], tangents: Derivatives, wanted: Sequence[int]
) -> tuple[list[Value], list[Value]]:
    results, found = push_forward(region, args, tangents, wanted)
    return list(results), [or_zeros(found[r], results[r]) for r in wanted]


def _parted(op: Op, built: Sequence[Value], needed: Sequence[int]) -> Pushed:
    results, found = ops.split(built, len(op.results))
    return results, placed(needed, found, len(results))


def _cond(op: Op, operands: Sequence[Value], given: Derivatives, needed: Sequence[int]) -> Pushed:
    def branch(name: str) -> Callable[[], list[Value]]:
        return lambda: _chained(*_together(op.attrs[name], operands[1:], given[1:], needed))

    return _parted(op, ops.build_cond(operands[0], branch("if_true"), branch("if_false")), needed)


def _chained(*groups: Sequence[Value]) -> list[Value]:
    return [x for group in groups for x in group]


def _moving_state(op: Op, given: Derivatives, needed: Sequence[int], carried: int) -> list[int]:
    """The carried values that have a tangent in some step, and need one."""
    return sorted(fed_by(op, _present(given)) & feeding(op, needed) & set(range(carried)))


def _scan(op: Op, operands: Sequence[Value], given: Derivatives, needed: Sequence[int]) -> Pushed:
    carried, scanned = op.attrs["carried"], op.attrs["scanned"]
    state, arrays, fixed = ops.split(operands, carried, scanned)
    _, of_arrays, of_fixed = ops.split(given, carried, scanned)
    moving, stacked = _moving_state(op, given, needed, carried), _present(of_arrays)
    outputs = [r for r in needed if r >= carried]

    def step(*values: Value) -> list[Value]:
        state, of_state, rows, of_rows = ops.split(values, carried, len(moving), scanned)
        seeds = [*placed(moving, of_state, carried), *placed([*stacked], of_rows, scanned)]
        args, wanted = [*state, *rows, *fixed], moving + outputs
        results, found = _together(op.attrs["body"], args, [*seeds, *of_fixed], wanted)
        count = len(moving)
        return _chained(results[:carried], found[:count], results[carried:], found[count:])

    start = [*state, *(or_zeros(given[i], state[i]) for i in moving)]
    length, reverse = op.attrs["length"], op.attrs["reverse"]
    built = ops.build_scan(step, start, [*arrays, *stacked.values()], length, reverse)
    state, of_state, ys, of_ys = ops.split(built, carried, len(moving), len(op.results) - carried)
    return _parted(op, _chained(state, ys, of_state, of_ys), moving + outputs)


def _while(op: Op, operands: Sequence[Value], given: Derivatives, needed: Sequence[int]) -> Pushed:
    """Nothing is kept from step to step, so the loop needs no bound."""
    carried = len(op.results)
    state, fixed = ops.split(operands, carried)
    moving = _moving_state(op, given, needed, carried)

    def test(*values: Value) -> Value:
        return inline(op.attrs["test"], [*values[:carried], *fixed])[0]

    def step(*values: Value) -> list[Value]:
        seeds = [*placed(moving, values[carried:], carried), *given[carried:]]
        return _chained(*_together(op.attrs["body"], [*values[:carried], *fixed], seeds, moving))

    start = [*state, *(or_zeros(given[i], state[i]) for i in moving)]
    return _parted(op, ops.build_while(test, step, start, op.attrs["limit"]), moving)


def _call(op: Op, operands: Sequence[Value], given: Derivatives, needed: Sequence[int]) -> Pushed:
    if is_remat(op):  # It stays one, for a gradient that is taken later.
        body = {"body": lambda: _chained(*_together(op.attrs["body"], operands, given, needed))}
        return _parted(op, ops.build_call(op.attrs["name"], "remat", [], body), needed)
    require_rule(op, _present(given))
    args, fixed = ops.split(operands, op.attrs["arguments"])
    count = len(op.results)
    if op.attrs["jvp"]:
        with current().calling(Call(op.attrs["name"], gradient=True)):
            built = inline(op.attrs["jvp"], [*args, *map(or_zeros, given, args), *fixed])
        return built[:count], built[count:]
    results, residuals = ops.split(inline(op.attrs["forward"], operands), count)
    holes = range(len(residuals), len(residuals) + count)
    backward = linear_rule(op, "backward", holes, fixed)
    with current().calling(gradient_call(op)):
        linear_args = [*residuals, *[None] * count, *fixed]
        return results, transposed(backward, linear_args, given[: len(args)])


_CONTROL = {ops.cond: _cond, ops.scan: _scan, ops.while_: _while, ops.call: _call}
