"""`sort` and `top_k`. A comparator that orders by keys becomes our sort, which the passes know."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from edgewise.frontend.stablehlo.elementwise import total_order
from edgewise.frontend.stablehlo.probes import (
    Pair,
    applied,
    needed_for,
    only_orders,
    total_ranks,
    trial,
)
from edgewise.frontend.stablehlo.translation import Foreign, imports
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Function, Value
from edgewise.ir.keys import index_dtype_for


class Key(NamedTuple):
    value: Value
    """In the comparator, as a function of the left element."""
    descending: bool
    is_total: bool
    """Whether the signs of zeros and of NaN count."""


@imports("sort")
def _sort(op: Foreign, *arrays: Value) -> Sequence[Value]:
    axis = op.attrs.get("dimension", -1) % arrays[0].rank
    return _sorted(arrays, axis, op.regions[0].on_scalars)


@imports("@ApproxTopK")
def _approximate_top_k(op: Foreign, *operands: Value) -> Sequence[Value]:
    """Exact, as in XLA on a CPU. The later operands are initial values."""
    arrays, axis = operands[: len(op.types)], range(op.type.rank)[op.attrs["reduction_dim"]]
    comparator = op.regions[0].on_scalars
    if comparator.param_types != [x.type.with_shape(()) for x in arrays for _ in "ab"]:
        raise op.refusal("its comparator does not fit its operands", "mend the module")
    found = _sorted(arrays, axis, comparator)
    return [ops.slice_axis(x, axis, 0, op.type.shape[axis]) for x in found]


@imports("chlo.top_k", "@mhlo.topk")
def _top_k(op: Foreign, x: Value) -> Sequence[Value]:
    axis = x.rank - 1
    attrs = {"k": op.type.shape[-1], "axis": axis, "largest": bool(op.attrs.get("largest", True))}
    values, index = ops.top_k.many(keys := total_order(x), **attrs)
    return values if keys is x else ops.take_along(x, index, axis), ops.cast(index, dtypes.i32)


def _sorted(arrays: Sequence[Value], axis: int, comparator: Function) -> Sequence[Value]:
    if (keys := _keys(comparator)) is None:
        return _by_network(arrays, axis, comparator)
    for key in reversed(keys):  # Each sort is stable, and so keeps the order of those before.
        steps = tuple(needed_for([key.value], comparator))
        part = dataclasses.replace(comparator, ops=steps, results=(key.value,))
        (by,) = applied(part, [x for x in arrays for _ in "ab"])
        by = total_order(by) if key.is_total else by
        moved = list(dict.fromkeys([by, *arrays]))
        found = ops.sort.many(*moved, axis=axis, descending=key.descending)
        arrays = [found[moved.index(x)] for x in arrays]
    return arrays


def _compared(comparator: Function) -> list[Pair] | None:
    """What is ordered: parameters, or the same function of the left ones and of the right ones."""
    forms: dict[Hashable, int] = {}
    form = {x: forms.setdefault(i // 2, len(forms)) for i, x in enumerate(comparator.params)}
    sides = {x: {i % 2} for i, x in enumerate(comparator.params)}
    for op in comparator.ops:
        attrs = [x.tobytes() if isinstance(x, np.ndarray) else x for x in op.attrs.values()]
        what = op.attrs["name"] if op.kind is ops.call else tuple(attrs)
        for i, x in enumerate(op.results):
            key = op.kind, what, i, x.dtype, *map(form.get, op.operands)
            form[x] = forms.setdefault(key, len(forms))
            sides[x] = {side for y in op.operands for side in sides[y]}
    leaves = {x for x in form if sides[x] and not (x.op and only_orders(x.op))}
    read = {x for op in needed_for(comparator.results, comparator, leaves) for x in op.operands}
    left, right = (
        sorted((x for x in leaves & read if sides[x] == {side}), key=form.__getitem__)
        for side in (0, 1)
    )
    is_mirrored = list(map(form.get, left)) == list(map(form.get, right))
    return list(zip(left, right, strict=True)) if is_mirrored else None


def _orders(x: np.ndarray) -> list[tuple[np.ndarray, bool]]:
    """Ranks in each order that we can sort by, and whether that is the total one."""
    if x.dtype not in dtypes.FLOAT:
        return [(x, False)]
    with np.errstate(invalid="ignore"):
        ranks = np.where(x != x, 2**63 - 1, total_ranks(np.where(x == 0, abs(x), x)).astype("i8"))
    # By `<` alone a NaN ties with everything. That is no order, so any place for it is right.
    return [(ranks, False), (total_ranks(x), True), (x, False)]


def _keys(comparator: Function) -> list[Key] | None:
    """Those by which it orders, the first foremost. None if that is not what it does."""
    pairs = _compared(comparator)
    if pairs is None or not (cases := trial(comparator, pairs)):
        return None
    is_before, keys = cases[comparator.results[0]], []
    # The later keys are found first, on the cases in which all before them tie.
    wanted = np.zeros_like(is_before)
    for i, (left, right) in reversed(list(enumerate(pairs))):
        a, b = cases[left], cases[right]
        tied = (0,) * (2 * i)
        orders = zip(_orders(a), _orders(b), strict=True)
        for ((x, is_total), (y, _)), descending in itertools.product(orders, (False, True)):
            with np.errstate(invalid="ignore"):
                found = (x > y if descending else x < y) | ((x == y) & wanted)
            if np.array_equal(found[tied], is_before[tied]):
                keys.append(Key(left, descending, is_total))
                wanted = found
                break
        else:
            return None
    return keys[::-1]


def _by_network(arrays: Sequence[Value], axis: int, comparator: Function) -> Sequence[Value]:
    """A bitonic sort, for any comparator. It takes log2(n)**2 / 2 passes, and is stable.

    Each pass pairs the places that differ by a mask. A place past the end would hold the last
    element, and so never gives way.
    """
    shape, length = arrays[0].shape, int(arrays[0].shape[axis])
    if length < 2:
        return arrays
    places = ops.iota(axis=axis, shape=shape, dtype=index_dtype_for(2 * length))
    levels = range((length - 1).bit_length())
    masks = [x for n in levels for x in (2 ** (n + 1) - 1, *(2**m for m in reversed(range(n))))]

    def exchange(order: Value, mask: Value) -> list[Value]:
        partner = places ^ ops.spread(mask, shape)
        other, is_low = ops.take_along(order, partner, axis), places < partner
        low, high = ops.select(is_low, order, other), ops.select(is_low, other, order)
        pairs = [[ops.take_along(x, i, axis) for i in (low, high)] for x in arrays]
        (is_before,) = applied(comparator, [x for pair in pairs for x in pair])
        (is_after,) = applied(comparator, [x for pair in pairs for x in pair[::-1]])
        swaps = ops.select(ops.eq(is_before, is_after), low > high, is_after)
        return [ops.select(swaps & (partner < length), other, order)]

    steps = ops.literal(np.array(masks, places.dtype))
    (order,) = ops.build_scan(exchange, [places], [steps], len(masks))
    return [ops.take_along(x, order, axis) for x in arrays]
