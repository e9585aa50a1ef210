"""Restates ops as others that a kernel takes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op
from edgewise.ir.core import Value
from edgewise.ir.keys import EXTREMES, LARGEST, Order, moved_along
from edgewise.ir.ops.indexing import flat_position
from edgewise.ir.ops.rules import Axes, other_axes, pick
from edgewise.passes.targets.native import thresholds
from edgewise.passes.targets.native.lookups import pays_as_search
from edgewise.passes.targets.native.regions import Read
from edgewise.passes.targets.native.selection import (
    LONGEST_NETWORK,
    length_of,
    pays_as_extreme,
    with_one_axis,
)
from edgewise.passes.targets.native.sites import New, Replace, Site, SiteRules
from edgewise.passes.targets.native.totals import REAL, pays_as_tally

MOST_PLACES = 32
"""A kth takes a pass for every other place. A sort takes as long as about half so many."""
_DEEPEST = 8

prepare = SiteRules()


@prepare.rule(*EXTREMES)
def in_two_steps(site: Site) -> Replace | None:
    """The first best element is the first best of the rows' own, in the first row that has one."""
    op = site.op
    if len(op.axes) < 2 or not pays_as_extreme(site) or with_one_axis(site):
        return None

    def replace(new: New) -> list[Value]:
        x, (*others, last) = new[op.operands[0]], op.axes
        if op.kind in (ops.max_, ops.min_):
            return [op.kind(op.kind(x, axes=(last,)), axes=tuple(others))]
        pair = ops.max_with_index if op.kind in LARGEST else ops.min_with_index
        merged = op.attrs.get("merged", False)
        values, columns = pair.many(x, axes=(last,), merged=merged)
        best, row = pair.many(values, axes=tuple(others), merged=merged)
        columns = ops.transposed(columns, (*other_axes(others, columns.rank), *others))
        columns = ops.reshaped(columns, (*row.shape, math.prod(pick(x.type.static_shape, others))))
        column = ops.take_along(columns, ops.reshaped(row, (*row.shape, 1)), row.rank)
        index = row * int(x.shape[last]) + ops.reshaped(column, row.shape)
        return [best, ops.cast(index, op.attrs["dtype"])][-len(op.results) :]

    return replace


@prepare.rule(ops.kth)
def many_places_by_sort(site: Site) -> Replace | None:
    op, axis = site.op, site.op.attrs["axis"]
    if op.results[0].shape[axis] <= MOST_PLACES or length_of(op) <= LONGEST_NETWORK:
        return None

    def replace(new: New) -> list[Value]:
        x, places = (new[y] for y in op.operands)
        ordered = ops.sort.many(x, ops.iota(axis=axis, shape=x.shape, dtype=dtypes.i64), axis=axis)
        return [moved_along(y, places, axis) for y in ordered]

    return replace


@prepare.rule(ops.dot)
def matrix_times_vector(site: Site) -> Replace | None:
    """It is the sum of their products, which half precision takes in float32.

    XLA is a little faster on floats that lie in its own memory as they are needed.
    """
    op = site.op
    sides = zip(op.operands, ("left", "right"), strict=True)
    (vector, own), (matrix, side) = sorted(sides, key=lambda pair: pair[0].type.size)
    batch, summed = op.attrs[f"{side}_batch"], op.attrs[side]
    shared = pick(matrix.shape, batch + summed)
    if len(summed) != 1 or math.prod(shared) != vector.type.size or matrix.dtype not in REAL:
        return None
    if matrix.type.size < thresholds.SMALLEST_MATRIX or shared[-1] < thresholds.SHORTEST_RUN:
        return None
    source = Read.of(matrix).source
    is_converted = matrix.dtype not in (dtypes.f32, dtypes.f64) or source.made_by(ops.convert)
    if not is_converted and not site.terms(matrix)[0].is_lent(site.lent):
        return None

    def in_order(x: Value, batch: Axes, summed: Axes) -> Value:
        order = [*batch, *other_axes(batch + summed, x.rank), *summed]
        return ops.cast(ops.transposed(x, order), dtypes.widened(x.dtype))

    def replace(new: New) -> list[Value]:
        a = in_order(new[matrix], batch, summed)
        b = ops.reshaped(in_order(new[vector], op.attrs[f"{own}_batch"], op.attrs[own]), shared)
        products = a * ops.spread(b, a.shape, [*range(len(batch)), a.rank - 1])
        total = ops.cast(ops.sum_(products, axes=(a.rank - 1,)), matrix.dtype)
        return [ops.reshaped(total, op.result.shape)]

    return replace


@prepare.rule(ops.scatter)
def scatter_into_vector(site: Site) -> Replace | None:
    op, (table, updates, *indices) = site.op, site.op.operands
    if not pays_as_tally(op) or (table.rank, updates.rank) == (1, 1):
        return None

    def replace(new: New) -> list[Value]:
        x, terms, *each = (ops.reshaped(new[y], [y.type.size]) for y in op.operands)
        # The kernel drops a lone index that is out of range by itself.
        index = flat_position(each, pick(table.shape, op.axes)) if len(indices) > 1 else each[0]
        found = ops.scatter(x, terms, index, **{**op.attrs, "axes": (0,)})
        return [ops.reshaped(found, table.shape)]

    return replace


@prepare.rule(ops.search)
def search_ranks(site: Site) -> Replace | None:
    op, order = site.op, Order(site.op.operands[0].dtype)
    if order.dtype in dtypes.INTEGER or not pays_as_search(op):
        return None
    return lambda new: [ops.search(*(order.rank_of(new[x]) for x in op.operands), **op.attrs)]


def _reads_argument(site: Site) -> bool:
    is_large = site.op.operands[0].type.size >= thresholds.SMALLEST_SUMMED
    return bool(site.lent) and is_large and site.term.is_lent(site.lent)


@prepare.rule(ops.reduce)
def all_as_least(site: Site) -> Replace | None:
    op, (x, start, *_) = site.op, site.op.operands
    combiner = op.attrs["combiner"]
    last = combiner.results[0].made_by(ops.and_)
    is_all = x.dtype == dtypes.bool_ and last and last.operands == combiner.params
    if not is_all or not ops.splat_value(start) or not _reads_argument(site):
        return None
    return lambda new: [ops.min_(new[x], axes=op.axes)]


@prepare.rule(ops.check)
def check_first_failure(site: Site) -> Replace | None:
    """The details are computed only at the first position that fails."""
    op, (ok, *details) = site.op, site.op.operands
    if not ok.rank or not _reads_argument(site):
        return None

    def replace(new: New) -> Sequence[Value]:
        axes, shape = tuple(range(ok.rank)), ok.type.static_shape
        holds, first = ops.min_with_index.many(new[ok], axes=axes)
        place = [ops.rem(first / math.prod(shape[a + 1 :]), shape[a]) for a in axes]

        @functools.cache
        def there(x: Value, depth: int) -> Value:
            if (number := ops.splat_value(x)) is not None:
                return ops.splat(number, x.type.with_shape(()))
            if depth and x.op and x.op.kind.elementwise:
                return copy_op(x.op, [there(y, depth - 1) for y in x.op.operands])[0]
            return ops.gather(x, *place, axes=axes)

        return copy_op(op, [holds, *(there(new[x], _DEEPEST) for x in details)])

    return replace
