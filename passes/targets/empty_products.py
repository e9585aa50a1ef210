"""StableHLO's interpreter (jaxlib 0.10) aborts on a sum of no products."""

from edgewise.ir import ops
from edgewise.ir.core import Op
from edgewise.passes.legalize.guard_empty_axes import never_empty
from edgewise.passes.rewriter import Replacement, RuleSet

empty_products = RuleSet(repeat=False)


@empty_products.rule(ops.dot)
def sum_over_something(op: Op) -> Replacement:
    """A sum of one product, 0 * 0, is the same."""
    a, b = map(never_empty, op.operands, (op.attrs["left"], op.attrs["right"]))
    return None if (a, b) == op.operands else ops.dot(a, b, **op.attrs)
