"""With a named batch size, IREE takes only the plainest convolutions."""

from __future__ import annotations

from edgewise.ir import ops
from edgewise.ir.core import Op
from edgewise.passes.convolution import as_product
from edgewise.passes.rewriter import Replacement, RuleSet

convolution = RuleSet()


@convolution.rule(ops.conv)
def conv_as_product(op: Op) -> Replacement:
    is_plain = op.attrs["groups"] == max(op.attrs["spacing"]) == 1 and min(op.attrs["padding"]) >= 0
    return None if is_plain or op.result.type.is_static else as_product(op)
