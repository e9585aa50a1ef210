"""Removes dead code across regions: unread results of calls and branches, and unread loop state."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from edgewise.ir import ops
from edgewise.ir.builder import current, inline
from edgewise.ir.calls import Call, is_call
from edgewise.ir.core import Function, Op, Value
from edgewise.passes.flow import CONTROL, carried_count, with_captures
from edgewise.passes.rewriter import rebuild


def captured_by(call: Op, region: Function) -> tuple[Sequence[Value], Sequence[Value]]:
    """The last parameters of one of a call's regions, and the operands that they stand for."""
    fixed = call.operands[call.attrs["arguments"] :]
    return region.params[len(region.params) - len(fixed) :], fixed


def prune(function: Function) -> Function:
    """Needs a function in which no two ops share a region."""
    live = _live(function)

    def build(op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        """A dead value is None."""
        if op not in live:
            return [None] * len(op.results)
        if is_call(op):
            with current().calling(Call.of(op)):
                return inline(op.attrs["body"], operands, build)
        if op.kind is ops.call:
            return with_captures(op, operands, lambda name, xs: inline(op.attrs[name], xs, build))
        if op.kind not in CONTROL:
            return op.kind.many(*operands, **op.attrs)
        keeps = [x in live for x in op.results]
        if op.kind is ops.cond:

            def branch(name: str) -> Any:
                return lambda: _kept(inline(op.attrs[name], operands[1:], build), keeps)

            return _spread(ops.build_cond(operands[0], *map(branch, op.regions)), keeps)
        carried = carried_count(op)
        varying = op.attrs["body"].params[: carried + op.attrs.get("scanned", 0)]
        takes = [x in live for x in varying]
        keeps[:carried] = takes[:carried]

        def run(name: str, xs: Sequence[Value]) -> list[Value]:
            return inline(op.attrs[name], [*_spread(xs, takes), *operands[len(takes) :]], build)

        def body(*xs: Value) -> list[Value]:
            return _kept(run("body", xs), keeps)

        state, arrays = ops.split(_kept(operands, takes), sum(takes[:carried]))
        if op.kind is ops.while_:
            built = ops.build_while(lambda *xs: run("test", xs)[0], body, state, op.attrs["limit"])
        else:
            built = ops.build_scan(body, state, arrays, op.attrs["length"], op.attrs["reverse"])
        return _spread(built, keeps)

    return rebuild(function, build)


def _kept(values: Sequence[Value], flags: Sequence[bool]) -> list[Value]:
    return [x for x, flag in zip(values, flags, strict=False) if flag]


def _spread(values: Iterable[Value], flags: Sequence[bool]) -> list[Any]:
    given = iter(values)
    return [next(given) if flag else None for flag in flags]


def _live(function: Function) -> set[Op | Value]:
    needs: defaultdict[Op | Value, list[Op | Value]] = defaultdict(list)

    def link(readers: Sequence[Value], sources: Sequence[Value]) -> None:
        for reader, source in zip(readers, sources, strict=False):
            needs[reader].append(source)

    for op in function.walk():
        for x in op.results:
            needs[x].append(op)
        if op.kind is ops.call and not is_call(op):
            needs[op] += op.operands[: op.attrs["arguments"]]
            for region in op.regions.values():
                needs[op] += region.results
                link(*captured_by(op, region))
        elif not is_call(op) and op.kind not in CONTROL:
            needs[op] += op.operands
        elif is_call(op) or op.kind is ops.cond:
            pred, args = ops.split(op.operands, op.kind is ops.cond)
            needs[op] += pred
            for region in op.regions.values():
                link(op.results, region.results)
                link(region.params, args)
        else:
            body = op.attrs["body"]
            state = body.params[: carried_count(op)]
            link(op.results, [*state, *body.results[len(state) :]])
            link(state, body.results)
            link(body.params, op.operands)
            if op.kind is ops.while_:
                needs[op] += op.attrs["test"].results
                link(op.attrs["test"].params, body.params)

    live: set[Op | Value] = set()
    effects = [op for op in function.walk() if op.has_effect]
    pending: list[Op | Value] = [*function.results, *effects]
    while pending:
        if (node := pending.pop()) not in live:
            live.add(node)
            pending += needs[node]
    return live
