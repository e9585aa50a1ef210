"""Reverse-mode differentiation of IR. The rules are in the ops' records; this applies them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op, current, inline
from edgewise.ir.builder import region as build_region
from edgewise.ir.calls import Call, is_checked, open_calls
from edgewise.ir.context import context
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.errors import GradientError
from edgewise.ir.location import Location, located
from edgewise.passes.flow import CONTROL
from edgewise.passes.rewriter import RuleSet
from edgewise.passes.transforms.activity import fed_by, feeding, sources
from edgewise.passes.transforms.gates import Gates
from edgewise.passes.transforms.summed_exp import widen_sums_of_exp

Cotangents = Sequence[Value | None]
Pullback = Callable[[Cotangents], Cotangents]


class Rows(NamedTuple):
    """A cotangent that is `values` added at rows `indices`, and zero elsewhere."""

    values: Value
    indices: Value


def linearize(
    function: Function,
    args: Sequence[Value],
    wanted: Collection[int],
    sparse: Collection[int] = (),
) -> tuple[list[Value], Callable[[Cotangents], list[Any]]]:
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

    def pullback(seeds: Cotangents) -> list[Any]:
        cotangents: dict[Value, Value] = {}
        rows: dict[Value, list[Rows]] = {table: [] for table in tables}
        calls = {tag: dataclasses.replace(tag, gradient=True) for tag in set(tags.values())}
        summed_in: dict[Value, tuple[Call | None, Location | None]] = {}
        reached, gates = 0, Gates()

        def accumulate(values: Sequence[Value], news: Cotangents, call: Call | None) -> None:
            for x, new in zip(values, news, strict=True):
                if new is not None and reach[x]:
                    cotangents[x] = _wide_sum(cotangents[x], new) if x in cotangents else new
                    summed_in[x] = call, context.location

        def total(x: Value) -> Value | None:
            return ops.cast(cotangents.pop(x), x.dtype) if x in cotangents else None

        for result, seed in zip(function.results, seeds, strict=True):
            reached |= 0 if seed is None else reach[result]
        accumulate(function.results, seeds, None)
        for op, step in reversed(tape):
            if cotangents.keys().isdisjoint(op.results):
                continue
            call = calls[tags[op]] if op in tags else _gradient_call(op)
            with located(_gradient_location(op)):
                with current().calling(call):
                    incoming = list(map(total, op.results))
                    if op in lookups and incoming[0] is not None:
                        rows[op.operands[0]].append(_rows(incoming[0], lookups[op], op.operands[0]))
                        continue
                # A loop or a branch of the user's holds calls of its own, and is in none.
                with current().calling(None if op.kind in CONTROL and op not in tags else call):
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


def _wide_sum(a: Value, b: Value) -> Value:
    wide = dtypes.widened(b.dtype)
    return ops.cast(a, wide) + ops.cast(b, wide)


def _gradient_call(op: Op) -> Call:
    """For an op that is in no call. A loop is checked if its body is."""
    return Call(Call.of(op).name, gradient=True, checked=any(map(is_checked, op.regions.values())))


def _gradient_location(op: Op) -> Location | None:
    return op.location and dataclasses.replace(op.location, origin=_gradient_call(op).label)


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

    def pullback(cotangents: Cotangents) -> Cotangents:
        if rule is None:
            types = [x.type for x in operands]
            expanded, _ = build_region(lambda *xs: op.kind.expanded(xs, op.attrs), types)
            return linearize(expanded, operands, active)[1](cotangents)
        return [rule(new, i, *cotangents) if i in active else None for i in range(len(operands))]

    return results, pullback


def _recomputed(
    region: Function, args: Sequence[Value], wanted: Sequence[int], seeds: Cotangents
) -> list[Value]:
    """The cotangents of `wanted`, from running a region again. Its checks have passed already."""
    found = linearize(_drop_checks(region), args, wanted)[1](seeds)
    return [_or_zeros(found[i], args[i]) for i in wanted]


_drop_checks = RuleSet()


@_drop_checks.rule(ops.check, ops.print_)
def drop_check(op: Op) -> list[Value]:
    return []


def _or_zeros(g: Value | None, like: Value) -> Value:
    return ops.zeros_like(like) if g is None else g


def _scattered(positions: Sequence[int], values: Sequence[Value], count: int) -> Cotangents:
    placed = dict(zip(positions, values, strict=True))
    return [placed.get(i) for i in range(count)]


def _live(op: Op, operands: Sequence[int], seeds: Cotangents) -> list[int]:
    """Those that reach a seeded result. Zeros for the others could turn to NaN further back."""
    reaching = feeding(op, (i for i, g in enumerate(seeds) if g is not None))
    return [i for i in operands if i in reaching]


def _cond(op: Op, operands: Sequence[Value], active: Sequence[int]) -> Linearized:
    pred, *args = operands

    def pullback(seeds: Cotangents) -> Cotangents:
        live = _live(op, active, seeds)
        wanted = [i - 1 for i in live]
        found = ops.build_cond(
            pred,
            lambda: _recomputed(op.attrs["if_true"], args, wanted, seeds),
            lambda: _recomputed(op.attrs["if_false"], args, wanted, seeds),
        )
        return _scattered(live, found, len(operands))

    return copy_op(op, operands), pullback


def _scan(op: Op, operands: Sequence[Value], active: Sequence[int]) -> Linearized:
    """Keeps the carry of each step, and recomputes the rest of that step on the way back."""
    body, carried, scanned = (op.attrs[name] for name in ("body", "carried", "scanned"))
    length, reverse = op.attrs["length"], op.attrs["reverse"]
    state, arrays, fixed = ops.split(operands, carried, scanned)

    def forward(*values: Value) -> list[Value]:
        return [*inline(body, [*values, *fixed]), *values[:carried]]

    everything = ops.build_scan(forward, state, arrays, length, reverse)
    results, history = ops.split(everything, len(op.results))

    def pullback(seeds: Cotangents) -> Cotangents:
        live = _live(op, active, seeds)
        in_state = _live(op, sorted(fed_by(op, active) & set(range(carried))), seeds)
        in_arrays = [i for i in live if carried <= i < carried + scanned]
        in_fixed = [i for i in live if i >= carried + scanned]
        wanted = in_state + in_fixed + in_arrays
        seeded = {i: g for i, g in enumerate(seeds) if i >= carried and g is not None}

        def backward(*values: Value) -> list[Value]:
            counts = len(in_state), len(in_fixed), carried + scanned
            g_state, totals, args, g_outputs = ops.split(values, *counts)
            g = _scattered([*in_state, *seeded], [*g_state, *g_outputs], len(seeds))
            found = _recomputed(body, [*args, *fixed], wanted, g)
            g_state, g_fixed, g_rows = ops.split(found, *counts[:2])
            with current().calling(_gradient_call(op)):
                totals = [t + ops.cast(x, t.dtype) for t, x in zip(totals, g_fixed, strict=True)]
            return [*g_state, *totals, *g_rows]

        start = [_or_zeros(seeds[i], state[i]) for i in in_state]
        for x in (operands[i] for i in in_fixed):
            start.append(ops.splat(0, x.type.with_dtype(dtypes.widened(x.dtype))))
        stacked = [*history, *arrays, *seeded.values()]
        found = ops.build_scan(backward, start, stacked, length, not reverse)
        with current().calling(_gradient_call(op)):
            narrowed = [ops.cast(g, operands[i].dtype) for i, g in zip(wanted, found, strict=True)]
        return _scattered(wanted, narrowed, len(operands))

    return results, pullback


def _while(op: Op, operands: Sequence[Value], active: Sequence[int]) -> Linearized:
    """A loop with a limit is a scan of that length, whose spare steps do nothing."""
    count, limit = len(op.results), op.attrs["limit"]

    def refuse(_: Cotangents) -> Cotangents:
        raise GradientError(
            "a loop without a bound, such as max_iterations, has no derivative",
            "write for _ in range(most) with a break, or give while_loop max_iterations",
        )

    def as_scan(*values: Value) -> Sequence[Value]:
        def step(*state: Value) -> Sequence[Value]:
            args = [*state, *values[count:]]
            (go_on,) = inline(op.attrs["test"], args)
            return ops.build_cond(go_on, lambda: inline(op.attrs["body"], args), lambda: state)

        return ops.build_scan(step, values[:count], [], limit)

    if limit < 0:
        return copy_op(op, operands), refuse
    return linearize(build_region(as_scan, [x.type for x in operands])[0], operands, active)


_LINEARIZERS = {ops.cond: _cond, ops.scan: _scan, ops.while_: _while}
