"""XLA's CPU backend copies an array for a scatter if a read of it may come later (0.10 and 0.11).

Only the flow of data orders the two, and a cheap read moves into whatever uses it. So a swap of
two elements would cost the whole array. Here such reads are stored, and the scatter waits for them.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from edgewise.ir import dims, ops
from edgewise.ir.builder import Builder, copy_op, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.ops.control import PREDICATE
from edgewise.passes.targets.cpu.axis_view import stored

SMALLEST = 2**16
"""An array of fewer bytes is copied in about the time that a branch takes."""
_SMALL_SHARE = 16


def read_before_writing(function: Function, parent: Builder | None = None) -> Function:
    """Needs a function without effects, since it reorders the ops."""
    if not any(op.kind is ops.scatter for op in function.walk()):
        return function
    reads = _reads_of_overwritten(function)
    order = _reads_first(function, reads)
    place = {op: i for i, op in enumerate(order)}
    last_use = {x: i for i, op in enumerate(order) for x in op.operands}
    last_use |= dict.fromkeys(function.results, len(order))
    to_store, awaited = set(), defaultdict(list)
    for scatter, found in reads.items():
        for read in found:
            made = _made_from(read.result, order[place[read] : place[scatter]])
            outlives = any(last_use.get(x, 0) > place[scatter] for x in made)
            if place[read] < place[scatter] and outlives:
                if made.isdisjoint(scatter.operands):
                    awaited[scatter].append(read)
                if read in awaited[scatter] or _is_cheap(read):
                    to_store.add(read)
    if not to_store and not any(op.kind.has_open_regions for op in order):
        return function
    new: dict[Op, Value] = {}

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if op.kind.has_open_regions:
            regions = {name: read_before_writing(x, builder) for name, x in op.regions.items()}
            return op.kind.many(*operands, **{**op.attrs, **regions})
        if op in to_store:
            new[op] = stored(*copy_op(op, operands))
            return [new[op]]
        if awaited.get(op):
            x, updates, first, *more = operands
            operands = [x, updates, _after([new[read] for read in awaited[op]], first), *more]
        return copy_op(op, operands)

    with Builder(parent) as builder:
        reordered = dataclasses.replace(function, ops=tuple(order))
        return builder.finish(
            inline(reordered, builder.params_like(function), build), function.name
        )


def _reads_of_overwritten(function: Function) -> dict[Op, list[Op]]:
    """For each scatter into a large array, the small reads that are all other uses of that."""
    users = defaultdict(list)
    for op in function.ops:
        for x in op.operands:
            users[x].append(op)
    found = {}
    for scatter in (op for op in function.ops if op.kind is ops.scatter):
        x = scatter.operands[0]
        others = [op for op in users[x] if op is not scatter]
        is_large = x.type.is_static and x.type.nbytes >= SMALLEST and x not in function.results
        if is_large and others and all(_is_small_read(op, x) for op in others):
            found[scatter] = others
    return found


def _is_small_read(op: Op, x: Value) -> bool:
    is_read = op.kind in (ops.gather, ops.slice_) and op.operands[0] is x
    return is_read and dims.at_least(x.type.size, _SMALL_SHARE * op.result.type.size)


def _is_cheap(read: Op) -> bool:
    """A gather of several rows is computed once in any case."""
    return read.kind is ops.slice_ or read.operands[1].type.size == 1


def _reads_first(function: Function, reads: Mapping[Op, Sequence[Op]]) -> list[Op]:
    """The ops, with each scatter's reads before it, but for those that need its result."""
    place = {op: i for i, op in enumerate(function.ops)}
    done: dict[Op, None] = {}
    for op in function.ops:
        for read in reads.get(op, ()):
            needed, pending = set(), [read]
            while pending:
                if (step := pending.pop()) not in done and step not in needed:
                    needed.add(step)
                    pending += [x.op for x in step.operands if x.op]
            if op not in needed:
                done |= dict.fromkeys(sorted(needed, key=place.__getitem__))
        done[op] = None
    return list(done)


def _made_from(source: Value, steps: Sequence[Op]) -> set[Value]:
    made = {source}
    for op in steps:
        if not made.isdisjoint(op.operands):
            made.update(op.results)
    return made


def _after(reads: Sequence[Value], index: Value) -> Value:
    """`index`, from a branch whose other side, which never runs, uses the reads."""

    def never() -> list[Value]:
        are_zero = (ops.all_(ops.eq(x, ops.zeros_like(x))) for x in reads)
        return [
            ops.spread(ops.cast(functools.reduce(ops.and_, are_zero), index.dtype), index.shape)
        ]

    return ops.build_cond(ops.barrier(ops.splat(True, PREDICATE)), lambda: [index], never)[0]
