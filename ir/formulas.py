"""The elementwise part of a kernel's region: what is done at each position, whatever the shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dtypes import SHORT_NAMES

_TAKE_ANY_NUMBER = (
    ops.add,
    ops.sub,
    ops.mul,
    ops.div,
    ops.eq,
    ops.ne,
    ops.lt,
    ops.le,
    ops.gt,
    ops.ge,
)
"""These are no faster for knowing a constant, and theirs often follow from a size."""


class Formula:
    """The ops from the `leaves`, which are read from memory, to the `roots`.

    Two that print alike have their leaves in the same order, and differ only in their shapes and
    their `numbers`: the constants that need not be known until the code runs.
    """

    def __init__(
        self, roots: Sequence[Value], holds: Callable[[Op], bool] = lambda op: op.kind.elementwise
    ) -> None:
        self.roots = roots
        self.leaves: list[Value] = []
        self.steps: list[Op] = []
        self.numbers: list[Value] = []
        places: dict[Value, int] = {}
        lines: list[object] = []

        def visit(x: Value, user: Op | None = None) -> int:
            if x in places:
                return places[x]
            op, number = x.op, ops.splat_value(x)
            details: object = None
            if not op or (number is None and not holds(op)):
                self.leaves.append(x)
            else:
                if number is None:
                    details = op.kind.name, [visit(operand, op) for operand in op.operands]
                elif user and user.kind in _TAKE_ANY_NUMBER:
                    details = "number"
                    self.numbers.append(x)
                else:
                    details = number.tobytes()
                self.steps.append(op)
            lines.append((details, SHORT_NAMES[x.dtype]))
            return places.setdefault(x, len(places))

        self._text = repr((list(map(visit, roots)), lines))

    def __repr__(self) -> str:
        return self._text
