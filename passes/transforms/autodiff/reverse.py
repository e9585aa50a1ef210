"""Reverse mode. The rules are in the ops' records; this applies them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op, current, inline
from edgewise.ir.builder import region as build_region
from edgewise.ir.calls import Call, is_custom, is_remat, open_calls
from edgewise.ir.context import context
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.errors import GradientError
from edgewise.ir.location import Location, located
from edgewise.passes.flow import CONTROL, with_captures
from edgewise.passes.transforms.autodiff.activity import fed_by, feeding, sources
from edgewise.passes.transforms.autodiff.gates import Gates
from edgewise.passes.transforms.autodiff.linearity import linear_rule
from edgewise.passes.transforms.autodiff.steps import (
    Derivatives,
    expansion_of,
    gradient_call,
    gradient_location,
    or_zeros,
    placed,
    replayed,
    require_rule,
    wide_sum,
)
from edgewise.passes.transforms.autodiff.summed_exp import widen_sums_of_exp
from edgewise.passes.transforms.replay import without

Pullback = Callable[[Derivatives], Derivatives]


class Rows(NamedTuple):
    """A cotangent that is `values` added at rows `indices`, and zero elsewhere."""

    values: Value
    indices: Value


def linearize(
    function: Function,
    args: Sequence[Value],
    wanted: Collection[int],
    sparse: Collection[int] = (),
) -> tuple[list[Value], Callable[[Derivatives], list[Any]]]:
    """Builds the function on `args`. Returns its results, and a pullback that builds gradients.

    The pullback maps the results' cotangents to the parameters'. None stands for "no
    differentiable path" on both sides. A parameter in `sparse` that is only ever read by rows
    gets `Rows`.
    """
    function, tags = open_calls(widen_sums_of_exp(function))
    reach = sources(function, [(i in wanted) << i for i in range(len(args))])
    tape: list[tuple[Op, Pullback]] = []
    lookups: dict[Op, Value] = {}
    tables = {function.params[i] for i in sparse}

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        with current().calling(tags.get(op)):
            return forward(op, operands)

    def forward(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if not any(reach[result] for result in op.results):
            return copy_op(op, operands)
        if op.kind is ops.gather and op.attrs["axes"] == (0,) and op.operands[0] in tables:
            lookups[op] = operands[1]
        active = [i for i, operand in enumerate(op.operands) if reach[operand]]
        results, pullback = _LINEARIZERS.get(op.kind, _by_record)(op, operands, active)
        tape.append((op, pullback))
        return results

    def pullback(seeds: Derivatives) -> list[Any]:
        cotangents: dict[Value, Value] = {}
        rows: dict[Value, list[Rows]] = {table: [] for table in tables}
        calls = {tag: dataclasses.replace(tag, gradient=True) for tag in set(tags.values())}
        summed_in: dict[Value, tuple[Call | None, Location | None]] = {}
        reached, gates = 0, Gates()

        def accumulate(values: Sequence[Value], news: Derivatives, call: Call | None) -> None:
            for x, new in zip(values, news, strict=True):
                if new is not None and reach[x]:
                    cotangents[x] = wide_sum(cotangents[x], new) if x in cotangents else new
                    summed_in[x] = call, context.location

        def total(x: Value) -> Value | None:
            return ops.cast(cotangents.pop(x), x.dtype) if x in cotangents else None

        for result, seed in zip(function.results, seeds, strict=True):
            reached |= 0 if seed is None else reach[result]
        accumulate(function.results, seeds, None)
        for op, step in reversed(tape):
            if cotangents.keys().isdisjoint(op.results):
                continue
            call = calls[tags[op]] if op in tags else gradient_call(op)
            with located(gradient_location(op)):
                with current().calling(call):
                    incoming = list(map(total, op.results))
                    if op in lookups and incoming[0] is not None:
                        rows[op.operands[0]].append(_rows(incoming[0], lookups[op], op.operands[0]))
                        continue
                # A loop or a branch of the user's holds calls of its own, and is in none.
                is_users = (op.kind in CONTROL or is_remat(op)) and op not in tags
                with current().calling(None if is_users else call):
                    outgoing = gates.keep_closed(op, incoming, step(incoming))
                with current().calling(call):
                    accumulate(op.operands, outgoing, call)
        found: list[Value | Rows | None] = []
        for i, x in enumerate(function.params):
            # Narrowing can overflow, so it belongs to the call that added the last term.
            last, place = summed_in.get(x, (None, context.location))
            with located(place), current().calling(last):
                found.append(_joined(total(x), rows.get(x, [])) if reached >> i & 1 else None)
        return found

    return inline(function, args, build), pullback


def transposed(function: Function, args: Derivatives, seeds: Derivatives) -> Derivatives:
    """Applies the transpose of a function that is linear in the arguments that are None.

    Its checks hold, but it does not print: it would show zeros for those.
    """
    holes = [i for i, x in enumerate(args) if x is None]
    at_zero = list(map(or_zeros, args, function.params))
    found = linearize(without(function, [ops.print_]), at_zero, holes)[1](seeds)
    return [found[i] for i in holes]


def _rows(g: Value, index: Value, table: Value) -> Rows:
    count = index.type.size
    index = ops.clamped(ops.cast(ops.reshaped(index, [count]), dtypes.i64), table.shape[0])
    return Rows(ops.reshaped(g, [count, *table.shape[1:]]), index)


def _joined(dense: Value | None, rows: Sequence[Rows]) -> Value | Rows | None:
    if not rows:
        return dense
    joined = Rows(*(ops.concat(*parts, axis=0) for parts in zip(*rows, strict=True)))
    return joined if dense is None else ops.scatter(dense, *joined, axes=(0,), combine="add")


Linearized = tuple[Sequence[Value], Pullback]


def _by_record(op: Op, operands: Sequence[Value], active: Sequence[int]) -> Linearized:
    rule = op.kind.derivative_rule
    results = copy_op(op, operands)
    new = results[0].op
    assert new is not None

    def pullback(cotangents: Derivatives) -> Derivatives:
        if rule is None:
            return linearize(expansion_of(op), operands, active)[1](cotangents)
        return [rule(new, i, *cotangents) if i in active else None for i in range(len(operands))]

    return results, pullback


def _recomputed(
    region: Function, args: Sequence[Value], wanted: Sequence[int], seeds: Derivatives
) -> list[Value]:
    """The cotangents of `wanted`, from running a region again."""
    found = linearize(replayed(region), args, wanted)[1](seeds)
    return [or_zeros(found[i], args[i]) for i in wanted]


def first_run(region: Function, args: Sequence[Value], wanted: Sequence[int]) -> list[Value]:
    """Only the results, as under a derivative: a custom function gives way to its rule."""
    if any(map(is_custom, region.walk())):
        return linearize(region, args, wanted)[0]
    return inline(region, args)


def _live(op: Op, operands: Sequence[int], seeds: Derivatives) -> list[int]:
    """Those that reach a seeded result. Zeros for the others could turn to NaN further back."""
    reaching = feeding(op, (i for i, g in enumerate(seeds) if g is not None))
    return [i for i in operands if i in reaching]


def _cond(op: Op, operands: Sequence[Value], active: Sequence[int]) -> Linearized:
    pred, *args = operands
    moving = [i - 1 for i in active]

    def pullback(seeds: Derivatives) -> Derivatives:
        live = _live(op, active, seeds)
        wanted = [i - 1 for i in live]
        found = ops.build_cond(
            pred,
            lambda: _recomputed(op.attrs["if_true"], args, wanted, seeds),
            lambda: _recomputed(op.attrs["if_false"], args, wanted, seeds),
        )
        return placed(live, found, len(operands))

    results = with_captures(op, operands, lambda side, xs: first_run(op.attrs[side], xs, moving))
    return results, pullback


def _scan(op: Op, operands: Sequence[Value], active: Sequence[int]) -> Linearized:
    """Keeps the carry of each step, and recomputes the rest of that step on the way back."""
    body, carried, scanned = (op.attrs[name] for name in ("body", "carried", "scanned"))
    length, reverse = op.attrs["length"], op.attrs["reverse"]
    state, arrays, fixed = ops.split(operands, carried, scanned)
    moving = sorted(fed_by(op, active) & set(range(carried)))

    def forward(*values: Value) -> list[Value]:
        return [*first_run(body, [*values, *fixed], [*moving, *active]), *values[:carried]]

    everything = ops.build_scan(forward, state, arrays, length, reverse)
    results, history = ops.split(everything, len(op.results))

    def pullback(seeds: Derivatives) -> Derivatives:
        live = _live(op, active, seeds)
        in_state = _live(op, moving, seeds)
        in_arrays = [i for i in live if carried <= i < carried + scanned]
        in_fixed = [i for i in live if i >= carried + scanned]
        wanted = in_state + in_fixed + in_arrays
        seeded = {i: g for i, g in enumerate(seeds) if i >= carried and g is not None}

        def backward(*values: Value) -> list[Value]:
            counts = len(in_state), len(in_fixed), carried + scanned
            g_state, totals, args, g_outputs = ops.split(values, *counts)
            g = placed([*in_state, *seeded], [*g_state, *g_outputs], len(seeds))
            found = _recomputed(body, [*args, *fixed], wanted, g)
            g_state, g_fixed, g_rows = ops.split(found, *counts[:2])
            with current().calling(gradient_call(op)):
                totals = [t + ops.cast(x, t.dtype) for t, x in zip(totals, g_fixed, strict=True)]
            return [*g_state, *totals, *g_rows]

        start = [or_zeros(seeds[i], state[i]) for i in in_state]
        for x in (operands[i] for i in in_fixed):
            start.append(ops.splat(0, x.type.with_dtype(dtypes.widened(x.dtype))))
        stacked = [*history, *arrays, *seeded.values()]
        found = ops.build_scan(backward, start, stacked, length, not reverse)
        with current().calling(gradient_call(op)):
            narrowed = [ops.cast(g, operands[i].dtype) for i, g in zip(wanted, found, strict=True)]
        return placed(wanted, narrowed, len(operands))

    return results, pullback


def _while(op: Op, operands: Sequence[Value], active: Sequence[int]) -> Linearized:
    """A loop with a limit is a scan of that length, whose spare steps do nothing."""
    count, limit = len(op.results), op.attrs["limit"]
    test, body = op.attrs["test"], op.attrs["body"]

    def refuse(_: Derivatives) -> Derivatives:
        raise GradientError(
            "a loop without a bound, such as max_iterations, has no derivative",
            "write for _ in range(most) with a break, give while_loop max_iterations, or use jvp",
        )

    def as_scan(*values: Value) -> Sequence[Value]:
        def step(going: Value, *state: Value) -> Sequence[Value]:
            args = [*state, *values[count:]]
            (go_on,) = ops.build_cond(going, lambda: inline(test, args), lambda: [going])
            return [go_on, *ops.build_cond(go_on, lambda: inline(body, args), lambda: state)]

        return ops.build_scan(step, [ops.literal(np.array(True)), *values[:count]], [], limit)[1:]

    if limit < 0:
        return copy_op(op, operands), refuse
    return linearize(build_region(as_scan, [x.type for x in operands])[0], operands, active)


def _remat(op: Op, operands: Sequence[Value], active: Sequence[int]) -> Linearized:
    body = op.attrs["body"]

    def pullback(seeds: Derivatives) -> Derivatives:
        live = _live(op, active, seeds)
        seeded = [r for r, g in enumerate(seeds) if g is not None]
        # Behind a barrier, the second run is not merged with the first, and waits for the seeds.
        behind = ops.barrier.many(*operands, *filter(None, seeds), reread=len(operands))
        args, held = ops.split(behind, len(operands))
        found = _recomputed(body, args, live, placed(seeded, held, len(seeds)))
        return placed(live, found, len(operands))

    return with_captures(op, operands, lambda _, xs: first_run(body, xs, active)), pullback


def _custom(op: Op, operands: Sequence[Value], active: Sequence[int]) -> Linearized:
    args, fixed = ops.split(operands, op.attrs["arguments"])
    zeros = list(map(ops.zeros_like, args))
    if op.attrs["jvp"]:
        built = inline(op.attrs["jvp"], [*args, *zeros, *fixed])
    else:
        built = inline(op.attrs["forward"] or op.attrs["body"], operands)
    results, rest = ops.split(built, len(op.results))

    def pullback(seeds: Derivatives) -> Derivatives:
        live = _live(op, active, seeds)
        require_rule(op, live)
        if op.attrs["backward"]:
            found = inline(op.attrs["backward"], [*rest, *map(or_zeros, seeds, results), *fixed])
            return placed(live, [found[i] for i in live], len(operands))
        rule = linear_rule(op, "jvp", range(len(args), 2 * len(args)), fixed)
        tangents = [None if i in live else zero for i, zero in enumerate(zeros)]
        unseeded = [None] * len(results)
        linear = transposed(replayed(rule), [*args, *tangents, *fixed], [*unseeded, *seeds])
        return placed(live, linear, len(operands))

    return results, pullback


def _call(op: Op, operands: Sequence[Value], active: Sequence[int]) -> Linearized:
    return (_remat if is_remat(op) else _custom)(op, operands, active)


_LINEARIZERS = {ops.cond: _cond, ops.scan: _scan, ops.while_: _while, ops.call: _call}
