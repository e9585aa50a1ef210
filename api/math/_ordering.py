"""Selection and tests of order. NaN and ties are treated as everywhere in edgewise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from edgewise.frontend.core.array import Array, ArrayLike, Known
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import as_axis, caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy import ordering, reductions
from edgewise.frontend.numpy.common import array, positions, require, with_rank
from edgewise.frontend.numpy.elementwise import logic
from edgewise.frontend.numpy.indexing.bounds import from_front
from edgewise.frontend.numpy.indexing.reading import take_along_axis
from edgewise.frontend.numpy.layout import ravel
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_at_least
from edgewise.ir.errors import DTypeError
from edgewise.ir.ops.rules import check_dtype, check_same_shape
from edgewise.math._define import defined, of_x


class TopK(NamedTuple):
    values: Array
    indices: Array


def _position(find: Callable[..., Array]) -> Callable[..., Array]:
    def function(
        input: ArrayLike, axis: Known = None, output_type: Any = "int64", name: str | None = None
    ) -> Array:
        return find(input, 0 if axis is None else axis, index_dtype=output_type)

    return defined(function, find.__name__, f"`edgewise.{find.__name__}`, by default along axis 0.")


argmax, argmin = _position(ordering.argmax), _position(ordering.argmin)


def _top_k(x: ArrayLike, k: int, axis: int, largest: bool, index_type: Any) -> TopK:
    v, dtype = value(x), dtypes.as_dtype(index_type)
    check_dtype(f"{caller()}'s index_type", v.type.with_dtype(dtype), dtypes.INTEGER)
    require_at_least(
        dtypes.limits(dtype)[1],
        v.shape[as_axis(v, axis)] - 1,
        lambda: DTypeError(f"{dtype} cannot hold every index of {v.type}", "use a wider type"),
    )
    values, indices = ordering.top_k(x, k, axis, largest=largest)
    return TopK(values, array(indices, dtype))


@traceable
def top_k(
    input: ArrayLike,
    k: Known = 1,
    sorted: bool = True,
    index_type: Any = "int32",
    name: str | None = None,
) -> TopK:
    """The k largest elements along the last axis and their indices, always in order."""
    return _top_k(input, k, -1, True, index_type)


def _approximate(label: str, largest: bool) -> Callable[..., TopK]:
    def function(
        operand: ArrayLike,
        k: Known,
        reduction_dimension: int = -1,
        recall_target: float = 0.95,
        reduction_input_size_override: int = -1,
        aggregate_to_topk: bool = True,
        name: str | None = None,
    ) -> TopK:
        return _top_k(operand, k, reduction_dimension, largest, "int32")

    return defined(
        function, label, "The exact k elements and their indices, which meet any recall."
    )


approx_max_k, approx_min_k = _approximate("approx_max_k", True), _approximate("approx_min_k", False)


@traceable
def in_top_k(
    targets: ArrayLike, predictions: ArrayLike, k: ArrayLike, name: str | None = None
) -> Array:
    """For each row, whether the target's score is finite and fewer than k rank above it.

    Scores that tie with the k-th are all in. NaN ranks above every number.
    """
    scores, classes = with_rank(predictions, "predictions", 2), with_rank(targets, "targets", 1)
    check_same_shape("in_top_k", classes._type, classes._type.with_shape(scores.shape[:1]))
    own = take_along_axis(scores, classes[:, None], 1)
    ahead = reductions.sum(~(scores <= own), 1)
    return logic.isfinite(own[:, 0]) & (ahead < with_rank(k, "k", 0))


def _in_order(x: ArrayLike, holds: Callable[[Array, Array], Array]) -> Array:
    flat = ravel(x)
    return reductions.all(holds(flat[:-1], flat[1:]))


is_non_decreasing = of_x(
    "is_non_decreasing",
    lambda x: _in_order(x, logic.less_equal),
    "Whether each element, in C order, is at most the next.",
)
is_strictly_increasing = of_x(
    "is_strictly_increasing",
    lambda x: _in_order(x, logic.less),
    "Whether each element, in C order, is less than the next.",
)


@traceable
def invert_permutation(x: ArrayLike, name: str | None = None) -> Array:
    """The y with `y[x[i]] == i`."""
    order = value(with_rank(x, "x", 1))
    index = from_front(order, order.shape[0], 0, check=True)
    unset, places = ops.splat(-1, index.type), value(positions(order.shape[0]))
    inverse = Tracer(ops.scatter(unset, places, index, axes=(0,), combine="max"))
    require(
        inverse >= 0, "BoundsError", "invert_permutation meets an index twice", "name each once"
    )
    return array(inverse, order.dtype)
