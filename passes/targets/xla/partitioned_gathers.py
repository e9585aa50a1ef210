"""XLA's partitioner may add up a gather's shards, which flushes subnormal numbers (jaxlib 0.12).

The schedules gather the elements that they order, so those move as bits.
"""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.ir.keys import from_bits, to_bits
from edgewise.passes.rewriter import Replacement, RuleSet

partitioned_gathers = RuleSet()


@partitioned_gathers.rule(ops.gather, ops.windows, on=dtypes.FLOAT)
def gather_bits(op: Op) -> Replacement:
    """A gather computes nothing, and windows become one."""
    x, *indices = op.operands
    return from_bits(op.kind(to_bits(x), *indices, **op.attrs), x.dtype)
