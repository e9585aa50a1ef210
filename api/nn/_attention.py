"""Scaled dot-product attention, alone and with its projections."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise import random
from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import caller, common_dtype, operand
from edgewise.frontend.core.operands import value as as_value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.creation import arange, full
from edgewise.frontend.numpy.elementwise.arithmetic import sqrt
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.frontend.numpy.layout import broadcast_to, swapaxes
from edgewise.frontend.numpy.reductions import any as any_of
from edgewise.frontend.numpy.slopes import with_derivatives_of
from edgewise.frontend.numpy.training.probabilities import softmax
from edgewise.ir import dtypes
from edgewise.ir.constraints import require_equal
from edgewise.ir.errors import DTypeError, ShapeError
from edgewise.nn._linear import dense, init_dense
from edgewise.nn._parameters import Params, count, entries, flag, floats, widened

_PROJECTIONS = ("query", "key", "value", "output")


def _visible(scores: Array, mask: ArrayLike, causal: bool) -> Array | None:
    if mask is not None:
        mask = Tracer(as_value(mask))
        if mask.dtype != dtypes.bool_:
            raise DTypeError(
                f"{caller()} needs a mask of bools, but has {as_value(mask).type}",
                "use True where a query may see a key",
            )
        broadcast_to(mask, scores.shape)  # It must not enlarge the result.
    if not causal:
        return mask
    queries, keys = scores.shape[-2:]
    earlier = arange(keys) <= arange(queries)[:, None] + (keys - queries)
    return earlier if mask is None else earlier & mask


@traceable
def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    *,
    mask: ArrayLike = None,
    causal: bool = False,
) -> Array:
    """`softmax(query @ key.mT / sqrt(features)) @ value`, on [..., time, features].

    `mask` broadcasts to [..., queries, keys], and is True where a query may see a key. With
    `causal`, the queries are the last of the keys' positions, and none sees a later one. A query
    that sees no key gives zeros.
    """
    given = [floats(x, "..., time, features") for x in (query, key, value)]
    q, k, v = map(widened, given)

    def complaint() -> ShapeError:
        types = ", ".join(str(as_value(x).type) for x in given)
        return ShapeError(
            f"{caller()} cannot pair the query, key and value {types}",
            "query and key need the same features, and key and value the same time",
        )

    require_equal(q.shape[-1], k.shape[-1], complaint)
    require_equal(k.shape[-2], v.shape[-2], complaint)

    def scores(q: Array, k: Array) -> Array:
        return (q * (1 / sqrt(full((), q.shape[-1], q.dtype)))) @ k.mT

    if (visible := _visible(scores(q, k), mask, flag(causal, "causal"))) is None:
        mixed = softmax(scores(q, k)) @ v
    else:
        visible = visible.reshape(*(1,) * (2 - visible.ndim), *visible.shape)
        sees_any = any_of(visible, -1, keepdims=True)
        found = scores(q, k)
        if mask is not None:  # Padding may be infinite, and would make NaN of a zero cotangent.
            is_seen = any_of(visible, -2)[..., None]
            cleaned = scores(where(sees_any, q, 0), where(is_seen, k, 0))
            found = Tracer(with_derivatives_of(as_value(found), as_value(cleaned)))
        # The softmax of nothing but -inf is NaN, which would reach the gradient of the values.
        hidden = where(sees_any, -np.inf, 0).astype(found.dtype)
        mixed = where(sees_any, softmax(where(visible, found, hidden)) @ v, 0)
    return mixed.astype(common_dtype(map(operand, given)))


@traceable
def init_multi_head_attention(
    key: ArrayLike, features: int, *, bias: bool = True, dtype: Any = "float32"
) -> Params:
    """The dense layers `query`, `key`, `value` and `output`, each from `features` to `features`."""
    return {
        name: init_dense(random.fold_in(key, i), features, features, bias=bias, dtype=dtype)
        for i, name in enumerate(_PROJECTIONS)
    }


@traceable
def multi_head_attention(
    params: Params,
    x: ArrayLike,
    context: ArrayLike = None,
    *,
    heads: int,
    mask: ArrayLike = None,
    causal: bool = False,
) -> Array:
    """Lets x attend to `context`, by default itself. Both are [..., time, features].

    `mask` broadcasts to [..., heads, queries, keys]. It and `causal` are as for `attention`.
    """
    *projections, output = entries(params, *_PROJECTIONS)
    heads, x = count(heads, "heads"), floats(x, "..., time, features")
    context = x if context is None else floats(context, "..., time, features")

    def by_head(y: Array) -> Array:
        require_equal(
            y.shape[-1] % heads,
            0,
            lambda: ShapeError(
                f"multi_head_attention cannot share {y.shape[-1]} features among {heads} heads",
                "use a number of heads that divides the features",
            ),
        )
        return swapaxes(y.reshape(*y.shape[:-1], heads, y.shape[-1] // heads), -2, -3)

    parts = map(by_head, map(dense, projections, (x, context, context)))
    mixed = swapaxes(attention(*parts, mask=mask, causal=causal), -2, -3)
    return dense(output, mixed.reshape(*mixed.shape[:-2], heads * mixed.shape[-1]))
