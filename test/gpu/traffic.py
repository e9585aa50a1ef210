"""Counts the kernels in optimized HLO, and the bytes that they move to and from memory.

A kernel reads each element that it needs once: repeats are taken to hit a cache. A sort or a
library's call counts as one kernel and one pass, though it takes more. So these are lower bounds.
"""

import json
from collections import Counter
from dataclasses import dataclass, field

from gpu import elementwise

_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier"}
_READ_WHOLE = {"reduce", "dot", "sort", "custom-call"}
_UPDATES = {"scatter": 2, "dynamic-update-slice": 1}
"""These write in place. The position of the operand that they write."""


@dataclass
class Traffic:
    kernels: int = 0
    moved: int = 0
    longest_sort: int = 0
    open_loops: int = 0
    """Loops whose length the data decides. Each counts as one iteration."""
    reads: Counter = field(default_factory=Counter)
    """The bytes read of each argument, by its position."""


def _written(x):
    if x.opcode in ("tuple", "bitcast"):
        return sum(map(_written, x.operands))
    if x.opcode == "fusion":
        return _written(x.called()[0].root)
    if x.opcode in _UPDATES:
        return x.operands[_UPDATES[x.opcode]].shape.nbytes
    return sum(shape.nbytes for shape in x.shapes[: 1 if x.opcode == "custom-call" else None])


def _elements_read(x, wanted):
    """Of each operand, where so many elements of the result are wanted."""
    sizes = [operand.shape.size for operand in x.operands]
    if x.opcode == "fusion":
        (inner,) = x.called()
        # Elementwise users want the same elements. Each of the others may want its own.
        shared, own = Counter({inner.root: wanted}), Counter()
        for y in reversed(inner.instructions):
            shared[y] = min(shared[y] + own[y], y.shape.size)
            for operand, count in zip(y.operands, _elements_read(y, shared[y]), strict=True):
                if y.opcode in elementwise.RULES:
                    shared[operand] = max(shared[operand], count)
                else:
                    own[operand] += count
        return [shared[parameter] for parameter in inner.parameters]
    if x.opcode in _UPDATES:
        joins = x.opcode == "scatter" and x.called()[0].root.opcode != "parameter"
        return [min(sizes[0], sizes[2]) if joins else 0, *sizes[1:]]
    if x.opcode in _READ_WHOLE or x.opcode == "tuple":
        return sizes
    return [min(wanted, size) for size in sizes]


def _count(computation, traffic, times, is_entry=False):
    for x in computation.instructions:
        if x.opcode == "while":
            known = json.loads(x.attrs.get("backend_config", "{}")).get("known_trip_count")
            traffic.open_loops += not known
            for part in x.called("body") if known else x.called():
                _count(part, traffic, times * int(known["n"] if known else 1))
        elif x.opcode == "conditional":
            _count(min(x.called(), key=lambda branch: len(branch.instructions)), traffic, times)
        elif x.opcode in ("call", "async-start"):
            _count(*x.called(), traffic, times)
        elif x.opcode not in _FREE and not x.opcode.endswith("-done"):
            traffic.kernels += times
            traffic.moved += times * _written(x)
            for operand, count in zip(x.operands, _elements_read(x, x.shape.size), strict=True):
                traffic.moved += times * count * operand.shape.dtype.itemsize
                while operand.opcode == "bitcast":
                    (operand,) = operand.operands
                if is_entry and operand.opcode == "parameter":
                    traffic.reads[int(operand.inside)] += count * operand.shape.dtype.itemsize


def traffic_of(module):
    """A branch counts as its shorter side."""
    traffic = Traffic()
    _count(module.entry, traffic, 1, is_entry=True)
    sorts = [x for x in module.entry.walk() if x.opcode == "sort"]
    traffic.longest_sort = max((x.shape.dims[x.numbers("dimensions")[0]] for x in sorts), default=0)
    return traffic
