"""XLA's GPU backend fuses nothing into a reduction with too few results to fill the card.

It writes the operand out first, so an argmax moves three times its data (jaxlib 0.10 to 0.12).
"""

import math
from typing import NamedTuple

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import inline, region
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.rules import replaced
from edgewise.passes.rewriter import Replacement, RuleSet

split_reductions = RuleSet(repeat=False)


class _Limits(NamedTuple):
    results: int
    """So many give each core several blocks of threads."""
    shortest_part: int
    longest: int
    """XLA splits a longer axis itself."""


_ROWS = _Limits(2**9, 2**9, 2**14)
_COLUMNS = _Limits(2**15, 2**6, 2**12)  # A block of threads takes 32 of them.


@split_reductions.rule(ops.reduce, on=dtypes.INTEGER)
def reduce_in_parts(op: Op) -> Replacement:
    """Selections come here as reductions of integer keys."""
    arrays, initial = ops.split(op.operands, len(op.results))
    if not arrays[0].type.is_static or len(op.axes) != 1 or not op.attrs["identity"]:
        return None
    shape, axis = arrays[0].type.static_shape, op.axes[0] % arrays[0].rank
    limits = _ROWS if math.prod(shape[axis + 1 :]) == 1 else _COLUMNS
    if 0 in shape or shape[axis] > limits.longest:
        return None
    parts = min(limits.results // int(op.results[0].type.size), shape[axis] // limits.shortest_part)
    if parts < 2:
        return None
    length, rest = divmod(shape[axis], parts)

    def in_parts(x: Value) -> Value:
        whole = ops.slice_axis(x, axis, 0, parts * length)
        return ops.reshaped(whole, replaced(shape, axis, parts, length))

    def swapped(*scalars: Value) -> list[Value]:
        """XLA would merge two reductions that have the same combiner."""
        return inline(op.attrs["combiner"], [*scalars[len(arrays) :], *scalars[: len(arrays)]])

    found = ops.reduce.many(*map(in_parts, arrays), *initial, **{**op.attrs, "axes": (axis + 1,)})
    if rest:  # Padded positions would be folded into a constant as large as the operand.
        rests = (ops.slice_axis(x, axis, parts * length, rest) for x in arrays)
        found = tuple(ops.concat(*pair, axis=axis) for pair in zip(found, rests, strict=True))
    combiner, _ = region(swapped, op.attrs["combiner"].param_types)
    return ops.reduce.many(*found, *initial, **{**op.attrs, "combiner": combiner})
