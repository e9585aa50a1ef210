"""Kernels for the elementwise ops that end a function or a loop, as in an optimizer's step.

XLA makes a loop for each result, and so reads their common operands again and again.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.formulas import Formula
from edgewise.ir.strides import Strides
from edgewise.passes.targets.native import thresholds
from edgewise.passes.targets.native.regions import (
    Build,
    Graph,
    Lent,
    Read,
    is_exact,
    kernel,
    reformed,
)

MOST_OPS = 128
MOST_PIECES = 16
"""XLA's compile takes time by the square of a call's operands."""


class Piece(NamedTuple):
    formula: Formula
    reads: list[Read]

    @staticmethod
    def of(formula: Formula) -> Piece:
        return Piece(formula, list(map(Read.of, formula.leaves)))

    def build(self, leaves: Iterable[Value]) -> list[Value]:
        values = dict(zip(self.formula.leaves, leaves, strict=True))
        for op in self.formula.steps:
            values[op.result] = copy_op(op, [values[x] for x in op.operands])[0]
        return [values[x] for x in self.formula.roots]


def _tails(function: Function, graph: Graph) -> Iterator[set[Op]]:
    """The connected sets of exact ops whose values only the caller, and each other, need."""
    group_of: dict[Op | None, set[Op]] = {}
    for op in reversed(function.ops):
        if (
            is_exact(op)
            and op.result.rank
            and (users := graph.users[op.result] - {None}) <= group_of.keys()
        ):
            groups = sorted((group_of[user] for user in users), key=len)
            joined = groups.pop() if groups else set()
            for member in (op, *(x for group in groups if group is not joined for x in group)):
                joined.add(member)
                group_of[member] = joined
    return iter({id(group): group for group in group_of.values()}.values())


def _run_length(piece: Piece, lent: Lent) -> int:
    """How many elements every leaf has in a row, or has only once."""
    layouts = [next(read.layouts(lent)) for read in piece.reads]
    sizes, run = [x.dtype.itemsize for x in piece.formula.leaves], 1
    steps = None
    for axis, size in reversed(list(enumerate(layouts[0].shape))):
        if size > 1:
            strides = [x.strides[axis] for x in layouts]
            steps = steps or [n * bool(stride) for n, stride in zip(sizes, strides, strict=True)]
            if strides != [step * run for step in steps]:
                break
            run *= size
    return run


def _pays(piece: Piece, graph: Graph, lent: Lent) -> bool:
    size = int(piece.formula.roots[0].type.size)
    whole = [read.source for read in piece.reads if int(read.source.type.size) >= size]
    if not whole or _run_length(piece, lent) < min(size, thresholds.SHORTEST_RUN):
        return False
    if len(piece.formula.roots) == 1:
        is_lent = any(x in lent for x in whole) and all(x.op is None for x in whole)
        return is_lent and size >= thresholds.SMALLEST_MAPPED_ALONE
    # XLA would not have stored an elementwise value that nothing else needs.
    inside = set(piece.formula.steps)
    return not any(x.op and x.op.kind.elementwise and graph.users[x] <= inside for x in whole)


def _map(
    pieces: Sequence[Piece], replaces: Mapping[Value, Value], new: dict[Value, Value]
) -> Iterable[tuple[Value, Value]]:
    """A result overwrites the operand that it replaces, if nothing reads that at another place."""
    reads = Counter(read.source for piece in pieces for read in piece.reads)
    roots, overwritten = [], []
    for piece in pieces:
        for x in piece.formula.roots:
            old = replaces.get(x)
            is_safe = old is not None and reads[old] == 1 and Read(old) in piece.reads
            roots.append(x)
            overwritten.append(new[old] if old and is_safe else None)

    def body() -> list[Value]:
        return [x for piece in pieces for x in piece.build(read.build(new) for read in piece.reads)]

    return zip(roots, kernel(body, overwritten, family="map", pieces=len(pieces)), strict=True)


def _dense(
    function: Function, graph: Graph, lent: Lent, replaces: Mapping[Value, Value]
) -> Iterator[tuple[set[Op], Build]]:
    """Pieces with the same formula share a kernel."""
    place = {x: position for position, x in enumerate(function.results)}
    alike = defaultdict(list)
    for group in _tails(function, graph):
        roots = sorted((op.result for op in group if op.result in place), key=place.__getitem__)
        if roots and len(group) <= MOST_OPS and int(roots[0].type.size) > 1:
            piece = Piece.of(Formula(roots, group.__contains__))
            if _pays(piece, graph, lent):
                repeated = [not next(read.layouts({})).strides[-1] for read in piece.reads]
                alike[repr(piece.formula), *repeated].append((group, piece))
    for found in alike.values():
        if sum(piece.formula.roots[0].type.size for _, piece in found) >= thresholds.SMALL:
            for first in range(0, len(found), MOST_PIECES):
                groups, pieces = zip(*found[::-1][first : first + MOST_PIECES], strict=True)
                yield set().union(*groups), functools.partial(_map, pieces, replaces)


def _stored(x: Value) -> Value:
    """x without a barrier, which is there to have XLA read all before it writes."""
    return op.operands[op.results.index(x)] if (op := x.made_by(ops.barrier)) else x


def _is_among(targets: Value, rows: Value) -> bool:
    """Whether each target is its row, or is dropped."""
    while (op := targets.made_by(ops.select)) and ops.splat_value(op.operands[2]) == -1:
        targets = op.operands[1]
    return targets is rows


def _scatter(
    scatters: Sequence[Op], piece: Piece, gathers: Mapping[Value, Op], new: dict[Value, Value]
) -> Iterable[tuple[Value, Value]]:
    tables, targets = [new[op.operands[0]] for op in scatters], new[scatters[0].operands[2]]

    def leaf(x: Value, read: Read) -> Value:
        if x not in gathers:
            return read.build(new)
        return ops.gather(new[gathers[x].operands[0]], targets, axes=(0,))

    def body() -> list[Value]:
        updates = piece.build(map(leaf, piece.formula.leaves, piece.reads))
        pairs = zip(tables, updates, strict=True)
        return [ops.scatter(*pair, targets, axes=(0,), unique=True) for pair in pairs]

    found = kernel(body, tables, family="scatter")
    return zip((op.result for op in scatters), found, strict=True)


def _sparse(function: Function, graph: Graph) -> Iterator[tuple[set[Op], Build]]:
    """Distinct rows of tables that are read, changed and written back."""
    by_targets = defaultdict(list)
    for op in function.ops:
        if op.kind is ops.scatter and op.attrs == {"axes": (0,), "combine": "set", "unique": True}:
            table, _, targets = op.operands
            is_plain = table.type.is_static and targets.type.is_static and targets.rank == 1
            is_plain = is_plain and 0 not in (*table.shape, *targets.shape)
            if is_plain and graph.users[op.result] == {None} and table.dtype in dtypes.ORDERED:
                by_targets[targets, table.shape].append(op)
    for (targets, _), scatters in by_targets.items():
        tables, updates = ([op.operands[i] for op in scatters] for i in (0, 1))
        roots = list(map(_stored, updates))
        taken = graph.producers([*scatters, *(x.op for x in updates if x.op)], roots, MOST_OPS)
        piece = Piece.of(Formula(roots, lambda op: op in taken and op.kind.elementwise))  # noqa: B023
        gathers = {
            x: gather
            for x in piece.formula.leaves
            if (gather := x.made_by(ops.gather)) and gather.axes == (0,)
            if gather.operands[0] in tables and _is_among(targets, gather.operands[1])
        }
        others = {targets, *(read.source for read in piece.reads)}
        is_apart = len(set(tables) - others) == len(tables)
        if gathers and is_apart and int(roots[0].type.size) >= thresholds.SMALL:
            yield set(scatters), functools.partial(_scatter, scatters, piece, gathers)


def form_maps(
    function: Function, lent: Mapping[int, Strides], aliases: Mapping[int, int]
) -> Function:
    """Needs a decomposed function. `aliases` has the result that takes each parameter's memory."""
    graph, strides = Graph(function), {function.params[i]: lent[i] for i in lent}
    replaces = {function.results[r]: function.params[p] for p, r in aliases.items()}
    found = [*_dense(function, graph, strides, replaces), *_sparse(function, graph)]

    def in_region(op: Op, name: str) -> Function:
        carried = range(len(op.results) if name == "body" else 0)
        return form_maps(op.attrs[name], {}, {i: i for i in carried})

    builds = [(graph.last(replaced), build) for replaced, build in found]
    dropped = set().union(*(replaced for replaced, _ in found))
    return reformed(function, in_region, builds, dropped, at_end=True)
