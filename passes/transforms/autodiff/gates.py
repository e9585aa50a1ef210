"""Finds where a cotangent or a tangent is zero because of a selection, and not of arithmetic.

Behind a closed gate a slope may be infinite or NaN, as that of `log` is where a `where` passed it
over. A gate follows the mask, and never the cotangent's value, which would spoil second
derivatives: a cotangent that happens to be 0 still has a slope.
"""

import functools
import operator
from collections.abc import Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Trait, Value

_LINEAR = {
    *(ops.add, ops.sub, ops.neg, ops.convert, ops.real, ops.imag, ops.complex_),
    *(ops.select, ops.relu, ops.relu6, ops.clip, ops.maximum, ops.minimum),
}
"""The elementwise ops whose derivatives keep a zero, whatever their operands hold."""

_DEEPEST = 16
_MOST_PIECES = 4
"""An array that is read in more slices than this would pay too much for a mask of each."""


class Gates:
    """Reads the gates off the ops that built the cotangents."""

    def __init__(self) -> None:
        self._known: dict[Value, Value | None] = {}

    def keep_closed(
        self, op: Op, incoming: Sequence[Value | None], outgoing: Sequence[Value | None]
    ) -> Sequence[Value | None]:
        """The cotangents of an op's operands, zero wherever that of its result was gated."""
        if not op.kind.elementwise or op.kind in _LINEAR or (g := incoming[0]) is None:
            return outgoing
        gate = self._known[g] = self._of(g, _DEEPEST, unread=True)
        return [x if gate is None or x in (None, g) else ops.select(gate, x, 0) for x in outgoing]

    def _of(self, g: Value, depth: int, unread: bool) -> Value | None:
        """A mask outside of which g is zero. With `unread`, what an index left out counts too."""
        terms, pending, seen = [], [g], {g}
        while pending:
            x = pending.pop()
            if x not in self._known and (op := x.made_by(ops.add, ops.neg, ops.convert)):
                pending += [y for y in op.operands if y not in seen]
                seen.update(op.operands)
            elif op := x.made_by(ops.barrier):
                pending.append(op.operands[op.results.index(x)])
            else:
                terms.append(x)
        unread, gates = unread and len(terms) <= _MOST_PIECES, []
        for x in terms:
            gate = self._known[x] if x in self._known else self._of_term(x.op, depth - 1, unread)
            if gate is None:
                return None
            gates.append(gate)
        return functools.reduce(operator.or_, dict.fromkeys(gates))

    def _of_term(self, op: Op | None, depth: int, unread: bool) -> Value | None:
        if op is None or depth == 0:
            return None
        if op.kind is ops.select:
            return self._of_selection(*op.operands, depth=depth, unread=unread)
        if op.kind in (ops.pad, ops.scatter):
            return self._of_placement(op, depth, unread)
        if op.kind is ops.concat:
            return self._of_pieces(op, depth, unread)
        if op.kind is ops.sum_:  # Reducing the mask of an index would cost as much as the sum.
            gate = self._of(op.operands[0], depth, unread=False)
            return gate and ~ops.all_(~gate, op.axes)
        moves = Trait.MOVES in op.kind.traits or op.kind in (ops.compress, ops.expand, ops.gather)
        gate = self._of(op.operands[0], depth, unread) if moves else None
        return gate and op.kind(gate, *op.operands[1:], **op.attrs)

    def _of_selection(self, pred: Value, *sides: Value, depth: int, unread: bool) -> Value | None:
        if not any(map(_is_zero, sides)):
            return None
        gate, passed = (pred, sides[0]) if _is_zero(sides[1]) else (~pred, sides[1])
        inner = self._of(passed, depth, unread)
        return gate if inner in (None, gate) else gate & inner

    def _of_pieces(self, op: Op, depth: int, unread: bool) -> Value | None:
        def everywhere(is_open: bool, x: Value) -> Value:
            return ops.splat(is_open, x.type.with_dtype(dtypes.bool_))

        gates = [
            everywhere(False, x) if _is_zero(x) else self._of(x, depth, unread) for x in op.operands
        ]
        if not any(gates):
            return None
        pieces = zip(gates, op.operands, strict=True)
        return ops.concat(*(gate or everywhere(True, x) for gate, x in pieces), **op.attrs)

    def _of_placement(self, op: Op, depth: int, unread: bool) -> Value | None:
        part, around = op.operands[:2] if op.kind is ops.pad else op.operands[1::-1]
        if not _is_zero(around) or not ((gate := self._of(part, depth, unread)) or unread):
            return None
        gate = gate or ops.splat(True, part.type.with_dtype(dtypes.bool_))
        closed = ops.splat(False, around.type.with_dtype(dtypes.bool_))
        if op.kind is ops.pad:
            return ops.pad(gate, closed, **op.attrs)
        return ops.scatter(closed, gate, *op.operands[2:], **{**op.attrs, "combine": "max"})


def _is_zero(x: Value) -> bool:
    number = ops.splat_value(x)
    return number is not None and bool(number == 0)
