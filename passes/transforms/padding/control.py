"""Control flow and effects. Padding takes no step, fails no check, and is not printed."""

from edgewise.ir import ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Shape
from edgewise.ir.fields import Field, with_fields
from edgewise.ir.types import SIZE
from edgewise.passes.flow import scan_by_while
from edgewise.passes.transforms.padding.bucket import Bucket, Values, alike, fit_axes, rule
from edgewise.passes.transforms.prints import has_prints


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
    needs_limit = bucket.keeps_gradients or has_prints(body)
    return scan_by_while(
        op,
        operands,
        lambda: (ops.splat(0, type) for type in types),
        lambda args: bucket.run(body, args, like),
        bucket.size,
        steps if needs_limit and isinstance(steps, int) else -1,
    )


@rule(ops.check)
def _check(bucket: Bucket, op: Op, ok: Value, *details: Value) -> Values:
    attrs = dict(op.attrs)
    if attrs["formatted"]:
        fitted = [fit_axes(x, dict(enumerate(ok.shape))) for x in details]
        attrs["message"], sizes = _cut(bucket, attrs["message"], op.operands[1:], ok.shape)
        shown = [*fitted, *sizes]
    else:
        ok, *shown = alike([ok, *details])
    return ops.check.many(bucket.filled(ok, op.operands[0].shape, None, True), *shown, **attrs)


@rule(ops.print_)
def _print(bucket: Bucket, op: Op, *values: Value) -> Values:
    format, sizes = _cut(bucket, op.attrs["format"], op.operands, ())
    return ops.print_.many(*values, *sizes, **{**op.attrs, "format": format})


def _cut(bucket: Bucket, format: str, values: Values, leading: Shape) -> tuple[str, Values]:
    """A format that leaves out the padding, and the true sizes that it needs after the values."""
    sizes: list[Value] = []

    def cut(field: Field) -> Field:
        shape, first = values[field.position].shape[len(leading) :], len(values) + len(sizes)
        if field.sizes or not bucket.varying(shape):
            return field
        sizes.extend(bucket.size(size, SIZE.with_shape(leading)) for size in shape)
        return field._replace(sizes=tuple(range(first, first + len(shape))))

    return with_fields(format, cut), sizes
