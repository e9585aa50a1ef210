"""Dense layers and embeddings."""

from __future__ import annotations

from typing import Any

from edgewise import random
from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.numpy.indexing.reading import take
from edgewise.nn._parameters import Params, count, drawn, entries, floats, plus_bias, shaped


@traceable
def init_dense(
    key: ArrayLike, inputs: int, outputs: int, *, bias: bool = True, dtype: Any = "float32"
) -> Params:
    """`weight` [inputs, outputs] and `bias` [outputs]."""
    shape = count(inputs, "inputs"), count(outputs, "outputs")
    return drawn(key, shape[0], dtype, weight=shape, bias=shape[1:] if bias else None)


@traceable
def dense(params: Params, x: ArrayLike) -> Array:
    """`x @ weight + bias`, along x's last axis."""
    weight, bias = entries(params, "weight", optional=["bias"])
    x = floats(x, "..., features")
    return plus_bias(x @ shaped(weight, "weight", x.shape[-1], None), bias)


@traceable
def init_embedding(key: ArrayLike, rows: int, features: int, *, dtype: Any = "float32") -> Params:
    """`weight` [rows, features], from the standard normal distribution."""
    return {"weight": random.normal(key, (count(rows, "rows"), count(features, "features")), dtype)}


@traceable
def embedding(params: Params, indices: ArrayLike) -> Array:
    """The rows of `weight` at `indices`. One out of range is a BoundsError."""
    (weight,) = entries(params, "weight")
    return take(shaped(weight, "weight", None, None), indices, axis=0)
