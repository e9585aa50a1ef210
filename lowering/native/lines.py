"""The nest of an op that works along one axis and keeps it in its result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from edgewise.ir.core import Op, Value
from edgewise.ir.formulas import Formula
from edgewise.ir.strides import dense_strides
from edgewise.lowering.native.nest import (
    Axis,
    Buffers,
    Input,
    Nest,
    axes_of,
    main_input,
    merged,
    split_last,
)


class Lines(NamedTuple):
    formula: Formula
    inputs: Sequence[Input]
    results: Sequence[int]
    axis: Axis
    others: Sequence[Axis]

    @staticmethod
    def of(op: Op, operands: Sequence[Value], buffers: Buffers) -> Lines:
        """The lines are the first operand's. Another may have another length."""
        formula = Formula(operands)
        inputs, shape = list(map(buffers.input, formula.leaves)), operands[0].type.static_shape
        axes = axes_of(inputs, shape, dense_strides(op.results[0].type.static_shape))
        return Lines(formula, inputs, buffers.results, axes.pop(op.axes[0]), axes)

    def along(self, rows: Axis | None = None) -> Nest:
        """With the vectors along the axis. The rows are by default those nearest in memory."""
        others = merged((x for x in self.others if x is not rows), main_input(self.inputs))
        outer, rows = (others, rows) if rows else split_last(others, self.inputs)
        return Nest(self.formula, self.inputs, self.results, outer, rows, self.axis)

    def across(self, width: int) -> Nest:
        """With the axis as the rows, and vectors along the nearest axis that fills one, if any."""
        others = merged(self.others, main_input(self.inputs))
        others.sort(key=lambda axis: axis.size >= width)
        outer, along = split_last(others, self.inputs)
        return Nest(self.formula, self.inputs, self.results, outer, self.axis, along)

    def is_nearer(self, axis: Axis) -> bool:
        """Whether its steps in memory are shorter than those along the lines."""
        main = main_input(self.inputs)
        return 0 < abs(axis.strides[main]) < abs(self.axis.strides[main])

    def sliding(self, inputs: int) -> Axis | None:
        """An axis on which a step moves the first so many inputs as a step along a line does."""
        steps = self.axis.strides[:inputs]
        return next((x for x in self.others if x.size > 1 and x.strides[:inputs] == steps), None)
