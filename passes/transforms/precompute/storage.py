"""Chooses which values on the way from the constants to the program's arguments are stored.

A summary of a table is always stored, whatever its size, since the table may be private. Any other
value is stored only in exchange for as many bytes. So a broadcast or a dequantized table is not.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping

from edgewise.ir import ops
from edgewise.ir.core import Op, Trait, Value
from edgewise.passes.transforms.precompute.constants import Constants, maker

_REARRANGE = frozenset(
    {ops.pad, ops.concat, ops.gather, ops.scatter, ops.cumsum, ops.running, ops.barrier}
)


def choose_stored(constants: Constants) -> set[Value]:
    """The values that become constants."""
    used = constants.read.union(*(known.operands for known in constants.ops.values()))
    sizes = {op: sum(_nbytes(x) for x in op.results if x in used) for op in constants.ops}
    # A table that the file holds anyway has nothing to hide, so a second round drops its parts.
    shipped, _ = _choose(constants, sizes, constants.read)
    needed, stored = _choose(constants, sizes, shipped)
    return {x for x in needed if maker(x) in stored and not x.made_by(ops.constant)}


def _choose(
    constants: Constants, sizes: Mapping[Op, int], shipped: set[Value]
) -> tuple[set[Value], set[Op]]:
    """The values that the program will have, and the ops whose results it need not compute."""
    stored = _summaries(constants, sizes, shipped)
    funnels = _post_dominators(constants, stored)
    saved: Counter[Op | None] = Counter()
    for op, funnel in reversed(funnels.items()):
        if sizes[op] <= saved[op] and constants.ops[op].is_worth_computing:
            stored.add(op)
        saved[funnel] += sizes[op] if op in stored else saved[op]
    needed = set(constants.read)
    for op in funnels:
        if op not in stored and not needed.isdisjoint(op.results):
            needed.update(constants.ops[op].operands)
    return needed, stored


def _nbytes(x: Value) -> int:
    value = ops.constant_value(x)
    return x.type.nbytes if value is None else value.nbytes


def _summaries(constants: Constants, sizes: Mapping[Op, int], shipped: set[Value]) -> set[Op]:
    """The constants, and the ops that combine or shrink a table which the file can do without."""
    found: set[Op] = set()
    table_bytes: dict[Value, int] = {}
    for op, known in constants.ops.items():
        source = max((table_bytes[x] for x in known.operands), default=0)
        is_number = known.is_cheap and all(x.type.size == 1 for x in op.results)
        is_summary = source and (sizes[op] < source or _combines(op))
        if op.kind is ops.constant or is_number or is_summary:
            found.add(op)
        for x in op.results:
            is_table = _nbytes(x) > x.dtype.itemsize and x not in shipped
            table_bytes[x] = _nbytes(x) * is_table if op in found else source
    return found


def _combines(op: Op) -> bool:
    if op.kind is ops.dot:  # An outer product does not.
        return any(op.operands[0].shape[axis] != 1 for axis in op.attrs["left"])
    return not (op.kind.traits & (Trait.ELEMENTWISE | Trait.MOVES) or op.kind in _REARRANGE)


def _post_dominators(constants: Constants, stored: set[Op]) -> dict[Op, Op | None]:
    """For each op that is still needed, last first: the next that all its uses go through."""
    found: dict[Op, Op | None] = {}
    readers: defaultdict[Op, list[Op | None]] = defaultdict(list)
    for x in constants.read:
        readers[maker(x)].append(None)

    def meet(a: Op | None, b: Op | None) -> Op | None:
        while a and b and a is not b:
            is_earlier = constants.ops[a].position < constants.ops[b].position
            a, b = (found[a], b) if is_earlier else (a, found[b])
        return a and b

    for op, known in reversed(constants.ops.items()):
        if readers[op]:
            found[op] = functools.reduce(meet, readers[op])
            for x in known.operands if op not in stored else ():
                readers[maker(x)].append(op)
    return found
