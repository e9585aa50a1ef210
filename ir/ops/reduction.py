"""Ops that combine the elements along axes."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from edgewise.ir import builder, dtypes
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.errors import GradientError, ShapeError, TraceError
from edgewise.ir.ops.creation import constant, dim
from edgewise.ir.ops.elementwise import cast, eq, maximum, select
from edgewise.ir.ops.layout import spread, transposed, unreduce
from edgewise.ir.ops.rules import (
    Axes,
    check_axes,
    check_dtype,
    check_not_empty,
    check_plain_axes,
    check_same_dtype,
    check_same_shape,
    check_same_types,
    inverse,
    normalized,
    other_axes,
    pick,
    within_limits,
    without,
)
from edgewise.ir.record import OpDef, define, splat
from edgewise.ir.types import TensorType


def flatten_to_last(x: np.ndarray, axes: Axes) -> np.ndarray:
    """Moves `axes`, in ascending order, into one last axis."""
    kept, axes = other_axes(axes, x.ndim), normalized(axes, x.ndim)
    return x.transpose(kept + axes).reshape(*pick(x.shape, kept), math.prod(pick(x.shape, axes)))


@define("reduce", Trait.ALONG_AXES)
def reduce(
    first: TensorType,
    second: TensorType,
    *more: TensorType,
    axes: Axes,
    identity: bool = False,
    combiner: Function,
) -> list[TensorType]:
    """Combines n arrays along `axes`. The operands are the arrays, then n initial scalars.

    `combiner` maps 2n scalars to n, with elementwise ops. It must be associative and commutative.
    The initial values enter once; `identity` promises that entering again changes nothing.
    """
    operands = (first, second, *more)
    arrays, initial = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    scalars = [x.with_shape(()) for x in arrays]
    check_axes("reduce", first, axes)
    for x in arrays:
        check_same_shape("reduce", first, x)
    check_same_types("reduce's init", scalars, initial)
    check_same_types("reduce's combiner", scalars * 2, combiner.param_types)
    check_same_types("the result of reduce's combiner", scalars, combiner.result_types)
    for op in combiner.ops:
        if not (op.kind.elementwise or op.kind in (constant, dim)) or op.result.rank:
            raise TraceError(
                f"reduce's combiner cannot hold {op.kind.name}",
                "use only elementwise operations on its scalars",
                op.location,
            )
    return [x.with_shape(without(first.shape, axes)) for x in arrays]


@reduce.reference
def _(*operands: np.ndarray, axes: Axes, identity: bool, combiner: Any) -> Any:
    count = len(operands) // 2
    rows = [flatten_to_last(x, axes) for x in operands[:count]]
    total = [np.broadcast_to(init, rows[0].shape[:-1]) for init in operands[count:]]

    def combine(left: list[Any], right: list[Any]) -> list[Any]:
        return [np.broadcast_to(x, left[0].shape) for x in combiner(*left, *right)]

    # Neighbours are joined: an imported combiner may count on the order, as StableHLO lets it.
    while half := rows[0].shape[-1] // 2:
        joined = combine(*([x[..., i : 2 * half : 2] for x in rows] for i in (0, 1)))
        rows = [
            np.concatenate([y, x[..., 2 * half :]], -1) for x, y in zip(rows, joined, strict=True)
        ]
    return combine(total, [x[..., 0] for x in rows]) if rows[0].shape[-1] else total


@reduce.derivative
def _(op: Op, i: int, *cotangents: Value) -> Value:
    raise GradientError(
        "reduce with a combiner of your own has no derivative",
        "use sum, max, min or max_with_index, or wrap its operands in stop_gradient",
    )


def fold(
    arrays: Sequence[Value],
    identities: Sequence[Any],
    combine: Callable[..., Iterable[Value]],
    axes: Iterable[int],
) -> tuple[Value, ...]:
    """Builds a `reduce` whose initial values are these numbers, which `combine` ignores."""
    scalars = [x.type.with_shape(()) for x in arrays]
    combiner, _ = builder.region(combine, scalars * 2)
    initial = map(splat, identities, scalars)
    axes = normalized(axes, arrays[0].rank)
    return reduce.many(*arrays, *initial, axes=axes, identity=True, combiner=combiner)


def apply_elementwise(scalar_function: Function, arrays: Sequence[Value]) -> list[Value]:
    """Builds a reduce's combiner on arrays of one shape."""

    def build(op: Op, operands: Sequence[Value]) -> list[Value]:
        result = op.kind(*operands, **op.attrs)
        return [result if operands else spread(result, arrays[0].shape)]

    return builder.inline(scalar_function, arrays, build)


def all_(x: Value, axes: Iterable[int] | None = None) -> Value:
    return fold([x], [True], lambda a, b: [a & b], range(x.rank) if axes is None else axes)[0]


@define("sum", Trait.ALONG_AXES | Trait.LINEAR)
def sum_(x: TensorType, *, axes: Axes) -> TensorType:
    """The sum along `axes`. Half precision accumulates in float32."""
    check_dtype("sum", x, dtypes.NUMBER)
    return x.with_shape(without(x.shape, check_axes("sum", x, axes)))


def accumulator(dtype: dtypes.DType) -> dtypes.DType:
    """The widest type of its kind, so that the order of adding barely shows in the reference."""
    return (
        dtypes.f64 if dtype in dtypes.FLOAT else dtypes.c128 if dtype in dtypes.COMPLEX else dtype
    )


sum_.reference(lambda x, *, axes: np.sum(x, axes, accumulator(x.dtype)).astype(x.dtype))
sum_.derivative(lambda op, i, g: unreduce(g, op.operands[0].shape, op.attrs["axes"]))


@sum_.expansion
def _(x: Value, *, axes: Axes) -> Value:
    (total,) = fold([cast(x, dtypes.widened(x.dtype))], [0], lambda a, b: [a + b], axes)
    return cast(total, x.dtype)


def extreme(x: np.ndarray, axes: Axes, largest: bool) -> Any:
    wide = x.astype(dtypes.widened(x.dtype), copy=False)
    found = (np.max if largest else np.min)(wide, axes)
    if x.dtype in dtypes.FLOAT:
        has_winning_zero = np.any((wide == 0) & (np.signbit(wide) != largest), axes)
        found = np.where(found == 0, np.where(has_winning_zero == largest, 0.0, -0.0), found)
    return found.astype(x.dtype)


def share_among_ties(x: Value, best: Value, g: Value, axes: Axes) -> Value:
    ties = eq(x, unreduce(best, x.shape, axes))
    wide = dtypes.widened(g.dtype)
    share = cast(g, wide) / maximum(sum_(cast(ties, wide), axes=axes), 1)
    return select(ties, unreduce(cast(share, g.dtype), x.shape, axes), 0)


def _extreme_op(name: str, superlative: str) -> OpDef:
    def type_rule(x: TensorType, *, axes: Axes) -> TensorType:
        check_dtype(name, x, dtypes.ORDERED)
        check_axes(name, x, axes)
        check_not_empty(name, x, axes, superlative)
        return x.with_shape(without(x.shape, axes))

    kind = OpDef(type_rule, name, Trait.ALONG_AXES | Trait.SELECTS)
    kind.doc = f"The {superlative} element along `axes`. NaN wins, and +0 is above -0."
    kind.reference(lambda x, *, axes: extreme(x, axes, name == "max"))
    kind.derivative(lambda op, i, g: share_among_ties(op.operands[0], op.result, g, **op.attrs))
    return kind


max_ = _extreme_op("max", "largest")
min_ = _extreme_op("min", "smallest")


@define("dot", Trait.PRODUCT)
def dot(
    a: TensorType,
    b: TensorType,
    *,
    left: Axes,
    right: Axes,
    left_batch: Axes = (),
    right_batch: Axes = (),
) -> TensorType:
    """Sums products over a's axes `left` and b's axes `right`, pairing up the batch axes.

    The result has the batch axes, then a's other axes, then b's. Half precision accumulates in
    float32.
    """

    def complaint() -> ShapeError:
        return ShapeError(
            f"dot cannot pair axes {[*left_batch, *left]} of {a} "
            f"with axes {[*right_batch, *right]} of {b}",
            "paired axes must have the same sizes",
        )

    check_dtype("dot", a, dtypes.NUMBER)
    check_same_dtype("dot", a, b)
    check_plain_axes("dot", a, left_batch + left)
    check_plain_axes("dot", b, right_batch + right)
    require_same_shape(pick(a.shape, left), pick(b.shape, right), complaint)
    require_same_shape(pick(a.shape, left_batch), pick(b.shape, right_batch), complaint)
    free = without(a.shape, left_batch + left) + without(b.shape, right_batch + right)
    return a.with_shape(within_limits("dot", pick(a.shape, left_batch) + free))


def _by_halves(a: np.ndarray, b: np.ndarray) -> Any:
    """`a @ b`, with the error of a pairwise sum where BLAS's would grow."""
    if (half := a.shape[-1] // 2) < 2**13:
        return a @ b
    return _by_halves(a[..., :half], b[:, :half]) + _by_halves(a[..., half:], b[:, half:])


@dot.reference
def _(a: Any, b: Any, *, left: Axes, right: Axes, left_batch: Axes, right_batch: Axes) -> Any:
    def matrices(x: np.ndarray, *groups: Axes) -> np.ndarray:
        """In C order, since BLAS rounds by how its operands lie in memory."""
        wide = x.transpose(sum(groups, ())).astype(accumulator(x.dtype), order="C")
        return wide.reshape([math.prod(pick(x.shape, g)) for g in groups])

    rows, columns = other_axes(left_batch + left, a.ndim), other_axes(right_batch + right, b.ndim)
    product = _by_halves(
        matrices(a, left_batch, rows, left), matrices(b, right_batch, right, columns)
    )
    shape = pick(a.shape, left_batch + rows) + pick(b.shape, columns)
    return product.reshape(shape).astype(a.dtype)


@dot.derivative
def _(op: Op, i: int, g: Value) -> Value:
    mine, theirs = ("left", "right") if i == 0 else ("right", "left")
    x, other = op.operands[i], op.operands[1 - i]
    batch, other_batch = op.attrs[f"{mine}_batch"], op.attrs[f"{theirs}_batch"]
    summed, other_summed = op.attrs[mine], op.attrs[theirs]
    free = other_axes(batch + summed, x.rank)
    other_free = other_axes(other_batch + other_summed, other.rank)
    first = len(batch) + (len(free) if i == 0 else 0)
    in_g, g_batch = tuple(range(first, first + len(other_free))), tuple(range(len(batch)))
    summed = pick(summed, inverse(other_summed))
    # Keeping the operands on their own sides spares a matrix product the transpose.
    if i == 0:
        product = dot(
            g, other, left=in_g, right=other_free, left_batch=g_batch, right_batch=other_batch
        )
        return transposed(product, inverse(batch + free + summed))
    product = dot(
        other, g, left=other_free, right=in_g, left_batch=other_batch, right_batch=g_batch
    )
    return transposed(product, inverse(batch + summed + free))
