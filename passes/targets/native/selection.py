"""Kernels for argmax and its kin, top_k and sort, with the elementwise ops that feed them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.keys import EXTREMES, LARGEST, from_bits, to_bits
from edgewise.ir.ops.rules import other_axes, pick
from edgewise.ir.strides import Strides
from edgewise.passes.targets.native import thresholds
from edgewise.passes.targets.native.regions import Build, Graph, Lent, kernel, passed_on, reformed
from edgewise.passes.targets.native.terms import Term, term_for

LONGEST_SORTED = 2**31
"""An entry has room for a position below this."""


def _with_one_axis(op: Op) -> tuple[int, ...] | None:
    """The operand's shape with the reduced axes joined, if they are neighbours."""
    shape, first, last = op.operands[0].type.static_shape, op.axes[0], op.axes[-1]
    if math.prod(pick(shape, op.axes)) != math.prod(shape[first : last + 1]):
        return None
    return (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])


def _in_two_steps(op: Op, new: dict[Value, Value]) -> Iterable[tuple[Value, Value]]:
    """The first best element is the first best of the rows' own, in the first row that has one."""
    x, (*others, last) = new[op.operands[0]], op.axes
    if op.kind in (ops.max_, ops.min_):
        return [(op.result, op.kind(op.kind(x, axes=(last,)), axes=tuple(others)))]
    pair = ops.max_with_index if op.kind in LARGEST else ops.min_with_index
    merged = op.attrs.get("merged", False)
    values, columns = pair.many(x, axes=(last,), merged=merged)
    best, row = pair.many(values, axes=tuple(others), merged=merged)
    columns = ops.transposed(columns, (*other_axes(others, columns.rank), *others))
    columns = ops.reshaped(columns, (*row.shape, math.prod(pick(x.type.static_shape, others))))
    column = ops.take_along(columns, ops.reshaped(row, (*row.shape, 1)), row.rank)
    index = ops.cast(row * int(x.shape[last]) + ops.reshaped(column, row.shape), op.attrs["dtype"])
    return zip(op.results, [best, index][-len(op.results) :], strict=True)


def _reduce(
    op: Op, term: Term, shape: tuple[int, ...], new: dict[Value, Value]
) -> Iterable[tuple[Value, Value]]:
    attrs = {**op.attrs, "axes": op.axes[:1]}
    found = kernel(lambda: op.kind.many(term.build(shape, new), **attrs), family="reduce")
    return [(old, ops.reshaped(x, old.shape)) for old, x in zip(op.results, found, strict=True)]


def _top_k(
    op: Op, term: Term, used: Sequence[Value], new: dict[Value, Value]
) -> Iterable[tuple[Value, Value]]:
    def body() -> list[Value]:
        found = copy_op(op, [term.build(op.operands[0].type.static_shape, new)])
        return [found[op.results.index(x)] for x in used]

    return zip(used, kernel(body, family="top_k"), strict=True)


def _sort(
    op: Op, term: Term, used: Sequence[Value], new: dict[Value, Value]
) -> Iterable[tuple[Value, Value]]:
    """The other operands follow the keys by their positions."""
    keys_result, axis = op.results[0], op.attrs["axis"]

    def body() -> Sequence[Value]:
        keys = term.build(op.operands[0].type.static_shape, new)
        if list(used) == [keys_result]:
            return ops.sort.many(keys, **op.attrs)
        positions = ops.iota(axis=axis, shape=keys.shape, dtype=dtypes.i64)
        both = ops.sort.many(keys, positions, **op.attrs)
        return both if keys_result in used else both[1:]

    def moved(result: Value) -> Value:
        x = new[op.operands[op.results.index(result)]]
        if result is keys_result:
            return found[0]
        if (iota := x.made_by(ops.iota)) and iota.attrs["axis"] == axis:
            return ops.cast(found[-1], x.dtype)
        bits = to_bits(x) if x.dtype in dtypes.FLOAT else x
        return from_bits(ops.take_along(bits, found[-1], axis), x.dtype)

    found = kernel(body, family="sort")
    return [(x, moved(x)) for x in used]


def _is_large(op: Op) -> bool:
    if op.kind not in (*EXTREMES, ops.top_k, ops.sort) or not op.axes:
        return False
    x = op.operands[0].type
    if not x.is_static or not op.results[0].type.is_static or not op.results[0].type.size:
        return False
    length = math.prod(pick(x.static_shape, op.axes))
    if op.kind in EXTREMES:
        return length > 1 and int(x.size) >= thresholds.SMALL
    return 1 < length <= LONGEST_SORTED and int(x.size) >= thresholds.SMALLEST_SORTED


def _is_better_unrolled(op: Op, term: Term, lent: Lent) -> bool:
    length = math.prod(pick(op.operands[0].type.static_shape, op.axes))
    if op.kind is ops.sort or length > thresholds.FEW:
        return False
    copied = [read.source for read in term.reads() if read.source in lent]
    return op.kind is ops.top_k or all(x.dtype.itemsize < 4 for x in copied)


def _is_across_memory(op: Op, term: Term, lent: Lent) -> bool:
    """A top_k of long columns. XLA reads those side by side, where a kernel would go down each."""
    layouts = (next(read.layouts(lent)) for read in term.reads())
    shape, strides, _ = max(layouts, key=lambda layout: layout.extent)
    nearer = [n for n, s in zip(shape, strides, strict=True) if abs(s) < abs(strides[op.axes[0]])]
    return math.prod(nearer) >= 16 and shape[op.axes[0]] >= 8 * op.attrs["k"]


def form_selections(function: Function, offered: Mapping[int, Strides]) -> Function:
    """Needs a canonical function. `offered` has the strides of the arguments that are NumPy's."""
    graph, lent = Graph(function), {function.params[i]: offered[i] for i in offered}
    builds: list[tuple[Op, Build]] = []
    splits: list[tuple[Op, Build]] = []
    for op in filter(_is_large, function.ops):
        term, used = term_for(op, graph), [x for x in op.results if graph.users[x]]
        if not term.reads() or not used or _is_better_unrolled(op, term, lent):
            continue
        if op.kind is ops.sort:
            builds.append((op, functools.partial(_sort, op, term, used)))
        elif op.kind is ops.top_k:
            if not _is_across_memory(op, term, lent):
                builds.append((op, functools.partial(_top_k, op, term, used)))
        elif (shape := _with_one_axis(op)) and all(x.reshaped(shape) for x in term.layouts(lent)):
            builds.append((op, functools.partial(_reduce, op, term, shape)))
        else:
            splits.append((op, functools.partial(_in_two_steps, op)))
    if splits:
        return form_selections(reformed(function, lambda op, name: op.attrs[name], splits), offered)

    def in_region(op: Op, name: str) -> Function:
        passed = {i: lent[x] for i, x in passed_on(op).items() if x in lent}
        return form_selections(op.attrs[name], passed)

    return reformed(function, in_region, builds)
