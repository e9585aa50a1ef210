"""Ops that combine elements. The padding becomes what changes no result."""

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import inline, region
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.ops.rules import pick
from edgewise.passes.transforms.padding.bucket import (
    Bucket,
    Unmasked,
    Values,
    alike,
    fit_axes,
    rule,
    sizes_in,
)


@rule(ops.sum_)
def _sum(bucket: Bucket, op: Op, x: Value) -> Value:
    terms = bucket.filled(x, op.operands[0].shape, op.axes, 0)
    bucket.replace(x, terms)
    return ops.sum_(terms, **op.attrs)


@rule(ops.dot)
def _dot(bucket: Bucket, op: Op, a: Value, b: Value) -> Value:
    """Both sides get zeros, since zero times NaN is NaN."""
    left, right = (op.attrs[f"{side}_batch"] + op.attrs[side] for side in ("left", "right"))
    least = list(map(min, pick(a.type.static_shape, left), pick(b.type.static_shape, right)))
    a, b = (fit_axes(x, dict(zip(axes, least, strict=True))) for x, axes in [(a, left), (b, right)])
    return ops.dot(
        bucket.filled(a, op.operands[0].shape, op.attrs["left"], 0),
        bucket.filled(b, op.operands[1].shape, op.attrs["right"], 0),
        **op.attrs,
    )


@rule(ops.conv)
def _conv(bucket: Bucket, op: Op, x: Value, kernel: Value) -> Value:
    """Zeros lie around x anyway. A tap of zero would still meet x's NaN, so taps are exact."""
    (batch, *inner, channels), true = op.operands[0].shape, op.operands[1].shape
    grouped = [channels, *true[-2:], op.result.shape[-1]] if op.attrs["groups"] > 1 else []
    if exact := bucket.varying([*true[:-2], *op.attrs["padding"], *grouped]):
        raise Unmasked(op, exact)
    attrs = bucket.attributes(op)
    depth = int(kernel.shape[-2]) * op.attrs["groups"]
    x = fit_axes(x, {0: attrs["shape"][0], x.rank - 1: depth})
    kernel = fit_axes(kernel, {x.rank - 1: attrs["shape"][-1]})
    x = bucket.filled(x, (batch, *inner, channels), range(1, x.rank), 0)
    return ops.conv(x, bucket.filled(kernel, true, [-2], 0), **attrs)


@rule(ops.reduce)
def _reduce(bucket: Bucket, op: Op, *operands: Value) -> Values:
    arrays, initial = ops.split(operands, len(op.results))
    arrays, true, old = alike(arrays), op.operands[0].shape, op.attrs["combiner"]
    if exact := bucket.varying(size for inner in old.ops for size in sizes_in(inner)):
        raise Unmasked(op, exact)  # A combiner can take no further operand.
    combiner, _ = region(lambda *xs: bucket.run(old, xs), old.param_types)
    counts = None if op.attrs["identity"] else bucket.inside(arrays[0], true, op.axes)
    if counts is None:
        arrays = [bucket.filled(x, true, op.axes, y) for x, y in zip(arrays, initial, strict=True)]
        return ops.reduce.many(*arrays, *initial, **{**op.attrs, "combiner": combiner})
    first = ops.splat(True, counts.type.with_shape(()))
    attrs = {**op.attrs, "combiner": _skipping(combiner)}
    return ops.reduce.many(*arrays, counts, *initial, first, **attrs)[:-1]


def _skipping(combiner: Function) -> Function:
    """For elements that end in a flag, which says whether they count."""

    def combine(*both: Value) -> Values:
        (*a, a_counts), (*b, b_counts) = ops.split(both, len(both) // 2)
        parts = zip(a, b, inline(combiner, [*a, *b]), strict=True)
        chosen = [ops.select(a_counts, ops.select(b_counts, z, x), y) for x, y, z in parts]
        return [*chosen, a_counts | b_counts]

    types = combiner.result_types
    return region(combine, [*types, types[0].with_dtype(dtypes.bool_)] * 2)[0]
