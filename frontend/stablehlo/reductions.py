"""`reduce` and `map`. A reduce that is a sum, an extreme or an argmax becomes that op."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from edgewise.frontend.numpy.reductions import combined
from edgewise.frontend.numpy.slopes import with_derivatives_of
from edgewise.frontend.stablehlo.elementwise import convert
from edgewise.frontend.stablehlo.probes import applied, combiner_name, same, trial
from edgewise.frontend.stablehlo.translation import Foreign, imports
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.builder import may_be_differentiated
from edgewise.ir.calls import inline_calls
from edgewise.ir.core import Function, Value
from edgewise.ir.interpreter import interpret
from edgewise.ir.ops.indexing import neutral
from edgewise.ir.ops.rules import Axes, normalized, other_axes, pick


@imports("map")
def _map(op: Foreign, *arrays: Value) -> Sequence[Value]:
    return applied(op.regions[0].on_scalars, arrays)


def promoted(operands: Sequence[Value], combiner: Function) -> list[list[Value]]:
    """The arrays and the initial values, in the combiner's types, which may be wider."""
    types = [x.dtype for x in combiner.params]
    return ops.split(list(map(convert, operands, types)), len(combiner.results))


@imports("reduce")
def _reduce(op: Foreign, *operands: Value) -> Sequence[Value]:
    combiner = op.regions[0].on_scalars
    arrays, initial = promoted(operands, combiner)
    axes = normalized(op.attrs["dimensions"], arrays[0].rank)
    if 0 in pick(arrays[0].shape, axes):
        return [ops.spread(x, op.type.shape) for x in initial]
    if (name := combiner_name(combiner)) in REDUCTIONS:
        return starting_from(initial, [REDUCTIONS[name](arrays[0], axes)], combiner, name)
    return _selection(arrays, initial, axes, combiner) or reduced(arrays, initial, axes, combiner)


def _extreme(x: Value, axes: Axes, largest: bool) -> Value:
    if x.dtype == dtypes.bool_:
        return ~ops.all_(~x, axes) if largest else ops.all_(x, axes)
    return (ops.max_ if largest else ops.min_)(x, axes=axes)


def _product(x: Value, axes: Axes) -> Value:
    (found,) = ops.fold([ops.cast(x, dtypes.widened(x.dtype))], [1], lambda a, b: [a * b], axes)
    if x.dtype not in dtypes.INEXACT:
        return found
    return with_derivatives_of(ops.cast(found, x.dtype), combined(x, axes, ops.mul, 1))


REDUCTIONS: dict[str, Callable[[Value, Axes], Value]] = {
    "add": lambda x, axes: ops.sum_(x, axes=axes),
    "mul": _product,
    "max": lambda x, axes: _extreme(x, axes, True),
    "min": lambda x, axes: _extreme(x, axes, False),
}


def starting_from(
    initial: Sequence[Value], totals: Sequence[Value], combiner: Function, name: str | None = None
) -> Sequence[Value]:
    """The totals, joined once with the initial values. StableHLO leaves open how often."""
    known = ops.splat_value(initial[0])
    if name and known is not None and known == neutral(name, known.dtype):
        return totals
    return applied(combiner, [*(ops.spread(x, totals[0].shape) for x in initial), *totals])


def reduced(
    arrays: Sequence[Value], initial: Sequence[Value], axes: Axes, combiner: Function
) -> Sequence[Value]:
    if may_be_differentiated() and any(x.dtype in dtypes.INEXACT for x in arrays):
        return starting_from(initial, _by_neighbours(arrays, axes, combiner), combiner)
    known = [x for x in map(ops.splat_value, initial) if x is not None]
    # What gives itself when joined with itself may enter any number of times.
    is_identity = len(known) == len(initial) and all(
        a.tobytes() == b.tobytes()
        for a, b in zip(interpret(combiner, known * 2), known, strict=True)
    )
    attrs = {"axes": axes, "identity": is_identity, "combiner": inline_calls(combiner)}
    return ops.reduce.many(*arrays, *initial, **attrs)


def _by_neighbours(arrays: Sequence[Value], axes: Axes, combiner: Function) -> list[Value]:
    """Unlike our `reduce`, this has the derivative of the combiner's ops."""
    shape, others = arrays[0].shape, other_axes(axes, arrays[0].rank)
    count, kept = int(dims.product(pick(shape, axes))), pick(shape, others)
    rows = [ops.reshaped(ops.transposed(x, axes + others), (count, *kept)) for x in arrays]
    while half := count // 2:
        pairs = [ops.reshaped(ops.slice_axis(x, 0, 0, 2 * half), (half, 2, *kept)) for x in rows]
        halves = [
            ops.reshaped(ops.slice_axis(x, 1, i, 1), (half, *kept)) for i in (0, 1) for x in pairs
        ]
        odd = [ops.slice_axis(x, 0, 2 * half, count % 2) for x in rows]
        rows = [ops.concat(*xs, axis=0) for xs in zip(applied(combiner, halves), odd, strict=True)]
        count -= half
    return [ops.reshaped(x, kept) for x in rows]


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


def _selection(
    arrays: Sequence[Value], initial: Sequence[Value], axes: Axes, combiner: Function
) -> Sequence[Value] | None:
    """An argmax or an argmin, if the combiner picks the first best of values and positions."""
    for values, positions in ((0, 1), (1, 0)) if len(arrays) == 2 else ():
        if _counts_along(arrays[positions], axes) and (rule := _Choice.of(combiner, values)):
            return rule.build(arrays, initial, axes)
    return None


class _Choice:
    """How a combiner picks among (value, position), where that is as argmax or argmin does."""

    def __init__(self, combiner: Function, values: int, largest: bool) -> None:
        self._combiner, self._values, self._largest = combiner, values, largest
        self._nan_wins = self._keeps_signs = True

    @classmethod
    def of(cls, combiner: Function, values: int) -> _Choice | None:
        pairs = [(combiner.params[i], combiner.params[i + 2]) for i in (values, 1 - values)]
        if not (cases := trial(combiner, pairs)):
            return None
        counts = (cases[pairs[1][0]] >= 0) & (cases[pairs[1][1]] >= 0)
        results = pick(combiner.results, (values, 1 - values))
        a, b, i, j, value, index = (cases[x][counts] for x in (*pairs[0], *pairs[1], *results))
        with np.errstate(invalid="ignore"):
            has_nan, are_nan = (a != a) | (b != b), (a != a) & (b != b)
            for largest in (True, False):
                is_first = (a != a) | (a > b if largest else a < b) | ((a == b) & (i <= j))
                wanted = np.where(is_first, a, b)
                agrees = (value == wanted) | same(value, wanted)
                # Of two NaNs, JAX's takes whichever comes first.
                agrees &= (index == np.where(is_first, i, j)) & ~are_nan | are_nan & (
                    (index == np.minimum(i, j)) | ((index == i) & (i >= j))
                )
                if agrees[~has_nan].all():
                    found = cls(combiner, values, largest)
                    found._nan_wins = bool(agrees.all())
                    found._keeps_signs = bool(same(value, wanted)[~has_nan & (i != j)].all())
                    return found
        return None

    def build(self, arrays: Sequence[Value], initial: Sequence[Value], axes: Axes) -> list[Value]:
        x, dtype = arrays[self._values], arrays[1 - self._values].dtype
        if self._keeps_signs and x.dtype in dtypes.FLOAT:
            kind = ops.max_with_index if self._largest else ops.min_with_index
            value, index = kind.many(x, axes=axes, dtype=dtype)
        else:
            value = (ops.max_ if self._largest else ops.min_)(x, axes=axes)
            index = (ops.argmax if self._largest else ops.argmin)(x, axes=axes, dtype=dtype)
        found: Sequence[Value] = (index, value) if self._values else (value, index)
        worst, first = (ops.splat_value(initial[i]) for i in (self._values, 1 - self._values))
        if worst != dtypes.limits(x.dtype)[not self._largest] or first is None or first < 0:
            found = starting_from(initial, found, self._combiner)
        if self._nan_wins:
            return list(found)
        return list(
            ops.build_cond(
                ops.all_(~ops.is_nan(value)),
                lambda: found,
                lambda: reduced(arrays, initial, axes, self._combiner),
            )
        )
