"""IREE 3 adds the terms of a reduction or a product of matrices one after another.

A long sum of floats therefore accumulates in float64, or if it is of float64, with compensation.
"""

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.ops.rules import Axes, pick
from edgewise.passes.rewriter import Replacement, RuleSet

sums = RuleSet(repeat=False)

SHORT_SUM = 128
"""NumPy's sums add about as many terms in turn."""
SHORT_PRODUCT = 2**14
"""The layers of a network stay below, and keep their speed."""


@sums.rule(ops.reduce, on=dtypes.INEXACT)
def sum_accurately(op: Op) -> Replacement:
    (x, *initial), axes, combiner = op.operands, op.attrs["axes"], op.attrs["combiner"]
    step = combiner.results[0].made_by(ops.add)
    if len(initial) > 1 or step is None or set(step.operands) != set(combiner.params):
        return None
    if dims.at_least(SHORT_SUM, dims.product(pick(x.shape, axes))):
        return None
    total = _sum(x, axes)
    return total + ops.spread(initial[0], total.shape)


@sums.rule(ops.dot, on=dtypes.FLOAT)
def multiply_accurately(op: Op) -> Replacement:
    """The operands are matrices by now, or stacks of them."""
    (a, b), dtype = op.operands, op.result.dtype
    if dims.at_least(SHORT_PRODUCT, a.shape[-1]):
        return None
    if dtype != dtypes.f64:
        wide = ops.dot(ops.cast(a, dtypes.f64), ops.cast(b, dtypes.f64), **op.attrs)
        return ops.cast(ops.cast(wide, dtypes.f32), dtype)
    shape = (*a.shape, b.shape[-1])
    terms = ops.spread(a, shape, range(a.rank)) * ops.unreduce(b, shape, [a.rank - 2])
    return _sum(terms, (a.rank - 1,))


@sums.rule(ops.scatter)
def store_many_updates(op: Op) -> Replacement:
    """IREE would compute them into a stack of 32 KiB, if they have just been widened, say."""
    x, updates, *indices = op.operands
    if updates.op is None or not updates.type.is_static or updates.type.nbytes < 2**12:
        return None
    return ops.scatter(x, ops.barrier(updates), *indices, **op.attrs)


def _sum(x: Value, axes: Axes) -> Value:
    if x.dtype in dtypes.COMPLEX:
        return ops.complex_(_sum(ops.real(x), axes), _sum(ops.imag(x), axes))
    if x.dtype != dtypes.f64:
        (wide,) = ops.fold([ops.cast(x, dtypes.f64)], [-0.0], lambda a, b: [a + b], axes)
        return ops.cast(ops.cast(wide, dtypes.f32), x.dtype)
    total, lost = ops.fold([x, ops.zeros_like(x)], [-0.0, 0], _add_with_error, axes)
    return ops.select(ops.abs_(lost) > 0, total + lost, total)  # Beside an infinity, it is NaN.


def _add_with_error(a: Value, a_lost: Value, b: Value, b_lost: Value) -> list[Value]:
    """Knuth's two-sum gives exactly what the rounding of a + b loses."""
    total = a + b
    from_b = total - a
    return [total, a_lost + (b_lost + ((a - (total - from_b)) + (b - from_b)))]
