"""Rewrites the convolutions that a backend cannot be given as they are."""

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.passes.legalize.guard_empty_axes import never_empty
from edgewise.passes.rewriter import Replacement, RuleSet

widen_convolutions = RuleSet()


def conv_of_nothing(op: Op) -> Replacement:
    """An empty x still has its padding, which an infinite weight turns to NaN."""
    x, kernel = op.operands
    if 0 in kernel.shape + op.result.shape:
        return ops.zeros_like(op.result)
    empty = [axis for axis, size in enumerate(x.shape) if size == 0]
    return ops.conv(never_empty(x, empty), kernel, **op.attrs) if empty else None


@widen_convolutions.rule(ops.conv, on=dtypes.HALF)
def widen_conv(op: Op) -> Replacement:
    """StableHLO may accumulate in the operands' type. On a GPU, XLA has cuDNN use float32."""
    wide = ops.conv(*(ops.cast(x, dtypes.f32) for x in op.operands), **op.attrs)
    return ops.cast(wide, op.result.dtype)


def conv_at_named_sizes(op: Op) -> Replacement:
    """The padding of StableHLO's `convolution` is static, so only the batch may keep a name."""
    x, kernel = op.operands
    sizes = (*x.shape[1:], *kernel.shape, *op.result.shape[1:], *op.attrs["padding"])
    return None if all(isinstance(size, int) for size in sizes) else as_product(op)


def as_product(op: Op) -> Value:
    """A convolution as the product of the kernel with a copy of every window."""
    kernel, groups = op.operands[1], op.attrs["groups"]
    *taps, inputs, outputs = kernel.shape
    count = len(taps)
    windows = _windows(op)
    windows = ops.reshaped(windows, [*windows.shape[:-1], groups, inputs])
    product = ops.dot(
        windows,
        ops.reshaped(kernel, [*taps, inputs, groups, dims.floor_divide(outputs, groups)]),
        left=(*range(count, 2 * count), windows.rank - 1),
        right=tuple(range(count + 1)),
        left_batch=(windows.rank - 2,),
        right_batch=(count + 1,),
    )
    order = [count + 1, *range(1, count + 1), 0, count + 2]
    return ops.reshaped(ops.transposed(product, order), op.result.shape)


def _windows(op: Op) -> Value:
    """What each tap reads, as [positions..., taps..., batch, channels]."""
    x, kernel = op.operands
    count, grid = x.rank - 2, op.result.shape[1:-1] + kernel.shape[:-2]
    indices, is_element = [], ops.splat(True, x.type.with_shape(grid).with_dtype(dtypes.bool_))
    for a in range(count):
        stride, dilation, spacing = (op.attrs[n][a] for n in ("stride", "dilation", "spacing"))
        position, tap = (ops.iota(axis=i, shape=grid, dtype=dtypes.i64) for i in (a, count + a))
        place = position * stride + tap * dilation - ops.size_like(op.attrs["padding"][a], tap.type)
        index = ops.div(place, spacing) if spacing > 1 else place
        inside = (place >= 0) & (index < ops.size_like(x.shape[a + 1], tap.type))
        is_element = is_element & inside & ops.eq(index * spacing, place)
        indices.append(index)
    read = ops.gather(x, *indices, axes=tuple(range(1, count + 1)))
    return ops.select(ops.spread(is_element, read.shape, range(len(grid))), read, 0)
