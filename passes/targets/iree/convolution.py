"""IREE is trusted with a plain convolution only: one group, no gaps and nothing cropped."""

from edgewise.ir import ops
from edgewise.ir.core import Op
from edgewise.ir.ops.layout import span
from edgewise.passes.legalize.convolution import as_product
from edgewise.passes.rewriter import Replacement, RuleSet

convolution = RuleSet(repeat=False)


@convolution.rule(ops.conv)
def conv_as_product(op: Op) -> Replacement:
    x, kernel = op.operands
    padding, dilation, stride = op.attrs["padding"], op.attrs["dilation"], op.attrs["stride"]
    unread = [
        x.shape[a + 1] + before - span(op.result.shape[a + 1], step) - (taps - 1) * gap
        for a, (before, step, taps, gap) in enumerate(
            zip(padding, stride, kernel.shape, dilation, strict=False)
        )
    ]
    # A remainder shorter than a stride is harmless, unless there is only one window.
    spare = [s if n != 1 else 1 for s, n in zip(stride, op.result.shape[1:-1], strict=True)]
    is_cropped = min(padding) < 0 or any(n >= s for n, s in zip(unread, spare, strict=True))
    is_plain = op.attrs["groups"] == 1 and max(op.attrs["spacing"]) == 1 and not is_cropped
    return None if is_plain and x.rank <= 5 else as_product(op)
