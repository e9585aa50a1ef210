"""Kernels that read a table at places that are data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.strides import Strides
from edgewise.passes.targets.native import thresholds
from edgewise.passes.targets.native.lending import lendable
from edgewise.passes.targets.native.regions import Read, is_exact, kernel
from edgewise.passes.targets.native.sites import New, Replace, Site, SiteRules
from edgewise.passes.targets.native.terms import Term

searches, _gathers = SiteRules(), SiteRules()


def pays_as_search(op: Op) -> bool:
    keys = op.operands[1]
    return keys.type.size >= thresholds.SMALLEST_SORTED and not keys.made_by(ops.iota)


@searches.rule(ops.search)
def search(site: Site) -> Replace | None:
    op, (table, keys) = site.op, site.op.operands
    if not pays_as_search(op) or keys.dtype not in dtypes.INTEGER:
        return None
    (term,) = site.terms(keys)

    def body(new: New) -> tuple[Value, ...]:
        return ops.search.many(new[table], term.build(keys.type.static_shape, new), **op.attrs)

    return (lambda new: kernel(lambda: body(new), family="search")) if term.reads() else None


@_gathers.rule(ops.gather)
def take_elements(site: Site) -> Replace | None:
    op, (table, *indices) = site.op, site.op.operands
    if len(indices) < table.rank or table.dtype not in dtypes.ORDERED:
        return None
    if op.result.type.size < thresholds.SMALL:
        return None
    read, terms = Read.of(table), site.terms(*indices)
    together = Term(None, terms)
    if not together.reads() or not (read.source in site.lent or together.is_lent(site.lent)):
        return None

    def body(new: New) -> Sequence[Value]:
        shape = op.result.type.static_shape
        return copy_op(op, [read.build(new), *(term.build(shape, new) for term in terms)])

    return lambda new: kernel(lambda: body(new), family="take")


@_gathers.rule(ops.gather, ops.convert)
def gather_slices(site: Site) -> Replace | None:
    """A conversion that is its only use is part of it."""
    last, converts = site.op, site.op.kind is ops.convert
    op = last.operands[0].made_by(ops.gather) if converts else last
    if not op or not op.operands[0].type.is_static or op.result.dtype not in dtypes.ORDERED:
        return None
    user, *others = site.graph.users[op.result]
    is_converted = not others and user is not None and user.kind is ops.convert and is_exact(user)
    read = Read.of(op.operands[0])
    if converts and take_elements(Site(op, site.graph, site.lent)):
        return None
    if converts != is_converted or read.source not in site.lent:
        return None

    def body(new: New) -> list[Value]:
        found = copy_op(op, [read.build(new), *(new[index] for index in op.operands[1:])])
        return list(copy_op(last, found) if converts else found)

    return lambda new: kernel(lambda: body(new), family="gather")


def form_gathers(function: Function, offered: Mapping[int, Strides]) -> Function:
    """They serve to spare the copy of a large argument, so nothing but kernels may read it."""
    sizes = {i: function.params[i].type.nbytes for i in offered}
    large = {i: offered[i] for i in offered if sizes[i] >= thresholds.SMALLEST_GATHERED_BYTES}
    formed = _gathers(function, large) if large else function
    if formed is function or (spared := lendable(formed, large)) == large:
        return formed
    return _gathers(function, spared)
