"""`reduce` and `map`. A reduce that is a sum, an extreme or an argmax becomes that op."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from edgewise.frontend.numpy.reductions import combined
from edgewise.frontend.numpy.slopes import with_derivatives_of
from edgewise.frontend.stablehlo.choices import Choice, choice_of
from edgewise.frontend.stablehlo.elementwise import convert
from edgewise.frontend.stablehlo.probes import applied, combiner_name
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
    if choice := choice_of(combiner, arrays, axes):
        return _selected(choice, arrays, initial, axes, combiner)
    return reduced(arrays, initial, axes, combiner)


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


def _selected(
    choice: Choice,
    arrays: Sequence[Value],
    initial: Sequence[Value],
    axes: Axes,
    combiner: Function,
) -> Sequence[Value]:
    order = choice.values, 1 - choice.values
    x, positions = pick(arrays, order)
    value, index = choice.best(x, axes, positions.dtype)
    found: Sequence[Value] = pick((value, index), order)
    worst, first = map(ops.splat_value, pick(initial, order))
    if worst != dtypes.limits(x.dtype)[not choice.largest] or first is None or first < 0:
        found = starting_from(initial, found, combiner)
    if choice.nan_wins:
        return found
    has_no_nan = ops.all_(~ops.is_nan(value))
    return ops.build_cond(
        has_no_nan, lambda: found, lambda: reduced(arrays, initial, axes, combiner)
    )
