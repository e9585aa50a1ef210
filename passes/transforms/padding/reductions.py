"""Ops that combine elements. The padding becomes what changes no result."""

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.builder import inline, region
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.dims import Shape
from edgewise.ir.ops.rules import Axes, other_axes, pick
from edgewise.passes.softmax import unmasked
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
    bucket.replace(op.operands[0], x, terms)
    return ops.sum_(terms, **op.attrs)


@rule(ops.dot)
def _dot(bucket: Bucket, op: Op, a: Value, b: Value) -> Value:
    """Both sides get zeros, since zero times NaN is NaN."""
    left, right = (op.attrs[f"{side}_batch"] + op.attrs[side] for side in ("left", "right"))
    least = list(map(dims.minimum, pick(a.shape, left), pick(b.shape, right)))
    a, b = (fit_axes(x, dict(zip(axes, least, strict=True))) for x, axes in [(a, left), (b, right)])
    return ops.dot(
        _as_factor(bucket, a, op.operands[0].shape, op.attrs["left"]),
        _as_factor(bucket, b, op.operands[1].shape, op.attrs["right"]),
        **op.attrs,
    )


def _as_factor(bucket: Bucket, x: Value, true: Shape, axes: Axes) -> Value:
    """A softmax's padding is 0 already, or else NaN in a row that has no other value."""
    has_terms = all(bucket.at_least(size, 1) for size in pick(true, axes))
    if has_terms and _is_masked_softmax(x, bucket.inside(x, true, axes), axes):
        return x
    return bucket.filled(x, true, axes, 0)


def _is_masked_softmax(x: Value, mask: Value | None, axes: Axes) -> bool:
    """Whether it is `e / sum(e)` along these axes, where e is `select(mask, exp(...), 0)`."""
    if not (quotient := x.made_by(ops.div)):
        return False
    terms, divisor = quotient.operands
    its_mask, power = unmasked(terms, 0)
    spread = divisor.made_by(ops.broadcast)
    if mask is None or its_mask is not mask or not power.made_by(ops.exp) or spread is None:
        return False
    (total,), kept = spread.operands, other_axes(axes, x.rank)
    while reshape := total.made_by(ops.reshape):
        (total,) = reshape.operands
    summed = total.made_by(ops.sum_)
    is_own = summed and summed.operands == (terms,) and other_axes(summed.axes, x.rank) == kept
    return bool(is_own and spread.attrs["axes"] == kept)


@rule(ops.conv)
def _conv(bucket: Bucket, op: Op, x: Value, kernel: Value) -> Value:
    """Zeros lie around x anyway. A tap of zero would still meet x's NaN, so taps are exact."""
    (batch, *inner, channels), true = op.operands[0].shape, op.operands[1].shape
    grouped = [channels, *true[-2:], op.result.shape[-1]] if op.attrs["groups"] > 1 else []
    if exact := bucket.varying([*true[:-2], *op.attrs["padding"], *grouped]):
        raise Unmasked(op, exact)
    attrs = bucket.attributes(op)
    depth = kernel.shape[-2] * op.attrs["groups"]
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
