"""The complex square roots of XLA (jaxlib 0.10 to 0.12) and IREE overlook the sign of -0."""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.ir.keys import to_bits
from edgewise.passes.rewriter import Replacement, RuleSet

sqrt_branch_cut = RuleSet(repeat=False)


@sqrt_branch_cut.rule(ops.sqrt, on=dtypes.COMPLEX)
def keep_sign_of_imaginary_part(op: Op) -> Replacement:
    """A root's imaginary part has the sign of the operand's."""
    (z,) = op.operands
    root, side = ops.sqrt(z), to_bits(ops.imag(z))
    size = ops.abs_(ops.imag(root))
    return ops.complex_(ops.real(root), ops.select(side < 0, -size, size))
