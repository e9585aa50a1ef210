"""Branches, loops and checks. Padding takes no step, and fails no check."""

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.passes.flow import scan_by_while, with_captures
from edgewise.passes.transforms.padding.bucket import Bucket, Values, alike, rule


@rule(ops.call, ops.kernel)
def _inlined(bucket: Bucket, op: Op, *operands: Value) -> Values:
    return bucket.run(op.attrs["body"], operands)


@rule(ops.cond, ops.while_)
def _branch_or_loop(bucket: Bucket, op: Op, *operands: Value) -> Values:
    def run(name: str, args: Values) -> list[Value]:
        return bucket.run(op.attrs[name], args, () if name == "test" else op.results)

    return with_captures(op, operands, run)


@rule(ops.scan)
def _scan(bucket: Bucket, op: Op, *operands: Value) -> Values:
    body, carried = op.attrs["body"], op.attrs["carried"]
    like = [*op.results[:carried], *body.results[carried:]]
    types = [y.type.with_shape(bucket.shape(y.shape)) for y in op.results[carried:]]
    return scan_by_while(
        op,
        operands,
        lambda: (ops.splat(0, type) for type in types),
        lambda args: bucket.run(body, args, like),
        bucket.size,
    )


@rule(ops.check)
def _check(bucket: Bucket, op: Op, *operands: Value) -> Values:
    ok, *details = alike(operands)
    return ops.check.many(bucket.filled(ok, op.operands[0].shape, None, True), *details, **op.attrs)
