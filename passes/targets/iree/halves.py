"""IREE (3.14) leaves bfloat16 unrounded between ops, and rounds float16's subnormals to zero.

So half precision is computed in float32, and converted by its bits where IREE's own way fails.
"""

from edgewise.ir import dtypes, ops
from edgewise.ir.core import OPS, Op, Trait, Value
from edgewise.ir.dtypes import DType
from edgewise.ir.keys import from_bits, to_bits
from edgewise.passes.rewriter import Replacement, RuleSet

halves = RuleSet(repeat=False)

_ONLY_BITS = (ops.select, ops.neg, ops.abs_)
_COMPUTING = [
    kind
    for kind in OPS.values()
    if kind.elementwise and kind not in _ONLY_BITS and Trait.CONVERTS not in kind.traits
]


def _widened(x: Value) -> Value:
    """bfloat16 is the upper half of float32."""
    if x.dtype != dtypes.bf16:
        return ops.cast(x, dtypes.widened(x.dtype))
    return from_bits(ops.cast(to_bits(x), dtypes.i32) << 16, dtypes.f32)


def _converted(x: Value, dtype: DType) -> Value:
    if dtype != dtypes.f16 or x.dtype != dtypes.f32:
        return ops.cast(x, dtype)
    # The last place of 0.5 is float16's least subnormal, so the sum counts those.
    steps = to_bits(ops.abs_(x) + 0.5) - to_bits(ops.splat(0.5, x.type))
    small = ops.cast(steps | ((to_bits(x) >> 16) & -0x8000), dtypes.i16)
    is_small = ops.abs_(x) < float(dtypes.finfo(dtype).tiny)
    return from_bits(ops.select(is_small, small, to_bits(ops.cast(x, dtype))), dtype)


@halves.rule(ops.convert)
def convert_by_bits(op: Op) -> Replacement:
    """The usual lowering also has a `reduce_precision`, which IREE cannot take at named sizes."""
    (x,), dtype = op.operands, op.result.dtype
    if x.dtype != dtypes.bf16 and dtype != dtypes.f16:
        return None
    return _converted(_widened(x), dtype)


@halves.rule(ops.maximum, ops.minimum, on={dtypes.f16})
def choose_among_doubles(op: Op) -> Replacement:
    """LLVM would narrow the choice between two widened numbers again."""
    return _converted(op.kind(*(_widened(x) * 2 for x in op.operands)) * 0.5, dtypes.f16)


@halves.rule(*_COMPUTING, ops.dot, on=dtypes.HALF)
def compute_in_float32(op: Op) -> Replacement:
    """float32 has over twice the digits, so rounding twice gives what rounding once would."""
    return _converted(op.kind(*map(_widened, op.operands), **op.attrs), op.result.dtype)


@halves.rule(ops.scatter, on=dtypes.HALF)
def combine_in_float32(op: Op) -> Replacement:
    x, updates, *indices = op.operands
    if op.attrs["combine"] == "set":
        return None
    return _converted(ops.scatter(_widened(x), _widened(updates), *indices, **op.attrs), x.dtype)
