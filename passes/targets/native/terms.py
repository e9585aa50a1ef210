"""What feeds a kernel's main op, as the kernel computes it: with views moved down to the reads."""

from __future__ import annotations

import functools
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

from edgewise.ir import ops
from edgewise.ir.builder import copy_op
from edgewise.ir.core import Op, Value
from edgewise.ir.strides import Strided, is_view
from edgewise.passes.targets.native.regions import Graph, Lent, Read

MOST_PRODUCERS = 32
MOST_READS = 8
"""These bound the time that a kernel takes to compile."""


@dataclass(frozen=True, eq=False)
class Term:
    """An op on terms, or else a read."""

    op: Op | None
    operands: Sequence[Term] = ()
    read: Read | None = None

    def reads(self) -> list[Read]:
        terms, seen = [self], {self}
        for term in terms:
            terms += (fresh := [x for x in dict.fromkeys(term.operands) if x not in seen])
            seen.update(fresh)
        return [term.read for term in terms if term.read]

    def layouts(self, lent: Lent) -> Iterator[Strided]:
        return (layout for read in self.reads() for layout in read.layouts(lent))

    def largest(self, lent: Lent) -> Strided:
        """Where the read with the most elements lies."""
        return max((next(read.layouts(lent)) for read in self.reads()), key=lambda x: x.extent)

    def is_lent(self, lent: Lent) -> bool:
        """Whether a kernel would spare the copy of an argument that is not merely broadcast."""
        layouts = [next(read.layouts(lent)) for read in self.reads() if read.source in lent]
        return any(x.extent == self.largest(lent).extent for x in layouts)

    def build(self, shape: tuple[int, ...], new: Mapping[Value, Value]) -> Value:
        @functools.cache
        def built(term: Term) -> Value:
            if term.read:
                return ops.reshaped(term.read.build(new), shape)
            assert term.op
            if term.op.kind is ops.constant:
                return ops.splat(term.op.attrs["value"], term.op.result.type.with_shape(shape))
            return copy_op(term.op, list(map(built, term.operands)))[0]

        return built(self)


def terms_for(op: Op, operands: Sequence[Value], graph: Graph) -> list[Term]:
    """An op under several views is repeated, so fewer may have to do."""
    most = MOST_PRODUCERS
    while True:
        taken = graph.producers([op], operands, most)
        terms = list(filter(None, (_term(x, taken) for x in operands)))
        if len(terms) == len(operands) and len(Term(None, terms).reads()) <= MOST_READS:
            return terms
        most //= 2


def _term(root: Value, taken: Container[Op]) -> Term | None:
    """None if it grows too large."""

    def is_too_large() -> bool:
        return find.cache_info().misses > 2 * MOST_PRODUCERS

    @functools.cache
    def find(x: Value, views: tuple[Op, ...]) -> Term | None:
        if ops.splat_value(x) is not None:
            return Term(x.op)
        if x.op and x.op in taken and x.op.kind is not ops.broadcast and not is_too_large():
            if is_view(x.op):
                if found := find(x.op.operands[0], (x.op, *views)):
                    return found
            elif all(operands := [find(y, views) for y in x.op.operands]):
                return Term(x.op, list(filter(None, operands)))
        read = Read.of(x, views)
        return Term(None, read=read) if any(read.layouts({})) else None

    found = find(root, ())
    return None if is_too_large() else found
