"""Kernels for argmax and its kin, top_k, kth and sort, with the elementwise ops that feed them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op
from edgewise.ir.core import Op, Value
from edgewise.ir.keys import EXTREMES, moved_along
from edgewise.ir.ops.rules import pick
from edgewise.ir.strides import Strided
from edgewise.passes.targets.native import thresholds
from edgewise.passes.targets.native.regions import kernel
from edgewise.passes.targets.native.sites import New, Replace, Site, SiteRules

LONGEST_SORTED = 2**31
"""An entry has room for a position below this."""
LONGEST_NETWORK = 64
MOST_TIES_COUNTED = 1024
"""For each position that it gives, a network's kernel counts along the axis."""
LONGEST_WINDOW_NETWORK = 24
"""A longer sliding window is better kept sorted."""

selections = SiteRules()


def length_of(op: Op) -> int:
    return math.prod(pick(op.operands[0].type.static_shape, op.axes))


def lies_across(layout: Strided, axis: int) -> bool:
    """Whether a vector's worth of other elements lie between neighbours along the axis."""
    shape, strides, _ = layout
    nearer = [n for n, s in zip(shape, strides, strict=True) if 0 < abs(s) < abs(strides[axis])]
    return math.prod(nearer) >= 16


def with_one_axis(site: Site) -> tuple[int, ...] | None:
    """The operand's shape with the reduced axes joined, if that needs no copy."""
    op = site.op
    old, first, last = op.operands[0].type.static_shape, op.axes[0], op.axes[-1]
    if length_of(op) != math.prod(old[first : last + 1]):
        return None
    shape = (*old[:first], length_of(op), *old[last + 1 :])
    return shape if all(x.reshaped(shape) for x in site.term.layouts(site.lent)) else None


def reduction(site: Site, family: str) -> Replace | None:
    op, shape = site.op, with_one_axis(site)
    if shape is None:
        return None

    def replace(new: New) -> list[Value]:
        attrs = {**op.attrs, "axes": op.axes[:1]}
        found = kernel(lambda: op.kind.many(site.term.build(shape, new), **attrs), family=family)
        return [ops.reshaped(x, old.shape) for old, x in zip(op.results, found, strict=True)]

    return replace


def pays_as_extreme(site: Site) -> bool:
    op = site.op
    if length_of(op) == 1 or op.operands[0].type.size < thresholds.SMALL or not site.term.reads():
        return False
    copied = [read.source for read in site.term.reads() if read.source in site.lent]
    return length_of(op) > thresholds.FEW or any(x.dtype.itemsize >= 4 for x in copied)


@selections.rule(*EXTREMES)
def extreme(site: Site) -> Replace | None:
    return reduction(site, "reduce") if pays_as_extreme(site) else None


def _pays_as_sort(site: Site) -> bool:
    is_large = site.op.operands[0].type.size >= thresholds.SMALLEST_SORTED
    return is_large and 1 < length_of(site.op) <= LONGEST_SORTED and bool(site.term.reads())


def _suits_network(site: Site) -> bool:
    op, length = site.op, length_of(site.op)
    (shape, strides, _), (axis,) = site.term.largest(site.lent), op.axes
    steps = [stride for size, stride in zip(shape, strides, strict=True) if size > 1]
    is_sliding = op.kind is ops.kth and steps.count(strides[axis]) > 1
    positions = int(op.results[0].shape[axis]) if site.used != [op.results[0]] else 0
    return (
        length <= (LONGEST_WINDOW_NETWORK if is_sliding else LONGEST_NETWORK)
        and length * positions <= MOST_TIES_COUNTED
        and math.prod(shape) >= length * thresholds.FEWEST_NETWORK_ROWS
    )


def _is_better_by_blocks(site: Site) -> bool:
    """XLA reads long columns side by side, where a kernel would go down each. It sorts slowly."""
    op = site.op
    is_few = op.attrs["k"] <= thresholds.FEW and op.operands[0].dtype.itemsize <= 4
    return is_few and length_of(op) >= 256 and lies_across(site.term.largest(site.lent), op.axes[0])


@selections.rule(ops.top_k, ops.kth)
def some_places(site: Site) -> Replace | None:
    op = site.op
    if not _pays_as_sort(site):
        return None
    family = "network" if _suits_network(site) else op.kind.name
    if family == "top_k" and _is_better_by_blocks(site):
        return None
    terms = list(zip(site.terms(*op.operands), op.operands, strict=True))

    def body(new: New) -> list[Value]:
        found = copy_op(op, [term.build(x.type.static_shape, new) for term, x in terms])
        return [found[op.results.index(x)] for x in site.used]

    return (lambda new: kernel(lambda: body(new), family=family)) if terms[0][0].reads() else None


@selections.rule(ops.sort)
def sort(site: Site) -> Replace | None:
    """The other operands follow the keys by their positions."""
    op, used = site.op, site.used
    keys_result, axis = op.results[0], op.attrs["axis"]

    def body(new: New) -> Sequence[Value]:
        keys = site.term.build(op.operands[0].type.static_shape, new)
        if used == [keys_result]:
            return ops.sort.many(keys, **op.attrs)
        positions = ops.iota(axis=axis, shape=keys.shape, dtype=dtypes.i64)
        both = ops.sort.many(keys, positions, **op.attrs)
        return both if keys_result in used else both[1:]

    def replace(new: New) -> list[Value]:
        found = kernel(lambda: body(new), family="network" if _suits_network(site) else "sort")
        return [
            found[0] if x is keys_result else moved_along(new[old], found[-1], axis)
            for x, old in zip(op.results, op.operands, strict=True)
            if x in used
        ]

    return replace if _pays_as_sort(site) else None
