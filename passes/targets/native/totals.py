"""Kernels for sums, running totals, segments, packing, and scatters of single elements."""

from __future__ import annotations

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.indexing import IN_TURN
from edgewise.ir.packing import mask_of, packed
from edgewise.ir.segments import by_segments, starts_of
from edgewise.passes.targets.native import thresholds
from edgewise.passes.targets.native.regions import kernel
from edgewise.passes.targets.native.selection import length_of, lies_across, reduction
from edgewise.passes.targets.native.sites import New, Replace, Site, SiteRules

REAL = dtypes.INTEGER | dtypes.FLOAT
BINS_PER_UPDATE = 4
"""A larger table is left to XLA, which does not pass over it."""

totals = SiteRules()


@totals.rule(ops.sum_)
def sum_along(site: Site) -> Replace | None:
    """XLA adds floats as fast, if they lie in its own memory and are no products with a vector."""
    op, (x,) = site.op, site.op.operands
    if x.dtype not in REAL or x.type.size < thresholds.SMALLEST_SUMMED or not site.term.reads():
        return None
    if length_of(op) < max(2, thresholds.SHORTEST_RUN * (x.rank - 1 in op.axes)):
        return None
    product = x.made_by(ops.mul)
    is_with_vector = product and any(y.made_by(ops.broadcast) for y in product.operands)
    pays = x.dtype in dtypes.INTEGER or is_with_vector or site.term.is_lent(site.lent)
    return reduction(site, "sum") if pays else None


@totals.rule(ops.cumsum, ops.running)
def running_total(site: Site) -> Replace | None:
    op, (x,) = site.op, site.op.operands
    if x.dtype not in dtypes.ORDERED or x.type.size < thresholds.SMALL or not site.term.reads():
        return None

    def body(new: New) -> tuple[Value, ...]:
        return op.kind.many(site.term.build(x.type.static_shape, new), **op.attrs)

    is_long = length_of(op) >= thresholds.SHORTEST_RUN
    return (lambda new: kernel(lambda: body(new), family="scan")) if is_long else None


@totals.rule(ops.scatter)
def segments(site: Site) -> Replace | None:
    """Where the rows lie across memory, XLA takes many at a time."""
    op, rows, starts = site.op, site.op.operands[1], starts_of(site.op)
    if starts is None or rows.dtype not in dtypes.ORDERED or rows.type.size < thresholds.SMALL:
        return None
    (term,) = site.terms(rows)
    if not term.reads() or lies_across(term.largest(site.lent), 0):
        return None

    def body(new: New) -> list[Value]:
        terms = term.build(rows.type.static_shape, new)
        return [by_segments(terms, new[starts], op.attrs["combine"])]

    return lambda new: kernel(lambda: body(new), family="segments")


@totals.rule(ops.scatter)
def pack(site: Site) -> Replace | None:
    x, mask = site.op.operands[1], mask_of(site.op)
    if mask is None or x.dtype not in dtypes.ORDERED or x.type.size < thresholds.SMALL:
        return None
    counter = x.made_by(ops.iota)
    terms, shape = site.terms(mask) if counter else site.terms(mask, x), x.type.static_shape

    def body(new: New) -> list[Value]:
        kept, *elements = (term.build(shape, new) for term in terms)
        return [packed(ops.iota(**counter.attrs) if counter else elements[0], kept)]

    return (lambda new: kernel(lambda: body(new), family="pack")) if terms[0].reads() else None


def pays_as_tally(op: Op) -> bool:
    """Few floats are added in their own type, as by NumPy, and a kernel would widen them."""
    table, updates, index, *_ = op.operands
    is_widened = table.dtype in dtypes.FLOAT and op.attrs["combine"] == "add"
    fewest = IN_TURN + 1 if is_widened else thresholds.SMALL
    count = int(index.type.size)
    return (
        table.dtype in dtypes.ORDERED
        and updates.type.size == count >= max(fewest, int(table.type.size) / BINS_PER_UPDATE)
        and not (is_widened and op.attrs["unique"])
    )


@totals.rule(ops.scatter)
def tally(site: Site) -> Replace | None:
    op, (table, *operands) = site.op, site.op.operands
    if not pays_as_tally(op) or (table.rank, operands[0].rank) != (1, 1):
        return None
    terms, shape = site.terms(*operands), operands[0].type.static_shape

    def body(new: New) -> tuple[Value, ...]:
        return ops.scatter.many(new[table], *(x.build(shape, new) for x in terms), **op.attrs)

    has_reads = any(term.reads() for term in terms)
    return (lambda new: kernel(lambda: body(new), family="tally")) if has_reads else None
