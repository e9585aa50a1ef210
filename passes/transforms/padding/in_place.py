"""Finds the selections and slices whose elements need not move to the start of their axis.

That is so where no op can tell where they lie. Taking them then costs nothing but a mask.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from typing import NamedTuple

from edgewise.ir import dims, ops
from edgewise.ir.calls import open_calls
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.dims import Dim
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import pick
from edgewise.passes.rewriter import remove_dead_code
from edgewise.passes.transforms.padding.bucket import sizes_in
from edgewise.passes.transforms.padding.layout import groups

_BLIND = {
    *(ops.constant, ops.dim, ops.broadcast, ops.transpose, ops.barrier, ops.check),
    *(ops.sum_, ops.max_, ops.min_, ops.reduce, ops.dot, ops.cond, ops.while_, ops.call),
    *(ops.bind, ops.count, ops.compress, ops.expand),
}


class Place(NamedTuple):
    """Where the elements lie on an axis of size `whole`: from `start` on, or for 0 under a mask."""

    whole: Dim
    start: Dim = 0


def sizes_in_place(function: Function, varies: Callable[[Dim], bool]) -> dict[Dim, Place]:
    function = remove_dead_code(_flat(function))
    every = list(function.walk())
    used = {x for op in every for x in op.operands}
    used.update(function.results, *(x.results for op in every for x in op.regions.values()))
    places: defaultdict[Dim, set[Place]] = defaultdict(set)
    packed = {size for x in function.results for size in x.shape}
    numbered = set()
    for op in every:
        if op.kind is ops.count:
            places[op.attrs["size"]].add(Place(op.operands[0].shape[0]))
        elif op.kind is ops.iota:
            numbered.add(op.result.shape[op.attrs["axis"]])
        elif op.kind in (ops.slice_, ops.pad):
            for size, place, step in _parts(op):
                places[size].add(place)
                packed.update(
                    [place.whole] if step == 1 and _is_worth(size, place) else [place.whole, size]
                )
        else:
            packed.update(_counted_along(op, used))
    found = {size: x.pop() for size, x in places.items() if len(x) == 1 and size not in packed}
    return {
        size: place
        for size, place in found.items()
        if varies(size) and (varies(place.start) or (place.start == 0 and size not in numbered))
    }


def _flat(function: Function) -> Function:
    """Unlike `inline_calls`, this keeps the rules of derivatives, which are padded too."""
    return open_calls(function, _flat)[0]


def _parts(op: Op) -> Iterator[tuple[Dim, Place, int]]:
    """For each axis that a slice or a pad changes: the part's size, its place and its step."""
    whole, part = (op.operands[0], op.result)[:: 1 if op.kind is ops.slice_ else -1]
    axes = zip(
        part.shape, whole.shape, op.attrs["start"], steps(op.attrs["step"], part.rank), strict=True
    )
    return (
        (n, Place(size, at), step) for n, size, at, step in axes if (n, at, step) != (size, 0, 1)
    )


def _is_worth(size: Dim, place: Place) -> bool:
    """Not for a short slice of a long axis. And wherever the size is known, its start must be."""
    names = dims.data_sizes_in(place.start)
    is_short = dims.at_least(dims.upper_bound(place.whole), 2 * dims.upper_bound(size) + 1)
    return bool(names) and names <= dims.data_sizes_in(size) and not is_short


def _counted_along(op: Op, used: Set[Value]) -> Iterable[Dim]:
    """The sizes of the axes on which it matters to this op where an element lies."""
    if (
        op.kind is ops.eq
        and len(sides := [x.op for x in op.operands if x.op and x.made_by(ops.dim)]) == 2
    ):
        return [x.attrs["size"] for x in sides]  # Sizes that must be equal pair their elements up.
    if op.kind is ops.check and op.attrs["formatted"]:
        return sizes_in(op)
    if op.kind.elementwise or op.kind in _BLIND:
        return []
    if op.kind is ops.kth and op.results[1] not in used:
        return pick(op.operands[1].shape, op.axes)
    if op.kind is ops.reshape:
        runs = groups(op.operands[0].shape, op.result.shape)
        return [n for old, new in runs if old != new or len(old) > 1 for n in (*old, *new)]
    if op.kind in (ops.gather, ops.scatter):
        return pick(op.operands[0].shape, op.axes)
    if op.kind is ops.search:
        return op.operands[0].shape
    if op.kind is ops.scan:
        return [op.attrs["length"]]
    if Trait.ALONG_AXES in op.kind.traits:
        arrays = [x for x in (*op.operands, *op.results) if x.rank == op.operands[0].rank]
        return [size for x in arrays for size in pick(x.shape, op.axes)]
    return sizes_in(op)
