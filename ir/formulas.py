"""The elementwise part of a kernel's region: what is done at each position, whatever the shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dtypes import SHORT_NAMES


class Formula:
    """The ops from the `leaves`, which are read from memory, to the `roots`.

    Two that print alike differ in their shapes alone, and have their leaves in the same order.
    """

    def __init__(
        self, roots: Sequence[Value], holds: Callable[[Op], bool] = lambda op: op.kind.elementwise
    ) -> None:
        self.roots = roots
        self.leaves: list[Value] = []
        self.steps: list[Op] = []
        numbers: dict[Value, int] = {}
        lines: list[object] = []

        def visit(x: Value) -> int:
            if x not in numbers:
                number = ops.splat_value(x)
                if x.op and (number is not None or holds(x.op)):
                    details = [*map(visit, x.op.operands)] if number is None else number.tobytes()
                    lines.append((x.op.kind.name, details, SHORT_NAMES[x.dtype]))
                    self.steps.append(x.op)
                else:
                    lines.append(SHORT_NAMES[x.dtype])
                    self.leaves.append(x)
                numbers[x] = len(numbers)
            return numbers[x]

        self._text = repr((list(map(visit, roots)), lines))

    def __repr__(self) -> str:
        return self._text
