"""Finds the result that is the new value of each donated argument.

Only the caller's assignment knows for sure. The guess starts from the order of arguments and
results, and leaves it where the data flows otherwise, as in `state, params -> params, state`.
"""

import heapq
import operator
from collections.abc import Collection, Mapping, Sequence

from edgewise.ir import ops
from edgewise.ir.core import Function, Op
from edgewise.passes.flow import carried_count

Distances = Mapping[int, int]
"""How far a value is from each of the donated parameters that are nearest to it."""

_KEPT, _CHANGED, _UNRELATED = 1, 3, 2**30
"""An update such as `w - step` is nearer to w than a gradient such as `2 * w` is."""
_NEAREST = 6
_CARRYING = (ops.while_, ops.scan, ops.adamax)
_KEEPING_FIRST = (ops.sub, ops.scatter, ops.reshape, ops.convert, ops.clip)
_KEEPING_ANY = (ops.add, ops.select, ops.maximum, ops.minimum)


def successors(function: Function, donated: Collection[int]) -> dict[int, int]:
    """For each donated parameter that gets one, the position of a result of its type."""
    if not donated:
        return {}
    starts = [{p: 0} if p in donated else {} for p in range(len(function.params))]
    distances = _distances(function, starts)
    waiting: dict[object, list[int]] = {}
    for p in sorted(donated, reverse=True):
        waiting.setdefault(function.params[p].type, []).append(p)
    in_order = {
        waiting[type].pop(): r for r, type in enumerate(function.result_types) if waiting.get(type)
    }
    links = [
        (p, r)
        for r, type in enumerate(function.result_types)
        for p in distances[r]
        if function.params[p].type == type
    ]
    # An argument that comes back as it is may have moved on purpose: `old, now -> now, new`.
    unchanged = {r for p, r in links if not distances[r][p]}
    others = [(p, r) for p, r in links if r not in unchanged and in_order.get(p) not in unchanged]
    if _improved(in_order, others, distances) == in_order:
        return in_order
    return _improved(in_order, links, distances)


def _improved(
    pairs: Mapping[int, int], links: Sequence[tuple[int, int]], distances: Sequence[Distances]
) -> dict[int, int]:
    """Trades partners along the links, for as long as that shortens the distances in all."""

    def cost(p: int | None, r: int | None) -> int:
        return 0 if p is None or r is None else distances[r].get(p, _UNRELATED)

    result_of: dict[int | None, int | None] = dict(pairs.items())
    param_of: dict[int | None, int | None] = {r: p for p, r in pairs.items()}
    has_traded = True
    while has_traded:
        has_traded = False
        for p, r in links:
            rival, own = param_of.get(r), result_of.get(p)
            if cost(p, r) + cost(rival, own) < cost(p, own) + cost(rival, r):
                result_of[p], result_of[rival], param_of[r], param_of[own] = r, own, p, rival
                has_traded = True
    return {p: r for p, r in result_of.items() if p is not None and r is not None}


def _distances(function: Function, params: Sequence[Distances]) -> list[Distances]:
    found = dict(zip(function.params, params, strict=True))
    for op in function.ops:
        operands = [found.get(x, {}) for x in op.operands]
        if any(operands):
            found.update(zip(op.results, _through(op, operands), strict=True))
    return [found.get(x, {}) for x in function.results]


def _through(op: Op, operands: Sequence[Distances]) -> list[Distances]:
    if op.kind is ops.cond:
        branches = (_distances(op.attrs[name], operands[1:]) for name in ("if_true", "if_false"))
        return [_nearest([(x, _KEPT) for x in both]) for both in zip(*branches, strict=True)]

    if op.kind in _CARRYING:
        carried = carried_count(op)
        return [
            _nearest([(operands[r], _KEPT)] if r < carried else []) for r in range(len(op.results))
        ]
    kept = len(operands) if op.kind in _KEEPING_ANY else int(op.kind in _KEEPING_FIRST)
    sources = [
        (x.type.size, (distances, _KEPT if i < kept else _CHANGED))
        for i, (x, distances) in enumerate(zip(op.operands, operands, strict=True))
    ]
    return [_nearest([way for size, way in sources if size == x.type.size]) for x in op.results]


def _nearest(sources: Sequence[tuple[Distances, int]]) -> Distances:
    merged: dict[int, int] = {}
    for distances, step in sources:
        for p, distance in distances.items():
            merged[p] = min(distance + step, merged.get(p, _UNRELATED))
    return dict(heapq.nsmallest(_NEAREST, merged.items(), key=operator.itemgetter(1)))
