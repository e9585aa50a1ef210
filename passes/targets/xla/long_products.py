"""XLA's CPU backend works in blocks on a product of matrices, unless they are thin or vectors.

There it adds one term after another, and the error grows with their number (jaxlib 0.10.2).
"""

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.rules import Axes, pick, replaced, without
from edgewise.passes.rewriter import Replacement, RuleSet

long_products = RuleSet(repeat=False)

_LONG = 2**12
_LONG_VECTOR = 2**16
"""Up to here, NumPy's product of a matrix and a vector is not much better than XLA's."""
_BLOCKS = range(256, 63, -1)


@long_products.rule(ops.dot, on=dtypes.INEXACT)
def block_long_product(op: Op) -> Replacement:
    """A product of two vectors needs nothing, for XLA makes a reduction of it."""
    if not all(x.type.is_static and x.type.size for x in op.operands):
        return None
    length = int(dims.product(pick(op.operands[0].shape, op.attrs["left"])))
    widths = [
        int(dims.product(without(x.shape, op.attrs[side] + op.attrs[f"{side}_batch"])))
        for x, side in zip(op.operands, ("left", "right"), strict=True)
    ]
    if min(widths) > 1:
        return _in_blocks(op) if max(widths) < 4 and length > _LONG else None
    if max(widths) == 1 or length <= _LONG_VECTOR:
        return None
    return _in_blocks(op) if max(widths) < 8 else _with_vector_twice(op, widths.index(1))


def _with_vector_twice(op: Op, side: int) -> Value:
    """As a product of matrices, which is blocked and reads the large operand where it lies."""
    operands = list(op.operands)
    vector = operands[side]
    operands[side] = ops.unreduce(vector, (*vector.shape, 2), [vector.rank])
    product = ops.dot(*operands, **op.attrs)
    axis = product.rank - 1 if side else vector.rank - len(op.attrs["left"])
    return ops.reshaped(ops.slice_axis(product, axis, 0, 1), op.result.shape)


def _in_blocks(op: Op) -> Value:
    """A stack of products, one for each block of the longest axis that is summed, and their sum."""
    wide, attrs = dtypes.widened(op.result.dtype), op.attrs
    a, b = (ops.cast(x, wide) for x in op.operands)
    pairs = zip(attrs["left"], attrs["right"], strict=True)
    left, right = max(pairs, key=lambda pair: a.shape[pair[0]])
    length = int(a.shape[left])
    block = next((size for size in _BLOCKS if length % size == 0), _BLOCKS[0])

    def moved(axes: Axes, split: int) -> Axes:
        return tuple(axis + (axis >= split) for axis in axes)

    def products(start: int, count: int, size: int) -> Value:
        def cut(x: Value, axis: int) -> Value:
            whole = ops.slice_axis(x, axis, start, count * size)
            return ops.reshaped(whole, replaced(x.shape, axis, count, size))

        return ops.dot(
            cut(a, left),
            cut(b, right),
            left=moved(attrs["left"], left),
            right=moved(attrs["right"], right),
            left_batch=(*moved(attrs["left_batch"], left), left),
            right_batch=(*moved(attrs["right_batch"], right), right),
        )

    (count, rest), axis = divmod(length, block), len(attrs["left_batch"])
    parts = [products(0, count, block)] if count else []
    parts += [products(length - rest, 1, rest)] if rest else []
    return ops.cast(ops.sum_(ops.concat(*parts, axis=axis), axes=(axis,)), op.result.dtype)
