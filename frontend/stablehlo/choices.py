"""Recognizes a reduce of values and their positions that is an argmax or an argmin."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgewise.frontend.stablehlo.probes import same, trial
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Function, Value
from edgewise.ir.dtypes import DType
from edgewise.ir.ops.rules import Axes, pick


class Choice(NamedTuple):
    """A combiner that picks the first best element, wherever there is no NaN."""

    values: int
    """Which of the two operands has them."""
    largest: bool
    nan_wins: bool
    keeps_signs: bool
    """Whether of two zeros it gives the one whose position it gives."""

    def best(self, x: Value, axes: Axes, dtype: DType) -> Sequence[Value]:
        """The value and its position."""
        if self.keeps_signs and x.dtype in dtypes.FLOAT:
            kind = ops.max_with_index if self.largest else ops.min_with_index
            return kind.many(x, axes=axes, dtype=dtype)
        value, index = (ops.max_, ops.argmax) if self.largest else (ops.min_, ops.argmin)
        return value(x, axes=axes), index(x, axes=axes, dtype=dtype)


def choice_of(combiner: Function, arrays: Sequence[Value], axes: Axes) -> Choice | None:
    for values in range(2) if len(arrays) == 2 else ():
        if _counts_along(arrays[1 - values], axes) and (choice := _tried(combiner, values)):
            return choice
    return None


def _counts_along(x: Value, axes: Axes) -> bool:
    """Whether x holds each element's flat position along these axes."""
    count = dims.product(pick(x.shape, axes))
    if x.dtype not in dtypes.INTEGER or count - 1 > dtypes.limits(x.dtype)[1] or not (op := x.op):
        return False
    if op.kind is ops.iota:
        return axes == (op.attrs["axis"],)
    if op.kind is ops.convert:
        return _counts_along(op.operands[0], axes)
    if op.kind is ops.broadcast and set(axes) <= set(own := op.attrs["axes"]):
        return _counts_along(op.operands[0], tuple(map(own.index, axes)))
    if count != x.type.size:
        return False
    if op.kind is ops.reshape:
        return _counts_along(op.operands[0], tuple(range(op.operands[0].rank)))
    held = ops.constant_value(x)
    return held is not None and held.size == count and (held.ravel() == np.arange(held.size)).all()


def _tried(combiner: Function, values: int) -> Choice | None:
    order = values, 1 - values
    pairs = [(combiner.params[i], combiner.params[i + 2]) for i in order]
    if not (cases := trial(combiner, pairs)):
        return None
    are_positions = (cases[pairs[1][0]] >= 0) & (cases[pairs[1][1]] >= 0)
    columns = *pairs[0], *pairs[1], *pick(combiner.results, order)
    a, b, i, j, value, index = (cases[x][are_positions] for x in columns)
    with np.errstate(invalid="ignore"):
        are_numbers, are_nan = (a == a) & (b == b), (a != a) & (b != b)
        for largest in (True, False):
            a_wins = (a > b if largest else a < b) | ((a == b) & (i <= j))
            a_wins = np.where(are_nan, i <= j, a_wins | (a != a))
            wanted = np.where(a_wins, a, b)
            # Of two NaNs JAX's takes the left one, which in order is the first.
            has_index = (index == np.where(a_wins, i, j)) | (are_nan & (index == i))
            agrees = has_index & ((value == wanted) | same(value, wanted))
            if agrees[are_numbers].all():
                keeps_signs = same(value, wanted)[are_numbers & (i != j)].all()
                return Choice(values, largest, bool(agrees.all()), bool(keeps_signs))
    return None
