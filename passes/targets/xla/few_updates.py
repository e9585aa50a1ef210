"""Combines a few updates with just the rows that they name, and then sets those rows.

Otherwise a whole half-precision table is widened: by `long-sums` for a sum, and by XLA's CPU
backend for any scatter of bfloat16 (jaxlib 0.10). Rows that are only set can move as bits.
"""

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op
from edgewise.ir.ops.indexing import COMBINERS, SORTING_COST, ordinals
from edgewise.passes.legalize.long_sums import first_alike
from edgewise.passes.rewriter import Replacement, RuleSet

few_updates = RuleSet(repeat=False)

_PASSES = 4
"""Over the named rows: they are read, widened, combined and written."""


@few_updates.rule(ops.scatter, on=dtypes.HALF)
def combine_named_rows(op: Op) -> Replacement:
    """Each position meets the same updates, in the same order."""
    x, updates, *indices = op.operands
    axes, combine, count = op.attrs["axes"], op.attrs["combine"], indices[0].type.size
    is_unique, join = op.attrs["unique"] or count == 1, COMBINERS[combine]
    is_widened = x.dtype == dtypes.bf16 or (combine == "add" and not op.attrs["unique"])
    cost = _PASSES * updates.type.size + (0 if is_unique else SORTING_COST * count)
    if not join or not is_widened or count == 0 or not dims.at_least(x.type.size, cost + 1):
        return None
    rows = ops.gather(x, *indices, axes=axes)
    if is_unique:
        return ops.scatter(x, join(rows, updates), *indices, axes=axes, unique=True)
    first, shape = first_alike(op), (count, *updates.shape[indices[0].rank :])
    rows = ops.scatter(
        ops.reshaped(rows, shape), ops.reshaped(updates, shape), first, axes=(0,), combine=combine
    )
    is_first = ops.reshaped(ops.eq(first, ordinals(first)), indices[0].shape)
    indices[0] = ops.select(is_first, indices[0], -1)
    return ops.scatter(x, ops.reshaped(rows, updates.shape), *indices, axes=axes, unique=True)
