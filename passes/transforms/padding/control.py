"""Branches, loops and checks. Padding takes no step, and fails no check."""

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.passes.flow import with_captures
from edgewise.passes.transforms.padding.bucket import (
    Bucket,
    Values,
    alike,
    fit_axes,
    positions,
    rule,
)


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
    body, length, carried = op.attrs["body"], op.attrs["length"], op.attrs["carried"]
    state, arrays, fixed = ops.split(operands, carried, op.attrs["scanned"])
    bound, like = bucket.bound(length), [*op.results[:carried], *body.results[carried:]]
    arrays = [fit_axes(x, {0: bound}) for x in arrays]

    def step(*args: Value) -> Values:
        return bucket.run(body, [*args, *fixed], like)

    def step_if_inside(*args: Value) -> Values:
        types = (y.type.with_shape(bucket.shape(y.shape)) for y in like[carried:])
        return ops.build_cond(
            args[-1] < bucket.size(length),
            lambda: step(*args[:-1]),
            lambda: [*args[:carried], *(ops.splat(0, type) for type in types)],
        )

    if not bucket.varying([length]):
        return ops.build_scan(step, state, arrays, bound, op.attrs["reverse"])
    arrays.append(positions(bound))
    return ops.build_scan(step_if_inside, state, arrays, bound, op.attrs["reverse"])


@rule(ops.check)
def _check(bucket: Bucket, op: Op, *operands: Value) -> Values:
    ok, *details = alike(operands)
    return ops.check.many(bucket.filled(ok, op.operands[0].shape, None, True), *details, **op.attrs)
