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
_COLUMNS = _Limits(2**17, 2**6, 2**12)  # A block of threads takes 32 of them.
_MOST_SHARED_BYTES = 11
"""A tile of wider elements fills the shared memory, and XLA then fuses nothing into its kernel."""
_LONGEST_UNSHARED = 31
"""One thread reduces so short a column."""


def _parts(shape: tuple[int, ...], axis: int, itemsize: int) -> tuple[int, int]:
    """How many parts the axis is split into, and their length. A rest may be left."""
    length, is_row = shape[axis], math.prod(shape[axis + 1 :]) == 1
    limits = _ROWS if is_row else _COLUMNS
    if 0 in shape:
        return 0, 0
    if not is_row and itemsize > _MOST_SHARED_BYTES and length > _LONGEST_UNSHARED:
        short = min(_LONGEST_UNSHARED, length // 2)
        return length // short, short
    if length > limits.longest:
        return 1, length
    parts = min(limits.results * length // math.prod(shape), length // limits.shortest_part)
    return parts, length // max(parts, 1)


@split_reductions.rule(ops.reduce, on=dtypes.INTEGER)
def reduce_in_parts(op: Op) -> Replacement:
    """Selections come here as reductions of integer keys."""
    arrays, initial = ops.split(op.operands, len(op.results))
    if not arrays[0].type.is_static or len(op.axes) != 1 or not op.attrs["identity"]:
        return None
    shape, axis = arrays[0].type.static_shape, op.axes[0] % arrays[0].rank
    parts, length = _parts(shape, axis, sum(x.dtype.itemsize for x in arrays))
    if parts < 2:
        return None
    rest = shape[axis] - parts * length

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
