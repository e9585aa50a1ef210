"""A kernel that adds rows into a table, as a sparse gradient and the gradient of a lookup need."""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.targets.native import thresholds
from edgewise.passes.targets.native.regions import kernel

form_sums = RuleSet(repeat=False)


@form_sums.rule(ops.scatter, on=dtypes.INTEGER | {dtypes.f32, dtypes.f64})
def add_rows(op: Op) -> Replacement:
    """Each row's terms are added in their order."""
    if (op.attrs["combine"], op.axes) != ("add", (0,)):
        return None
    table, updates, indices = op.operands
    if not (table.type.is_static and updates.type.is_static) or table in (updates, indices):
        return None
    count, size = int(indices.type.size), int(updates.type.size)
    if size < max(thresholds.SMALL, count * thresholds.SHORTEST_RUN) or not table.type.size:
        return None
    operands = ops.reshaped(updates, (count, *table.shape[1:])), ops.reshaped(indices, (count,))
    return kernel(lambda: ops.scatter.many(table, *operands, **op.attrs), [table], family="scatter")
