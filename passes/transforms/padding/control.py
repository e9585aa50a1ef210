"""Branches, loops and checks. Padding takes no step, and fails no check."""

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.passes.flow import scan_by_while
from edgewise.passes.transforms.padding.bucket import Bucket, Values, alike, rule


@rule(ops.call, ops.kernel)
def _inlined(bucket: Bucket, op: Op, *operands: Value) -> Values:
    return bucket.run(op.attrs["body"], operands)


@rule(ops.cond, ops.while_)
def _branch_or_loop(bucket: Bucket, op: Op, *operands: Value) -> Values:
    return bucket.rebuilt(op, operands)


@rule(ops.scan)
def _scan(bucket: Bucket, op: Op, *operands: Value) -> Values:
    body, carried = op.attrs["body"], op.attrs["carried"]
    like = [*op.results[:carried], *body.results[carried:]]
    steps = bucket.bound(op.attrs["length"])
    types = [y.type.with_shape(bucket.shape(y.shape)) for y in op.results[carried:]]
    return scan_by_while(
        op,
        operands,
        lambda: (ops.splat(0, type) for type in types),
        lambda args: bucket.run(body, args, like),
        bucket.size,
        steps if bucket.keeps_gradients and isinstance(steps, int) else -1,
    )


@rule(ops.check)
def _check(bucket: Bucket, op: Op, *operands: Value) -> Values:
    ok, *details = alike(operands)
    return ops.check.many(bucket.filled(ok, op.operands[0].shape, None, True), *details, **op.attrs)
